"""What Git's twin asks of plain git: facts about a repository, and merges and rebases of trees."""
import re
from pathlib import Path
from typing import NamedTuple

from world import snapshot

FUNCTIONS = r"""
# The files of a folder as a tree, and a tree as its files. Submodules are left out of both.
git_on() { GIT_INDEX_FILE=~/index git -C "$1" --work-tree="$1" --git-dir="$2/.git" "${@:3}"; }
tree_of() { rm -f ~/index; git_on "$1" "$2" add -A . ':!lib' && git_on "$1" "$2" write-tree; }
files_from() { tree_of "$1" "$2" && git_on "$1" "$2" read-tree -u --reset $3; }
overlay() {
    local -x GIT_INDEX_FILE=~/index
    git read-tree $1 && git update-index --replace --index-info <<< "$2" && git write-tree
}
merge_trees() {  # BASE OURS THEIRS [OPTION...]
    local base=$(git commit-tree -m base $1^{tree})
    git "${@:4}" merge-tree --write-tree --name-only $(git commit-tree -m ours -p $base $2^{tree}) \
        $(git commit-tree -m theirs -p $base $3^{tree})
}
merge_favouring() {  # BASE OURS THEIRS SIDE
    local -x GIT_INDEX_FILE=~/index GIT_DIR=$PWD/.git GIT_WORK_TREE=~/merging
    rm -rf ~/index ~/merging; mkdir ~/merging; cd ~/merging
    git read-tree -u --reset $2 && git merge-recursive --$4 $1 -- $2 $3 && git write-tree
}
"""
# A folder that was renamed takes no untracked file along.
UNCOMMITTED = "-c merge.directoryRenames=false"


class Conflict(Exception):
    """What git said. After a merge of trees, that begins with the marked tree and its conflicting paths."""

    def tree_and_paths(self):
        tree, *paths = str(self).split("\n\n")[0].split()
        return tree, paths

    def kinds(self):
        return set(re.findall(r"CONFLICT \((.*?)\)", str(self)))


def outcome_of(merge, *words):
    try:
        return merge(*words)
    except Conflict as conflict:
        return conflict


def paths_in(outcome):
    """Those that conflict."""
    paths = outcome.tree_and_paths()[1] if isinstance(outcome, Conflict) else []
    return {path.partition("~")[0] for path in paths}


def deleted_and_edited(outcome):
    return set(re.findall(r"modify/delete\): (\S+)", str(outcome)))


class Refusal(Exception):
    """A sync or an apply that is to change nothing."""


class NoTwin(Exception):
    """Plain git has no one answer here. The reason is a key of the table of differences."""

    def __init__(self, reason, status=None):
        super().__init__(reason)
        self.status = status


class Seen(NamedTuple):
    """What ringfort made of a step: its status, and the folder that it wrote to."""
    status: int
    folder: Path


class Repository:
    def __init__(self, shell, folder):
        self.shell, self.folder, self.facts = shell, folder, {}

    def git(self, words):
        return self.shell.ask(f"git -C {self.folder} {words}")

    def fact(self, words):
        """Like `git`, but asks only once if the words name objects by their ids."""
        if words not in self.facts or not re.fullmatch(r"\S+( +([0-9a-f]{40}|-r|--(?!branches)\S+))+", words):
            self.facts[words] = self.git(words)
        return self.facts[words]

    def refs(self, prefix):
        """Git is asked only if a file with refs has changed."""
        files = [*self.git_dir().glob("packed-refs"), *self.git_dir().glob("refs/**/*")]
        state = frozenset((path, path.read_bytes()) for path in files if path.is_file())
        if state not in self.facts:
            self.facts[state] = self.git("for-each-ref --format='%(refname) %(objectname)'").splitlines()
        return {name[len(prefix):]: commit for name, commit in map(str.split, self.facts[state])
                if name.startswith(prefix)}

    def git_dir(self):
        own = self.folder / ".git"
        return own if own.is_dir() else self.folder / own.read_text().split()[1]

    def branch(self):
        return (self.git_dir() / "HEAD").read_text().strip().partition("refs/heads/")[2]

    def head(self):
        loose = self.git_dir() / "refs/heads" / self.branch()
        return loose.read_text().strip() if loose.is_file() else self.git("rev-parse HEAD")

    def commits(self, tip, *without):
        return [] if tip in without else self.fact(f"rev-list {tip} --not {' '.join(without)}").split()

    def contains(self, tip, commit):
        return not self.commits(commit, tip)

    def other_branches(self):
        return [name for name in self.refs("refs/heads/")
                if name != self.branch() and "ringfort/" not in name]

    def has_stash(self):
        return bool(self.refs("refs/stash"))

    def depth(self):
        return int(self.git("rev-list --count --first-parent HEAD"))


