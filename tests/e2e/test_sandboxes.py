"""A sandbox's life: the copy, what lasts in it, and the commands that manage it."""
import json
import os
import shutil

import pytest
from world import DECOY, snapshot, write

pytestmark = pytest.mark.twice


def test_copy_is_exact_and_shares_nothing(world):
    write(world.project / "tool", "#!/bin/sh\n", 0o755)
    write(world.project / "private", "x", 0o600)
    write(world.project / os.fsdecode(b"odd \n\xff'\"name"), b"\0\1")
    (world.project / "empty/deeper").mkdir(parents=True)
    (world.project / "link").symlink_to("src")
    (world.project / "dangling").symlink_to("/nowhere")
    os.mkfifo(world.project / "fifo")
    assert "fifo (a socket, FIFO or device)" in world.run("true").stderr
    (world.project / "fifo").unlink()
    expected = snapshot(world.project)
    del expected[".env"]
    assert snapshot(world.sandbox() / "work") == expected
    assert world.inside("find . -type f -links +1") == ""
    assert world.ringfort("diff").stdout == ""


def test_first_run_says_what_was_left_out(world):
    said = world.run("true").stderr
    assert ".env" in said and "workspace.include" in said
    assert ".env" not in world.run("true").stderr


def test_negated_ignore_rules_are_followed(world):
    write(world.project / ".gitignore", "conf/*\n!conf/keep\nout/*\n!out/keep\n:odd\n")
    for name in ("conf/keep", "conf/drop", ":odd", "venv/.gitignore", "venv/lib/x"):
        write(world.project / name, "*")
    world.run("test -e conf/keep -a ! -e conf/drop -a ! -e :odd -a ! -e venv; "
              "mkdir out; touch out/keep out/drop")
    assert [line for line in world.ringfort("diff", "--stat").stdout.splitlines()
            if "|" in line] == [" out/keep | 0"]


def test_unapplied_work_goes_on_and_the_rest_follows_the_host(world):
    write(world.project / "gone/file", "x")
    world.run("echo mine > a.txt; echo new > new.txt")
    world.host("echo theirs > a.txt; echo fresh > src/lines.txt; echo added > added; rm -r gone")
    done = world.run("cat a.txt new.txt src/lines.txt added; test ! -e gone")
    assert done.stdout == "mine\nnew\nfresh\nadded\n" and "continuing" in done.stderr
    assert "lines.txt" not in world.ringfort("diff").stdout


def test_change_that_keeps_size_and_time_is_seen_on_both_sides(world):
    keep_time = "touch -r {0} /tmp/t$$; echo {1} > {0}; touch -r /tmp/t$$ {0}; rm /tmp/t$$"
    world.run("true")
    world.host(keep_time.format("a.txt", "b"))
    assert world.inside("cat a.txt;" + keep_time.format("a.txt", "c")) == "b\n"
    assert "-b\n+c" in world.ringfort("diff").stdout


def test_refresh_follows_no_link_that_the_sandbox_made(world):
    world.run(f"rm -r src; ln -s {world.home}/.ssh src")
    write(world.project / "src/planted", "x")
    write(world.project / "src/lines.txt", "changed")
    world.run("true")
    assert os.listdir(world.home / ".ssh") == ["id_ed25519"]


def test_closed_folders_and_files_are_not_taken_for_deleted(world):
    world.run("echo more >> src/lines.txt; echo x > new; chmod 0 src new")
    patch = world.ringfort("diff").stdout
    assert "+more" in patch and "+x" in patch and "deleted" not in patch


def test_home_and_dependencies_last_until_discard_and_rm(world):
    world.run("echo h > ~/note; mkdir node_modules; echo d > node_modules/dep; echo w > work")
    assert "node_modules" not in world.ringfort("diff").stdout
    assert world.inside("cat ~/note node_modules/dep work") == "h\nd\nw\n"
    world.ringfort("discard", status=2)
    world.ringfort("discard", "--yes")
    world.run("test -e ~/note -a ! -e node_modules -a ! -e work -a -e a.txt")
    world.ringfort("rm", "default")
    world.run("test ! -e ~/note")


def test_deep_and_read_only_trees_can_be_removed(world):
    world.python("import os\nfor _ in range(200): os.mkdir('d' * 99); os.chdir('d' * 99)\n"
                 "os.chmod('/sandbox/proj/' + 'd' * 99, 0o500)")
    assert "File name too long" in world.ringfort("diff").stdout
    world.ringfort("rm", "default", "--yes", "--purge")
    assert not list(world.state.glob("projects/*/*/*/work"))


def test_named_sandboxes_are_apart(world):
    world.run("echo one > a.txt", "--name", "one")
    world.run("grep -qx a a.txt; echo two > a.txt", "--name", "two")
    assert "+two" in world.ringfort("diff").stdout
    assert "+one" in world.ringfort("diff", "one").stdout
    for verb in ("apply", "discard"):
        assert "one, two" in world.ringfort(verb, "--yes", status=2).stderr
    world.ringfort("apply", "one", "--yes")
    assert world.read("a.txt") == "one\n"
    world.ringfort("diff", "three", status=2)
    world.run("true", "--name", "../escape", status=125)


def test_concurrent_run_gets_its_own_copy(world):
    first = world.start("echo first > a.txt; echo up; read")
    assert world.inside("cat a.txt; echo $RINGFORT_SANDBOX") == "a\ndefault-2\n"
    assert "in use" in world.run("true", "--name", "default", status=125).stderr
    assert "still running" in world.ringfort("diff", "default").stderr
    for words in (["discard", "--yes"], ["rm"]):
        assert "in use" in world.ringfort(*words, "default", status=2).stderr
    world.finish(first)
    world.ringfort("apply", "--yes", "default")


