"""Random work for Git's twin: shell lines that a person or an agent might type, chosen to fit the state."""
import os
import random
from typing import NamedTuple

SWAP_DIGITS = "tr 0-9 5-90-4"
# What a project may have, beside plain files: how often, the lines that make it, and its `workspace` keys.
FEATURES = {
    "plain": (10, "", {}),
    "submodule": (3, "git init -q ../lib; seq 900 912 > ../lib/l1; git -C ../lib add .;"
                     "git -C ../lib commit -qm lib; git submodule -q add ../lib", {}),
    "filter": (2, f"git config --global filter.f.clean '{SWAP_DIGITS}';"
                  f"git config --global filter.f.smudge '{SWAP_DIGITS}';"
                  "echo '*1 filter=f' > .gitattributes; echo 700 > kept1", {}),
    "line endings": (1, "git config --global core.safecrlf false; echo '*1 text eol=crlf' > .gitattributes;"
                        r"sed -i 's/$/\r/' f1", {}),
    "hidden file": (2, "seq 800 812 > private", {"hide": ["private"]}),
    "lfs": (1, r"git lfs install --skip-repo; git lfs track '*.bin'; printf '\0' > m.bin", {}),
}
FIRST = ("mkdir src; seq 100 112 > f1; seq 200 212 > f2; seq 300 312 > src/f3; seq 400 412 > src/f4;"
         "git add -A; git commit -qm first; git tag v0; git branch old;"
         "sed -i 1s/.*/second/ f2; git commit -qam second")
NOT_EDITED = {".git", ".gitattributes", ".gitmodules", "kept1", "lib", "private"}
# The weights of the kinds of operation.
AGENT = {"commit": 12, "edit": 5, "stage": 1, "commit all": 2, "amend": 2, "branch": 3, "switch": 2,
         "merge": 3, "rebase": 3, "cherry-pick": 1, "revert": 1, "stash": 1, "pop": 1, "tag": 1, "reset": 2,
         "gc": 0.3, "delete branch": 0.5, "in submodule": 6}
PERSON = {"commit": 12, "edit": 5, "stage": 3, "commit all": 2, "amend": 1, "branch": 0.5, "switch": 1,
          "merge": 3, "stash": 0.5, "pop": 0.5, "tag": 0.5, "reset": 0.5, "gc": 0.3, "in submodule": 1,
          "hidden edit": 3}
CHANGES = {"line": 10, "new file": 4, "delete": 1, "rename": 2, "mode": 1, "link": 1, "folder": 0.5,
           "binary": 8}


class Step(NamedTuple):
    verb: str  # person, agent, stop, sync, apply, or again: undo the last applies and repeat them
    sandbox: str = ""
    words: str = ""
    kinds: tuple = ()


def pick(chance, weights):
    return chance.choices(list(weights), list(weights.values()))[0]


