"""Git's twin: seeded random git work goes through sandboxes and through plain clones, and must end the same.

`--long` runs 2,000 cases, and `--seeds FIRST:END` the ones that you name. The first failure is cut
down to the steps that it needs, and printed as a script.
"""
import collections

from git_cases import AGENT, CHANGES, FEATURES, PERSON
from git_twin import attempt, cut_down

# The intended differences, where plain git has no one answer. A case ends there, once `undo` has brought
# back the state before, a second apply the state after, and `git fsck` has passed.
DIFFERENCES = {
    "rewrite of applied commits": "Something builds on them, so the difference arrives as a new commit.",
    "both sides moved a submodule": "Git stops. ringfort rebases the submodule first.",
    "a history of its own": "The agent has amended the very first commit. It is kept on a spare branch.",
    "sync of an amended first commit": "Without the history, only the amendment is rebased.",
    "sync with a file against a folder": "It exits 1. Git moves the file aside, and ringfort leaves it out.",
    "sync with a rename onto a new file": "It exits 1. If the old name was edited, ringfort keeps that too.",
    "sync in conflict, with a submodule": "It exits 1, and a second sync may be needed for the other.",
    "sync with staged edits in conflict": "Git refuses. sync keeps the index as it was in a ref.",
}
OUTCOMES = {
    "head", "history", "fast-forward", "rebased", "new branch", "conflict", "tag", "stash", "--branch",
    "edits applied", "edits stay inside", "the person's edits stay", "followed", "undo",
    "apply, running", "apply, stopped", "sync, running", "sync, stopped", "sync moved", "sync rebased",
    "replaced", "edits saved", "sync refused", "sync on another branch", "sync marked edits",
    "sync left a conflict", *FEATURES, *(f"agent: {kind}" for kind in [*AGENT, *CHANGES]),
    "person: commit", "person: edit", "person: stage", "person: amend", "person: merge"} - {"agent: pop"}
RARE_OUTCOMES = {"sync switched", "rewrite kept apart", "name taken", "undo of several", "sync merged",
                 "agent: pop", *(f"person: {kind}" for kind in [*PERSON, *CHANGES])}
# Few cases that reach all of OUTCOMES between them.
SEEDS = [9, 21, 40, 71, 478, 486, 489, 497, 506, 512, 515, 519, 525]
LONG_SEEDS = range(2000)


def test_sandboxes_agree_with_plain_clones(request, long):
    named = request.config.getoption("--seeds")
    seeds = range(*map(int, named.split(":"))) if named else LONG_SEEDS if long else SEEDS
    reached, failures = collections.Counter(), []
    for seed in seeds:
        kinds, steps, difference, script = attempt(seed)
        reached.update(kinds)
        if difference:
            failures.append(f"--seeds {seed}:{seed + 1}: {difference.what}" if failures else
                            cut_down(seed, steps, difference, script))
    print(len(seeds), "cases:", dict(sorted(reached.items())))
    assert not failures, "\n".join(failures)
    ended = {kind.removeprefix("no twin: "): count for kind, count in reached.items() if "no twin" in kind}
    assert set(ended) <= set(DIFFERENCES)
    if not named:
        assert not (OUTCOMES | RARE_OUTCOMES if long else OUTCOMES) - set(reached)
        assert sum(ended.values()) < len(seeds) / 5
