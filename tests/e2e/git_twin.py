"""Git's twin: takes each step of a case through sandboxes and through plain clones, and compares."""
import hashlib
import json
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from git_cases import Case, Step
from git_clones import Twin
from git_plain import NoTwin, Refusal, Seen
from shell import Shell, inside
from world import snapshot

REFS = "git for-each-ref --format='%(HEAD)%(objectname) %(*objectname) %(refname) %(contents:subject)'"
LOOK = (f"{REFS} refs/heads refs/tags refs/stash; echo;"
        "git ls-files -s; echo;"
        "git log --branches --tags --glob=refs/stas[h] --topo-order --reverse --raw --no-abbrev --no-renames"
        " --diff-merges=first-parent --format='>%H %P>%an %ad %s'")
LOOK_INSIDE = ("git branch --format='%(if)%(HEAD)%(then)%(refname) %(subject)%(end)';"
               "git status --porcelain -uall --no-renames")
MISSING_LFS = ("for id in $(git lfs ls-files --all -l | cut -c-64); do "
               "ls .git/lfs/objects/*/*/$id > /dev/null; done")


class Difference(Exception):
    def __init__(self, what, *details):
        super().__init__("\n".join([what, *map(str, details)]))
        self.what = what


def agree(what, got, expected, said=""):
    if got != expected:
        if isinstance(got, dict):
            keys = sorted(key for key in {*got, *expected} if got.get(key) != expected.get(key))
            what += ": " + " ".join(sorted({key.split()[0] for key in keys}))
            got, expected = ("".join(f"\n    {key}: {side.get(key)!r}" for key in keys)
                             for side in (got, expected))
        raise Difference(what, f"  ringfort: {got}", f"  expected: {expected}", said)


def files_in(folder, hidden=()):
    return {f"file {path}": (kind, bool(mode & 0o100), content)
            for path, (kind, mode, content) in snapshot(folder).items()
            if kind != "folder" and path not in hidden}


def look(shell, paths):
    """All that the person has. Commits are named by content and ancestry, since a rebase stamps the time."""
    found, names = files_in(shell.home / "proj"), {}

    def renamed(text):
        return re.sub("[0-9a-f]{40}", lambda match: names.get(match[0], match[0][:7]), text)

    for path in reversed(paths):
        refs, index, log = shell.ask(f"cd ~/proj/{path}; {LOOK}").split("\n\n", 2)
        for commit in ("\n" + log).split("\n>")[1:]:
            ids, rest = commit.split(">", 1)
            rest = re.sub(r"(index on \S+) \w+", r"\1", renamed(rest.strip()))
            rest = re.sub(r".*(\+0000 (Merge|Uncommitted|index on.*|On.* autostash)).*", r"\1", rest)
            digest = hashlib.sha1((renamed(ids[40:]) + rest).encode()).hexdigest()[:4]
            names[ids[:40]] = name = f"{rest.splitlines()[0].partition('+0000 ')[2]}#{digest}"
            found[f"commit {path} {name}"] = renamed(ids[41:]), *rest.splitlines()[2:]
        for line in refs.splitlines():
            tip, peeled, ref, subject = line[1:].split(" ", 3)
            if line[0] == "*":
                found[f"HEAD {path}"] = ref
            if not ref.startswith("refs/heads/ringfort/"):
                found[f"ref {path} {ref}"] = (renamed(peeled), subject) if peeled else renamed(tip)
        found.update({f"index {path} {line.split()[3]} {line.split()[2]}": renamed(line[:47])
                      for line in index.splitlines()})
    return found


def status_of(said):
    """The branch, the first word of its subject, and the changes."""
    head, *changes = filter(None, said.splitlines())
    return *head.split()[:2], *changes