class Case:
    def __init__(self, seed):
        self.seed = seed
        self.chance = chance = random.Random(seed)
        self.feature = pick(chance, {name: row[0] for name, row in FEATURES.items()})
        self.git = chance.choice(["head", "history"])
        self.workspace = {"git": self.git, **FEATURES[self.feature][2]}
        self.has_history = self.git == "history" and self.feature not in ("filter", "hidden file")
        self.sandboxes = "abc"[:chance.choice([1, 1, 1, 2, 2, 3])]
        self.count = 9

    def setup(self):
        making = FEATURES[self.feature][1]
        return "git init -q proj; cd proj; " + FIRST.replace("git add -A", f"{making or ':'}; git add -A")

    def steps(self, twin):
        """Each step is made after `twin`, the plain side, has taken the one before."""
        chance = self.chance
        yield from self.work(twin, "", chance.choice([0, 0, 1, 2]))
        for _ in range(chance.randint(1, 4)):
            names = chance.sample(self.sandboxes, chance.randint(1, len(self.sandboxes)))
            for name in names:
                yield Step("agent", name, ":")
                yield from self.work(twin, name, chance.randint(1, 5))
            yield from self.work(twin, "", chance.choice([0, 1, 1, 2, 3]))
            for name in names:
                if chance.random() < 0.5:
                    yield Step("stop", name)
                if chance.random() < 0.3:
                    yield Step("sync", name)
                    yield from self.work(twin, name, chance.choice([0, 0, 1]))
                if chance.random() < 0.9:
                    yield Step("apply", name, "--branch review" if chance.random() < 0.08 else "")
                    if twin.has_conflict and chance.random() < 0.8:
                        yield Step("sync", name)
                        yield Step("apply", name)
            if chance.random() < 0.25:
                yield Step("again")

    def work(self, twin, name, count):
        for _ in range(count):
            if name:
                yield Step("agent", name, ":")
            self.count += 1
            made = None
            while not made:
                kind = pick(self.chance, AGENT if name else PERSON)
                made = self.operation(kind, twin, name)
            yield Step("agent" if name else "person", name, made[0], (kind, *made[1:]))

    def change(self, folder, word):
        """A line that changes the files, the path or paths that it changes, and its kind."""
        chance, number = self.chance, self.count * 100
        files = []
        for top, folders, names in os.walk(folder):
            folders[:] = set(folders) - NOT_EDITED
            files += [os.path.relpath(f"{top}/{name}", folder) for name in set(names) - NOT_EDITED]
        old = chance.choice(sorted(files) or ["f1"])
        new = chance.choice(["", "src/"]) + chance.choice([f"n{self.count}"] * 4 + ["same1"])
        make = "mkdir -p src; " * new.startswith("src/")
        kind = pick(chance, CHANGES)
        is_text = not old.endswith(".bin") and not os.path.islink(folder / old)
        ending = r"\r" * (self.feature == "line endings" and old.endswith("1"))
        line, paths = {
            "line": (is_text and f"sed -i '{chance.choice([2, 7, 12])}s/.*/{word}{ending}/' {old}", old),
            "new file": (f"{make}seq {number} {number + 12} > {new}", new),
            "delete": (f"rm {old}", old),
            "rename": (is_text and self.keeps_attributes(old, new) and f"{make}mv {old} {new}",
                       f"{old} {new}"),
            "mode": (is_text and f"chmod {'-x' if os.access(folder / old, os.X_OK) else '+x'} {old}", old),
            "link": (f"ln -sf to-{word} {old}", old),
            "folder": (f"rm {old}; mkdir {old}; seq {number} {number + 12} > {old}/in", old),
            "binary": (self.feature == "lfs" and rf"printf '\0{word}' > " +
                       chance.choice(["m.bin", f"{word}.bin"]),
                       "'*.bin'"),
        }[kind]
        if self.feature == "line endings" and kind == "new file" and new.endswith("1"):
            line += rf"; sed -i 's/$/\r/' {new}"
        return (line, paths, kind) if line else self.change(folder, word)

    def keeps_attributes(self, old, new):
        return self.feature not in ("filter", "line endings") or old.endswith("1") == new.endswith("1")

    def operation(self, kind, twin, name):
        """None if it does not fit the state."""
        chance, word = self.chance, f"{name or 'p'}{self.count}"
        repository = twin.clones[name][0] if name else twin.hosts[0]
        if kind in ("commit", "edit", "stage", "amend", "branch", "stash"):
            if kind == "amend" and name and not repository.own_commits() and chance.random() < 0.8:
                return None
            line, paths, change = self.change(repository.folder, word)
            commit = f"git add -A {paths}; git commit -qm {word}"
            branch = chance.choice([f"feat/{word}"] * 4 + ["fix"])
            return {"commit": f"{line}; {commit}", "edit": line, "stage": f"{line}; git add -A {paths}",
                    "amend": f"{line}; {commit} --amend",
                    "branch": f"git switch -qc {branch}; {line}; {commit}",
                    "stash": f"{line}; git add -A {paths}; git stash -qm {word}"}[kind], change
        if kind in ("switch", "merge", "rebase", "cherry-pick", "delete branch"):
            others = repository.other_branches()
            if name and kind != "switch" and kind != "delete branch":
                others += repository.moved_host_branches()
            if not others:
                return None
            other = chance.choice(others)
            if name and kind in ("merge", "rebase") and not repository.can_join(other, kind == "rebase"):
                return None
            return {"switch": f"git switch -q {other}",
                    "merge": f"git merge -q{chance.choice(['', ' --no-ff'])} -m {word} {other}"
                             " || git merge --abort",
                    "rebase": f"git rebase -q {other} || git rebase --abort",
                    "cherry-pick": name and (self.has_history or repository.own_commits(other)) and
                    repository.sees(f"{other}~") and
                    f"git cherry-pick {other} || git cherry-pick --abort",
                    "delete branch": other.startswith("f") and f"git branch -qD {other}"}[kind] or ":",
        if kind in ("reset", "revert") and not (repository.depth() > 1 and (
                not name or repository.own_commits() and repository.sees("HEAD~"))):
            return None
        line = {
            "commit all": f"git add -A; git commit -qm {word}",
            "revert": "git revert --no-edit HEAD || git revert --abort",
            "reset": f"git reset -q --{chance.choice(['soft', 'mixed', 'hard'])} HEAD~",
            "pop": repository.has_stash() and "git stash pop -q || git reset -q --hard",
            "tag": f"git tag {chance.choice(['', f'-m {word} '])}t-{word}",
            "gc": "git -c gc.reflogExpire=never -c gc.reflogExpireUnreachable=never gc -q",  # dates are fixed
            "hidden edit": self.feature == "hidden file" and
            f"echo {word} >> private; git commit -qm {word} private",
            "in submodule": self.feature == "submodule" and
            "; ".join([f"sed -i {chance.choice([2, 7, 12])}s/.*/{word}/ lib/l1",
                       f"git -C lib commit -qam {word}",
                       f"git commit -qm {word} lib"][:chance.choice([1, 2, 3, 3, 3])]),
        }[kind]
        return (line,) if line else None