@pytest.mark.parametrize("script, status", [("", 143), ("trap '' TERM;", 137)])
def test_ps_and_stop(world, script, status):
    process = world.start(f"{script} echo kept > a.txt; echo up; sleep 99", "--name", "job")
    [entry] = json.loads(world.ringfort("ps", "--json", cwd=world.root).stdout)
    assert (entry["name"], entry["state"], entry["pid"]) == ("job", "running", process.pid)
    world.ringfort("stop")
    world.finish(process, status)
    assert "stopped" in world.ringfort("ps").stdout and "+kept" in world.ringfort("diff").stdout
    world.ringfort("stop", status=1)
    world.ringfort("shell", status=2)


def test_shell_takes_a_pipe_too(world):
    process = world.start("echo up; read", *world.policy(env={"set": {"MARK": "same"}}))
    assert world.ringfort("shell", input="echo $MARK $PWD; exit 4", status=4).stdout == (
        f"same {world.project}\n")
    world.finish(process)


def test_gc_frees_only_what_holds_no_work(world):
    for name, script in (("idle", "true"), ("edited", "echo x > new"),
                         ("committed", "git commit -q --allow-empty -m x")):
        world.run(script, "--name", name)
    assert "nothing to remove" in world.ringfort("gc").stderr
    shutil.rmtree(world.project)
    world.ringfort("gc", cwd=world.root)
    listed = json.loads(world.ringfort("ps", "--json", cwd=world.root).stdout)
    assert sorted(entry["name"] for entry in listed) == ["committed", "edited"]


def test_included_path_comes_in_and_does_not_go_back_unasked(world):
    write(world.project / "node_modules/dep/index.js", "host")
    write(world.project / "build/config.json", "{}")
    write(world.project / "build/other", "x")
    policy = world.policy(workspace={"include": ["node_modules", ".env", "build/config.json"]})
    assert world.inside("cat node_modules/dep/index.js .env; ls build; echo inner > .env; "
                        "git status --short", *policy) == f"host{DECOY}config.json\n"
    assert world.ringfort("diff").stdout == ""
    world.ringfort("apply", "--yes")
    assert world.read(".env") == DECOY
    write(world.project / "node_modules/dep/index.js", "newer")
    assert world.inside("cat node_modules/dep/index.js .env", *policy) == "newerinner\n"
    assert "is kept as" in world.run("test ! -e .env -a ! -e node_modules/dep/index.js").stderr


def test_file_that_the_host_comes_to_ignore_leaves_the_copy(world):
    write(world.project / "token", DECOY)
    world.run("echo changed > token")
    world.host("echo token >> .gitignore")
    world.ringfort("apply", "--yes")
    assert world.read("token") == DECOY
    world.run("test ! -e token")


def test_hidden_path_is_no_deletion_and_is_never_written(world):
    write(world.project / "secrets/key", DECOY)
    write(world.project / "src/server.pem", DECOY)
    write(world.project / "denied", DECOY)
    world.run("test -e secrets/key")
    policy = world.policy(workspace={"hide": ["secrets/**", "*.pem"]},
                          files={"deny": [str(world.project / "denied")]})
    world.run(f"lacks -r {DECOY} .; test ! -e secrets; mkdir secrets; echo x > secrets/key", *policy)
    assert world.ringfort("diff").stdout == ""
    world.ringfort("apply", "--yes")
    assert world.read("secrets/key") == DECOY


def test_read_only_mode(world):
    policy = world.policy(workspace={"mode": "read-only"})
    assert "Read-only" in world.run("echo x > a.txt", *policy, status=1).stderr
    assert world.inside("cat a.txt; git status --short; touch ~/x; test ! -e .env", *policy) == "a\n"


def test_folder_that_is_no_repository(world):
    shutil.rmtree(world.project / ".git")
    world.run("test ! -e .env -a ! -e .git; echo b > a.txt; mkdir build; touch build/x; git init -q")
    world.ringfort("apply", "--yes")
    assert world.read("a.txt") == "b\n"
    assert sorted(os.listdir(world.project)) == [".env", ".gitignore", "a.txt", "src"]


def test_interrupted_first_copy_is_begun_again(world):
    world.run("true", "--name", "warm")
    killing = world.tracing("-e", "inject=utimensat:signal=KILL:when=2")
    assert "ended before it was done" in world.call([killing, "run", "--", "true"], status=125).stderr
    assert world.inside("cat a.txt; git status --short") == "a\n"
    assert world.ringfort("diff").stdout == ""


def test_long_first_copy_shows_progress(world, screen):
    world.host("mkdir many; cd many; seq 600 | xargs touch")
    screen.type(f"{world.tracing('-e', 'inject=utimensat:delay_exit=4000')} run -- true")
    screen.expect(r"copying the project: \d+ of 603 files")


def test_damaged_baseline_loses_nothing(world):
    world.run("echo work > a.txt")
    write(world.sandbox() / "manifest", "rubbish")
    assert "copy what you need" in world.run("true", status=125).stderr
    assert (world.sandbox() / "work/a.txt").read_text() == "work\n"
    world.ringfort("discard", "--yes")
    world.run("true")


def test_edit_made_by_hand_in_the_copy_is_not_overwritten(world):
    world.run("true")
    write(world.sandbox() / "work/a.txt", "by hand\n")
    write(world.project / "a.txt", "host\n")
    assert world.inside("cat a.txt") == "by hand\n"
