"""Rare turns of `apply`, `sync` and `undo`, each as plain git would take it. Git's twin found them."""
import pytest
from test_landing import apply, log, state
from test_sync import CLASH, INNER, OUTER, sync

COMMIT = "git add -A; git commit -qm"
COMMIT_OWN_LINE = (f"{INNER}; git show HEAD:src/lines.txt | sed 1s/1/inner/ | git hash-object -w --stdin |"
                   "xargs -I% git update-index --cacheinfo 100644,%,src/lines.txt; git commit -qm one")


def test_undo_removes_a_second_name_for_applied_commits(world):
    world.host("git clone -q . ../lib; git submodule -q add ../lib; git commit -qm lib")
    world.run(f"cd lib; {INNER}; {COMMIT} inner; cd ..; git switch -qc feat; {COMMIT} one")
    apply(world)
    world.run(f"{INNER}; {COMMIT} two")
    apply(world, "--branch", "review")
    assert world.host("git -C lib log -1 --format=%s review") == "inner\n"
    world.ringfort("undo")
    assert world.host("git branch --list review; git -C lib branch --list review") == ""


@pytest.mark.parametrize("command", ["apply --yes", "sync"])
@pytest.mark.parametrize("change", ["ln -sf elsewhere a.txt", "rm a.txt"], ids=["link", "deletion"])
@pytest.mark.parametrize("chmods", ["host", "sandbox"])
def test_right_to_execute_conflicts_with_a_link_or_a_deletion(world, command, change, chmods):
    inner, outer = ("chmod +x a.txt", change)[::1 if chmods == "sandbox" else -1]
    world.run(inner)
    world.host(outer)
    before = state(world)
    assert "a.txt: " in world.ringfort(*command.split(), "--allow-flagged" * (command != "sync") or "default",
                                       status=1).stderr
    assert state(world) == before


def test_given_rename_makes_way_for_the_commit_of_it(world):
    world.host("mv a.txt b.txt")
    world.run(f"{INNER}; git commit -qm inner src")
    world.host(f"{CLASH}; {COMMIT} outer")
    assert "src/lines.txt: it is unmerged" in sync(world, status=1)
    assert world.inside("git rebase --abort; git status --short") == ""


def test_staged_file_that_was_written_again_takes_the_sandboxs_commit(world):
    world.host("echo staged > new; git add new")
    world.run(f"echo inner > new; {COMMIT} inner")
    world.host("touch -d yesterday new")
    apply(world)
    assert world.host("git status --short; cat new") == "inner\n"


def test_commit_follows_a_rename_that_is_committed_and_then_one_that_is_not(world):
    world.run(f"{INNER}; {COMMIT} inner")
    world.host(f"mv src/lines.txt src/once; {COMMIT} once; mv src/once twice")
    apply(world)
    assert world.host("git status --short; head -1 twice") == " D src/once\n?? twice\ninner\n"


@pytest.mark.parametrize("given", [":", "sed -i 15s/15/given/ src/lines.txt"], ids=["clean", "edited"])
def test_commit_that_went_to_a_branch_first_reaches_an_edited_file(world, given):
    world.host(given)
    world.run(COMMIT_OWN_LINE)
    apply(world, "--branch", "review")
    world.run(f"sed -i 8s/8/more/ src/lines.txt; {COMMIT} two")
    world.host(OUTER)
    apply(world)
    assert world.host("git diff -U0 | grep '^[-+][^-+]'") == "-20\n+outer\n"


def test_file_comes_back_where_only_an_empty_folder_is_left(world):
    world.run("rm a.txt; mkdir a.txt")
    world.host("echo outer > a.txt")
    assert "a.txt: it was deleted inside, but you changed it" in sync(world, status=1)
    assert world.inside("cat a.txt") == "outer\n"


def test_new_branch_on_applied_commits_comes_back_after_a_sync_too(world):
    process = world.start(f"{INNER}; {COMMIT} inner; echo ready; read; git branch kept; echo e > e")
    world.host(f"{OUTER}; {COMMIT} outer")
    sync(world)
    apply(world)
    world.finish(process)
    apply(world)
    assert log(world, "kept") == ["inner", "outer", "first"]