class Host(Repository):
    def __init__(self, shell, folder):
        super().__init__(shell, folder)
        self.scratch = None
        self.rebases = 0

    def tree_of(self, folder):
        files = frozenset(snapshot(folder).items())
        if files not in self.facts:
            self.facts[files] = self.shell.ask(f"tree_of {folder} {self.folder}").split()[-1]
        return self.facts[files]

    def write(self, folder, tree):
        self.shell.ask(f"files_from {folder} {self.folder} {tree}")

    def merge(self, base, ours, theirs, options=""):
        if ours == theirs or base == theirs:
            return ours
        if base == ours:
            return theirs
        return self.merged_by(f"merge_trees {base} {ours} {theirs} {options}", 0)

    def merge_favouring(self, base, ours, theirs, side):
        return self.merged_by(f"merge_favouring {base} {ours} {theirs} {side}", -1)

    def merged_by(self, line, place):
        status, said = self.shell.attempt(f"cd {self.folder}; {line}")
        assert status in (0, 1), said
        if status:
            raise Conflict(said)
        return said.split()[place]

    def merge_files(self, base, ours, theirs):
        """Git's answers, each a tree or a Conflict, for work that is not committed.

        Whether two renames of a file, or a rename and a deletion, conflict depends on what is staged.
        """
        staged = outcome_of(self.merge, base, ours, theirs, UNCOMMITTED)
        names = {*re.findall(r"(?:renamed to|and to|modify/delete\):) (\S+)", str(staged))}
        untracked = names and names & (self.added(base, ours) ^ self.added(base, theirs))
        if untracked and "file/directory" not in staged.kinds():
            return [outcome_of(self.merge_around, base, ours, theirs, untracked), staged]
        return [staged]

    def pick(self, answers, seen):
        """The answer that ringfort gave, if it is among them, and else the first."""
        if len(set(answers)) > 1:
            tree = None if seen.status else self.tree_of(seen.folder)
            answers.sort(key=lambda one: (isinstance(one, Conflict) != bool(seen.status), one != tree))
        if isinstance(answers[0], Conflict):
            raise answers[0]
        return answers[0]

    def files_of(self, commit):
        """As `tree_of` would give them, without the submodule."""
        if (self.folder / ".gitmodules").exists():
            return self.overlay(commit, {"lib": f"0 {commit}\tlib"})
        return self.fact(f"show --no-patch --format=%T {commit}")

    def added(self, old, new):
        return {path for path, line in self.changes(new, old).items() if line.startswith("0")}

    def renamed(self, old, new):
        """The new names."""
        return set(self.git(f"diff-tree -r -M --name-only --diff-filter=R {old} {new}").split())

    def merge_around(self, base, ours, theirs, untracked):
        def with_untracked(tree):
            changes = self.changes(base, ours) | self.changes(base, theirs)
            return self.overlay(tree, {path: changes[path] for path in untracked})
        try:
            return with_untracked(self.merge(base, self.with_paths(ours, base, untracked),
                                             self.with_paths(theirs, base, untracked), UNCOMMITTED))
        except Conflict as conflict:
            raise Conflict(with_untracked(conflict.tree_and_paths()[0]) + str(conflict)[40:])

    def merge_index(self, old_head, index, new_head, files):
        """What is staged just as it is on disk is judged with the files."""
        try:
            return self.merge(old_head, index, new_head)
        except Conflict as conflict:
            if {*conflict.tree_and_paths()[1]} & {*self.changes(index, files)}:
                raise
            return self.merge_favouring(old_head, index, new_head, "theirs")

    def changes(self, old, new):
        """As lines for `update-index --index-info`, by path."""
        lines = self.fact(f"diff-tree -r --no-renames {old} {new}").splitlines() if old != new else []
        return {path: f"{mode} {blob}\t{path}"
                for _, mode, _, blob, _, path in map(str.split, lines) if path != "lib"}

    def with_paths(self, tree, source, paths):
        return self.overlay(tree, {path: line for path, line in self.changes(tree, source).items()
                                   if path in paths})

    def overlay(self, tree, changes):
        if not changes:
            return tree
        lines = "\n".join(sorted(changes.values()))  # deletions first
        if (tree, lines) not in self.facts:
            self.facts[tree, lines] = self.shell.ask(f"cd {self.folder}; overlay {tree} '{lines}'")
        return self.facts[tree, lines]

    def forks(self, tip, others):
        """Only what `tip` has of the others counts, or a rebase would drop each patch that they have."""
        return self.shell.attempt(f"git -C {self.folder} merge-base --all {tip} {' '.join(others)}")[
            1].split() if others else []

    def upstream(self, commits):
        """One commit that stands for several, since `git rebase` takes one."""
        parents = "".join(f" -p {commit}" for commit in sorted(set(commits)))
        return self.git(f"commit-tree -m upstream{parents} HEAD^{{tree}}")

    def rebase(self, onto, upstream, tip, options=""):
        if not self.scratch:
            self.scratch = self.folder.parent.parent / f"rebasing-{self.folder.name}"
            self.git(f"worktree add -q --detach {self.scratch}")
        self.rebases += 1
        status, said = self.shell.attempt(
            f"cd {self.scratch}; GIT_COMMITTER_DATE='@{1600000000 + self.rebases} +0000' "
            f"git rebase -q {options} --onto {onto} {self.upstream(upstream)} {tip} &&"
            "git rev-parse HEAD")
        if status:
            assert "CONFLICT" in said, said
            self.shell.ask("git rebase --abort")
            if "CONFLICT (submodule)" in said:
                raise NoTwin("both sides moved a submodule")
            raise Conflict(said)
        return said.split()[-1]