class Trial:
    """Takes each step on both sides, and compares."""

    def __init__(self, case, real, plain):
        self.case, self.real, self.plain = case, real, plain
        self.twin = Twin(plain, case)
        real.do(case.setup())
        policy = {"version": 1, "defaults": False, "workspace": case.workspace}
        real.do(f"echo '{json.dumps(policy)}' > ~/policy")
        self.last_look = None  # unless the person has acted since
        self.running = set()
        self.applied = []  # since any other change: the command, and the person's side before it
        self.reached = {case.feature, case.git}

    def look(self):
        self.last_look = look(self.real, self.twin.paths)
        self.real.ask("cd ~/proj")
        return self.last_look

    def copy(self, name):
        return next(self.real.home.glob(f".local/state/ringfort/projects/*/sandboxes/{name}/work"))

    def state(self, name):
        return "running" if name in self.running else "stopped"

    def ringfort(self, words):
        status, said = self.real.type(f"ringfort {words}")
        agree("a failure", status in (0, 1) or "name another branch" in said, True, said)
        return status, said

    def compare_inside(self, name, when, said=""):
        hidden = self.case.workspace.get("hide", ())
        got, expected = files_in(self.copy(name)), files_in(self.twin.folder(name), hidden)
        if name in self.running:
            got["status"] = status_of(self.real.ask(inside(name, LOOK_INSIDE)))
            expected["status"] = status_of(self.plain.ask(f"cd ~/{name}; {LOOK_INSIDE}"))
        agree(f"inside, {when}", got, expected, said)

    def start(self, name, is_compared=True):
        self.real.do(f"start {name}")
        self.running.add(name)
        if not is_compared:
            return
        said = (self.real.home / f"{name}.said").read_text()
        if name not in self.twin.clones:
            self.twin.clone(name)
        else:
            for clone in self.twin.clones[name]:
                if "stays as it is" not in said and clone.follow():
                    self.reached.add("followed")
                clone.fetch(only_remote=True)
        self.compare_inside(name, "at a start", said)

    def person(self, step):
        self.applied.clear()
        self.last_look = None
        self.plain.ask("cd ~/proj")
        (status, said), (expected, plain_said) = self.real.type(step.words), self.plain.attempt(step.words)
        agree("the person's command", status, expected, said + plain_said)

    def agent(self, step):
        self.applied.clear()
        if step.sandbox not in self.running:
            self.start(step.sandbox)
        if step.words != ":":
            status, said = self.real.type(inside(step.sandbox, step.words))
            expected, plain_said = self.plain.attempt(f"cd ~/{step.sandbox}; {step.words}")
            agree("the agent's command", status, expected, said + plain_said)
            self.compare_inside(step.sandbox, "after a command", said)

    def stop(self, step):
        if step.sandbox in self.running:
            self.real.do(f"stop {step.sandbox}")
            self.running.remove(step.sandbox)

    def sync(self, step):
        self.applied.clear()
        name, before = step.sandbox, self.last_look or self.look()
        status, said = self.ringfort(f"sync {name}")
        agree("the host, after a sync", self.look(), before, said)
        try:
            resolving = self.twin.sync(name, Seen(status, self.copy(name)), self.reached)
        except Refusal as cause:
            agree("the refusal of a sync", (status, str(cause) in said), (1, True), said)
            self.reached.add("sync refused")
            return self.compare_inside(name, "after a refused sync", said)
        except NoTwin as reason:
            agree("the status of sync", status, reason.status or status, said)
            raise
        agree("the status of sync", status, int(bool(self.twin.has_conflict)),
              f"{said}{self.twin.has_conflict}")
        self.reached.add(f"sync, {self.state(name)}")
        if status:
            self.reached.add("sync left a conflict")
            if self.twin.unmerged(name):
                agree("the conflicts of a sync", sorted(re.findall(r"(?m)^    (\S+): ", said)),
                      self.twin.unmerged(name), said)
            if name not in self.running:
                self.start(name, is_compared=False)
            self.agent(Step("agent", name, resolving))
        else:
            self.compare_inside(name, "after a sync", said)

    def apply(self, step):
        name, before = step.sandbox, self.last_look or self.look()
        words = f"apply {name} --yes --allow-flagged {step.words}".strip()
        status, said = self.ringfort(words)
        after = self.look()
        if status:
            agree("a conflict changed something", after, before, said)
        try:
            self.twin.apply(name, step.words.removeprefix("--branch "), Seen(status, self.real.home / "proj"),
                            self.reached)
        except Refusal as cause:
            return agree("the refusal of an apply", (bool(status), str(cause) in said), (True, True), said)
        except NoTwin:
            self.applied += [(words, before)] * (after != before)
            self.again(step)
            raise
        agree("the status of apply", status, int(bool(self.twin.has_conflict or self.twin.is_stuck)),
              f"{said}{self.twin.has_conflict}")
        agree("the host, after an apply", after, look(self.plain, self.twin.paths), said)
        if after != before:
            self.applied.append((words, before))
            self.reached |= {f"apply, {self.state(name)}", *step.words.split()[:1]}
        elif self.twin.has_conflict:
            self.reached.add("conflict")
        elif status:
            agree("the cause", "still in the sandbox" in said, True, said)
        else:
            self.applied.clear()  # it may have recorded something, which `undo` would take back first

    def again(self, _):
        after = self.last_look or self.look()
        for _, before in reversed(self.applied):
            status, said = self.ringfort("undo")
            agree("after an undo", {"status": status, **self.look()}, {"status": 0, **before}, said)
            self.reached.add("undo" if len(self.applied) == 1 else "undo of several")
        said = "".join(self.ringfort(words)[1] for words, _ in self.applied)
        agree("applied again", self.look(), after, said)

    def run(self, steps, taken):
        try:
            for step in steps:
                if step.verb in ("sync", "apply") and step.sandbox not in self.twin.clones:
                    continue
                taken.append(step)
                getattr(self, step.verb)(step)
                self.reached.update(f"{step.verb}: {kind}" for kind in step.kinds)
        except NoTwin as reason:
            self.reached.add(f"no twin: {reason}")
        for path in self.twin.paths:
            agree("git fsck", self.real.type(f"git -C ./{path} fsck --no-dangling"), (0, ""))
        if self.case.feature == "lfs":
            agree("missing LFS objects", self.real.type(MISSING_LFS), (0, ""))
        for name in sorted(self.running):
            agree("git fsck inside", self.real.type(inside(name, "git fsck --no-dangling")), (0, ""))
            self.stop(Step("stop", name))


def attempt(seed, steps=None):
    """What was reached, the steps that were taken, and the difference with its script, if there is one."""
    root, case, taken = Path(tempfile.mkdtemp()), Case(seed), []
    try:
        with Shell(root / "real") as real, Shell(root / "plain") as plain:
            trial = Trial(case, real, plain)
            try:
                trial.run(case.steps(trial.twin) if steps is None else steps, taken)
            except AssertionError as failure:
                return trial.reached, taken, Difference("a command failed", failure), real.script()
            except Difference as difference:
                return trial.reached, taken, difference, real.script()
            return trial.reached, taken, None, None
    finally:
        subprocess.run(["chmod", "-R", "u+rwX", root])
        shutil.rmtree(root)


def cut_down(seed, steps, difference, script):
    for number in reversed(range(len(steps) - 1)):
        _, taken, other, other_script = attempt(seed, steps[:number] + steps[number + 1:])
        if other and other.what == difference.what:
            steps, difference, script = taken, other, other_script
    return f"--seeds {seed}:{seed + 1}: {difference}\nTo replay it, in bash:\n\n{script}"