def test_commits_on_another_given_branch_are_rebased_after_a_sync(world):
    world.host("git branch side")
    world.run(f"git switch -q side; {INNER}; {COMMIT} inner; git switch -q main",
              *world.policy(workspace={"git": "history"}))
    world.host(f"git switch -q side; {OUTER}; {COMMIT} outer; git switch -q main")
    sync(world)
    apply(world)
    assert log(world, "side") == ["inner", "outer", "first"]


@pytest.mark.parametrize("commit", [":", f"{OUTER}; {COMMIT} outer"], ids=["alone", "with a commit"])
def test_sync_brings_the_withdrawal_of_an_edit_that_the_agent_has_committed(world, commit):
    world.host("sed -i 10s/10/debug/ src/lines.txt")
    world.run(f"{INNER}; {COMMIT} inner")
    world.host(f"git checkout -q .; {commit}")
    sync(world)
    assert world.inside("git diff -U0 | grep '^[-+][^-+]'") == "-debug\n+10\n"


def test_resolved_conflict_with_an_edit_stays_resolved_after_the_commit_went_to_a_branch(world):
    world.run(f"{INNER}; {COMMIT} inner")
    apply(world, "--branch", "review")
    world.host(CLASH)
    sync(world, status=1)
    world.run(f"echo resolved > src/lines.txt; {COMMIT} resolved")
    apply(world)
    assert world.read("src/lines.txt") == "resolved\n"


def test_uncommitted_move_of_a_folders_last_file_leaves_the_hosts_new_file_there(world):
    world.run(f"echo x > x; {COMMIT} x; mv src/lines.txt .")
    world.host(f"echo new > src/new; {COMMIT} new")
    apply(world)
    assert world.host("git status --short; cat src/new") == " D src/lines.txt\n?? lines.txt\nnew\n"


def test_commit_follows_an_uncommitted_rename_that_a_sync_has_brought_in(world):
    world.run(f"{INNER}; {COMMIT} inner; git switch -qc feat; echo x > x; {COMMIT} x")
    world.host("mv src/lines.txt moved")
    sync(world)
    apply(world)
    assert world.host("git status --short; head -1 moved") == " D src/lines.txt\n?? moved\ninner\n"


def test_branch_that_a_sync_leaves_follows_the_hosts(world):
    policy = world.policy(workspace={"git": "history"})
    world.run("echo loose > loose", *policy)
    world.host(f"git branch side; {OUTER}; {COMMIT} outer; git switch -q side")
    sync(world)
    assert world.inside("git branch --show-current; git log -1 --format=%s main", *policy) == "side\nouter\n"


def test_sync_follows_a_rename_of_a_file_whose_given_edit_both_sides_have_committed(world):
    world.host(CLASH)
    world.run(f"{COMMIT} given; sed -i 1s/outer/inner/ src/lines.txt; {COMMIT} inner")
    world.host(f"mv src/lines.txt moved; {COMMIT} moved")
    sync(world)
    assert world.inside("git status --short; head -1 moved") == "inner\n"


def test_withdrawn_edit_is_no_conflict_with_a_commit_that_has_replaced_it(world):
    world.host(CLASH)
    world.run(f"sed -i 1s/outer/inner/ src/lines.txt; {COMMIT} inner")
    world.host("git checkout -q .")
    sync(world)
    assert world.inside("git status --short; head -1 src/lines.txt") == "inner\n"


@pytest.mark.parametrize("more", [":", "sed -i 8s/8/more/ src/lines.txt"], ids=["as saved", "edited"])
def test_edits_that_went_to_a_branch_reach_the_files_once_they_are_committed(world, more):
    process = world.start(f"{INNER}; echo n > new; echo ready; read; {more}; {COMMIT} inner")
    apply(world, "--branch", "review")
    world.finish(process)
    apply(world)
    assert world.host("git status --short; head -1 src/lines.txt; cat new") == "inner\nn\n"


@pytest.mark.parametrize("commit", [":", f"{OUTER}; {COMMIT} outer"], ids=["alone", "with a commit"])
def test_sync_leaves_a_commit_of_edits_that_went_to_a_branch(world, commit):
    process = world.start(f"{INNER}; echo n > new; echo ready; read; {COMMIT} inner")
    apply(world, "--branch", "review")
    world.finish(process)
    world.host(commit)
    sync(world)
    for line in "sed -i 10s/10/debug/ src/lines.txt", "git checkout -q .":
        world.host(line)
        sync(world)
    assert world.inside("git status --short; head -1 src/lines.txt; cat new") == "inner\nn\n"
    apply(world)
    assert world.host("git status --short; head -1 src/lines.txt; cat new") == "inner\nn\n"


def test_sync_leaves_a_committed_rename_that_went_to_a_branch(world):
    process = world.start(f"mv src/lines.txt moved; echo ready; read; {COMMIT} moved; echo more >> moved")
    apply(world, "--branch", "review")
    world.finish(process)
    sync(world)
    assert world.inside("git status --short; tail -2 moved") == " M moved\n20\nmore\n"


@pytest.mark.parametrize("line", ["10", "better"])
def test_agent_replaces_a_given_edit_after_other_edits_went_to_a_branch(world, line):
    world.host("sed -i 10s/10/debug/ src/lines.txt")
    process = world.start(f"echo n > new; echo ready; read; sed -i s/debug/{line}/ src/lines.txt; {INNER};"
                          f"{COMMIT} inner")
    apply(world, "--branch", "review")
    world.finish(process)
    apply(world)
    assert world.host("git status --short; sed -n 10p src/lines.txt") == f"{line}\n"


@pytest.mark.parametrize("edits", ["2s/2/debug/", "1s/1/1-given/;10s/10/debug/"])
def test_withdrawn_edit_beside_a_committed_line_never_passes_for_the_agents(world, edits):
    world.host(f"sed -i '{edits}' src/lines.txt")
    world.run(COMMIT_OWN_LINE)
    world.host("git checkout -q .")
    assert "src/lines.txt: both sides changed the same part" in sync(world, status=1)


def test_committed_file_conflicts_with_an_untracked_one_that_differs_in_the_right_to_execute(world):
    world.run(f"echo n > new; chmod +x new; {COMMIT} inner")
    world.host("echo n > new")
    assert "new: it cannot be merged" in sync(world, status=1)


def test_given_edit_that_the_agent_commits_reaches_the_files_of_another_branch(world):
    world.host(OUTER)
    world.run("git switch -qc feat; echo x > x; git add x; git commit -qm x")
    apply(world)
    world.run(f"{COMMIT} given")
    world.host(f"{COMMIT} outer; git switch -q feat")
    apply(world)
    assert world.host("git status --short; tail -1 src/lines.txt") == "outer\n"


def test_file_that_the_person_has_deleted_makes_way_for_a_rebase_in_conflict(world):
    world.host("rm a.txt")
    world.run(f"{INNER}; git commit -qm inner src")
    world.host(f"echo b > a.txt; {CLASH}; {COMMIT} outer; rm a.txt")
    assert "src/lines.txt: it is unmerged" in sync(world, status=1)
    assert world.inside("git checkout -q --theirs src; git add src; GIT_EDITOR=: git rebase --continue >&2;"
                        "git status --short; git stash list") == ""
    sync(world)
    assert world.inside("git status --short") == " D a.txt\n"


def test_sync_cut_short_before_the_baseline_keeps_a_commit_of_saved_edits(world):
    process = world.start(f"{INNER}; echo ready; read; {COMMIT} inner")
    apply(world, "--branch", "review")
    world.finish(process)
    world.host(f"echo n > new; {COMMIT} outer")
    manifest = world.sandbox() / "manifest"
    before = manifest.read_bytes()
    sync(world)
    manifest.unlink()
    manifest.write_bytes(before)
    (world.sandbox() / "syncing").touch()
    sync(world)
    assert world.inside("git status --short; head -1 src/lines.txt; git log -2 --format=%s") == (
        "inner\ninner\nouter\n")


@pytest.mark.parametrize("change, left", [("rm new", ""), ("mv new moved", " D new\n?? moved\n")])
def test_new_file_that_the_agent_changed_and_committed_is_no_conflict_once_gone(world, change, left):
    world.host("seq 20 > new")
    world.run(f"sed -i 1s/1/inner/ new; {COMMIT} inner")
    world.host(change)
    sync(world)
    assert world.inside("git status --short; cat new moved 2>/dev/null | head -1") == f"{left}inner\n"
