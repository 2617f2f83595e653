"""What a sandbox makes at ignored, included and hidden paths is named, shown and applied."""
import os

import pytest
from world import DECOY, snapshot, write


@pytest.fixture(autouse=True)
def lib_is_ignored(world):
    world.host("printf 'lib/\\n*.log\\n__pycache__/\\n' >> .gitignore; git commit -qam rules")


def test_ignored_files_are_named_shown_and_applied(world):
    said = world.run("mkdir -p src/lib/__pycache__; echo code > src/lib/util.py; echo x > run.log;"
                     "touch src/lib/__pycache__/util.pyc; chmod 0 src/lib").stderr
    for words in said, world.ringfort("diff").stderr, world.ringfort("apply", "--yes").stderr:
        assert "inside: run.log, src/lib/util.py\n" in words and "no changes" not in words
    assert "src/lib/util.py" in world.ringfort("rm", "default", status=2).stderr
    assert not (world.project / "src/lib").exists()
    assert "+code" in world.ringfort("diff", "--ignored").stdout
    for path in "run.log", "src/lib/util.py":
        assert "put -- before it" in world.ringfort("diff", "--ignored", path, status=2).stderr
    world.ringfort("apply", "--yes", "--ignored", "lib/util.py", cwd=world.project / "src")
    assert os.listdir(world.project / "src/lib") == ["util.py"] and not (world.project / "run.log").exists()
    done = world.run("cat src/lib/util.py")
    assert done.stdout == "code\n" and "inside: run.log\n" in done.stderr
    world.ringfort("undo")
    assert not (world.project / "src/lib").exists() and "util.py" in world.ringfort("diff").stderr
    for path, cause in ("a.txt", "no ignored file"), ("..", "not a path"):
        assert cause in world.ringfort("apply", "--yes", "--ignored", path, status=2).stderr


def test_a_tools_folder_that_ignores_itself_is_no_work(world):
    done = world.run("""
        made() { mkdir -p $1/v; printf "$2" > $1/.gitignore; echo x > $1/v/x; cp $1/v/x $1/$3; }
        made .pytest_cache '# Created by pytest.\\n*\\n' y
        made py/env '*' pyvenv.cfg; made debug '*' CACHEDIR.TAG
        git status --porcelain""")
    assert done.stdout == "" and "changed file" not in done.stderr
    assert ".pytest_cache/" in done.stderr and "py/env/v/x" in done.stderr
    assert world.ringfort("diff").stdout == ""
    world.run("""mkdir logs dist; echo '*' > logs/.gitignore; printf '*\\n!app\\n' > dist/.gitignore
        echo app > dist/app; git add -f debug/v/x; git commit -qm forced""")
    assert "debug/v/x" in world.ringfort("apply", "--yes", status=1).stderr
    world.ringfort("apply", "--yes", "--allow-flagged")
    assert world.host("cat logs/.gitignore dist/app debug/v/x").split() == ["*", "app", "x"]
    assert not (world.project / ".pytest_cache").exists() and not (world.project / "py").exists()


def test_build_output_takes_one_line_and_can_be_had(world):
    world.run("true")
    said = world.run("mkdir -p node_modules/dep build; (cd node_modules/dep; seq 300 | xargs touch);"
                     "echo app > build/app").stderr
    assert said == "ringfort: ignored build output stays in the sandbox: build/, node_modules/\n"
    done = world.ringfort("diff", "--ignored")
    assert "+app" in done.stdout and "node_modules" not in done.stdout
    assert "--path node_modules" in done.stderr
    assert world.ringfort("diff", "--ignored", "--path", "node_modules").stdout.count("new file") == 300
    world.ringfort("apply", "--yes", "--ignored", "build")
    assert world.read("build/app") == "app\n" and not (world.project / "node_modules").exists()


def test_large_ignored_folder_is_named_whole(world):
    assert "inside: lib/\n" in world.run("mkdir lib; cd lib; seq 1100 | xargs touch").stderr
    assert "kept" not in world.ringfort("gc").stderr
    world.ringfort("apply", "--yes", "--ignored", "lib")
    assert len(os.listdir(world.project / "lib")) == 1100


@pytest.mark.parametrize("script, target", [
    ("git mv src/lines.txt lib/", "lib/lines.txt"),
    ("mv src lib/old; echo rewritten > lib/old/lines.txt", "lib/old/lines.txt"),
    ("mv src/lines.txt lib/other; echo more >> lib/other", "lib/other"),
    ("mkdir -p node_modules/x; mv src/lines.txt node_modules/x/y", "node_modules/x/y"),
    ("mkdir build; git mv src/lines.txt build/; echo more >> build/lines.txt", "build/lines.txt"),
    ("mv src/lines.txt lines.log", "lines.log"),
])
def test_tracked_file_that_is_moved_is_never_just_deleted(world, script, target):
    before = snapshot(world.project)
    assert f"A {target}  <- flagged: src/lines.txt was moved" in world.run(f"mkdir lib; {script}").stderr
    assert f"b/{target}" in world.ringfort("diff").stdout
    for words in [], ["--path", "src"], ["--path", "src", "--allow-flagged"]:
        assert f"--ignored {target}" in world.ringfort("apply", "--yes", *words, status=1).stderr
        assert snapshot(world.project) == before
    for words in ["--ignored", target], ["--allow-flagged"]:
        world.ringfort("apply", "--yes", *words)
        assert world.read(target) == (world.sandbox() / "work" / target).read_text()
        assert not (world.project / "src/lines.txt").exists()
        world.ringfort("undo")
    world.ringfort("apply", "--yes", "--path", "src/lines.txt")
    assert not (world.project / "src/lines.txt").exists() and not (world.project / target).exists()


def test_move_that_was_committed_arrives_whole(world):
    world.run("mkdir lib; git mv a.txt lib/; git commit -qm moved")
    world.ringfort("apply", "--yes", "--allow-flagged")
    assert world.host("git status --short; cat lib/a.txt") == "a\n"
    assert "no changes" in world.run("grep a lib/a.txt").stderr


def test_ignored_file_that_was_committed_arrives_with_its_commit(world):
    said = world.run("mkdir build; echo js > build/app.js; touch build/map build/slip;"
                     "git add -f build/app.js build/slip;"
                     "git commit -qm release; git rm -q --cached build/slip; git commit -qm mend").stderr
    assert "A build/app.js  <- flagged: committed" in said
    assert "build/app.js" in world.ringfort("apply", "--yes", "--path", ".", status=1).stderr
    world.ringfort("apply", "--yes", "--allow-flagged")
    assert world.host("git status --short; ls build; cat build/app.js") == "app.js\njs\n"
    world.ringfort("undo")
    assert world.host("git status --short; git log --format=%s -1") == "rules\n"
    assert not (world.project / "build/app.js").exists()
    world.ringfort("apply", "--yes", "--allow-flagged")
    assert world.inside("git status --short; cat build/app.js") == "js\n"


def test_commit_that_would_track_the_hosts_ignored_file_says_so(world):
    world.run("echo x > .env; git add -f .env; git commit -qm env")
    assert "your own ignored file would become tracked" in world.ringfort("apply", "--yes", status=1).stderr
    world.ringfort("apply", "--yes", "--allow-flagged")
    assert world.read(".env") == DECOY


def test_plain_deletion_beside_ignored_files_is_applied(world):
    world.run("rm a.txt src/lines.txt; mkdir build lib; echo other > build/lines.txt; seq 15 90 > lib/x")
    world.ringfort("apply", "--yes")
    assert not (world.project / "a.txt").exists()


@pytest.mark.parametrize("name, workspace", [(".env", {}), ("key.pem", {"hide": ["*.pem"]})])
def test_hosts_own_file_is_neither_shown_nor_replaced_unasked(world, name, workspace):
    write(world.project / name, DECOY)
    policy = world.policy(workspace=workspace)
    assert f"inside: {name}\n" in world.run(f"echo mine > {name}", *policy).stderr
    patch = world.ringfort("diff", "--ignored").stdout
    assert "+mine" in patch and "replace your own" in patch and DECOY not in patch
    world.ringfort("apply", "--yes", "--allow-flagged")
    assert "replace your own" in world.ringfort("apply", "--yes", "--ignored", name, status=1).stderr
    world.run(f"mv a.txt {name}", *policy)
    assert "a file of your own" in world.ringfort("apply", "--yes", "--allow-flagged", status=1).stderr
    assert world.read(name) == DECOY
    world.ringfort("apply", "--yes", "--allow-flagged", "--ignored", name)
    assert world.read(name) == "a\n"
    world.ringfort("undo")
    assert world.read(name) == DECOY and DECOY not in world.ringfort("diff", "--ignored").stdout
    world.ringfort("discard", "--yes", "--path", name)
    world.run(f"test ! -e {name}", *policy)
    assert all(DECOY.encode() not in path.read_bytes() for path in world.sandbox().glob("baseline-*"))


@pytest.mark.parametrize("script", [
    "echo x > lib/.envrc", "ln -s /etc/passwd lib/link", "git init -q --bare lib/bare",
    "mkdir lib/hooks; echo x > lib/hooks/pre-commit",
])
def test_ignored_files_are_flagged_like_others(world, script):
    world.host("git config core.hooksPath lib/hooks")
    world.run(f"mkdir lib; git init -q lib/nested; {script}")
    assert "flagged: lib/" in world.ringfort("apply", "--yes", "--ignored", "lib", status=1).stderr
    assert not (world.project / "lib").exists()
    world.ringfort("apply", "--yes", "--ignored", "lib", "--allow-flagged")
    assert os.listdir(world.project / "lib") and not (world.project / "lib/nested/.git").exists()


def test_included_file_is_reviewed_and_follows_the_host(world):
    write(world.project / ".env", "A=1\n")
    write(world.project / "node_modules/dep/index.js", "host")
    policy = world.policy(workspace={"include": [".env", "node_modules"]})
    world.run("true")
    assert "no changes" in world.run("touch .env; cat node_modules/dep/index.js", *policy).stderr
    said = world.run("echo B=2 >> .env; echo x > node_modules/dep/index.js", *policy).stderr
    assert "inside: .env\n" in said and "sandbox: node_modules/\n" in said and "no changes" not in said
    assert " A=1\n+B=2\n" in world.ringfort("diff", "--ignored").stdout
    world.ringfort("apply", "--yes", "--ignored", ".env")
    assert world.read(".env") == "A=1\nB=2\n"
    world.ringfort("discard", "--yes", "--path", "node_modules")
    done = world.run("cat node_modules/dep/index.js", *policy)
    assert (done.stdout, done.stderr) == ("host", "ringfort: no changes\n")

    world.run("echo inner > .env", *policy)
    write(world.project / ".env", "newer\n")
    assert "replace your own" in world.ringfort("apply", "--yes", "--ignored", ".env", status=1).stderr
    done = world.run("cat .env; rm .env", *policy)
    assert done.stdout == "newer\n" and "gets your .env; its own version is kept in" in done.stderr
    assert [path.read_text() for path in world.sandbox().glob("kept/*/.env")] == ["inner\n"]
    assert "deleted file" in world.ringfort("diff", "--ignored").stdout


def test_file_that_the_host_comes_to_track_or_ignore_is_not_lost(world):
    write(world.project / "token", "old")
    world.run("echo mine > run.log; echo changed > token")
    world.host("echo theirs > run.log; git add -f run.log; echo token >> .gitignore")
    assert "token" in world.ringfort("diff").stderr
    assert "+changed" in world.ringfort("diff", "--ignored").stdout
    assert world.inside("cat run.log") == "theirs\n"
    assert [path.read_text() for path in world.sandbox().glob("kept/*/run.log")] == ["mine\n"]


def test_apply_that_asks_takes_both_halves_of_a_move_or_neither(world, screen):
    world.run("mkdir lib; mv a.txt lib/")
    for answer, outcome in ("n", "would only be deleted"), ("y", "applied 2 files"):
        screen.type("clear; ringfort apply")
        screen.expect(r"A lib/a\.txt .*was moved.*\] *$")
        screen.type(answer)
        screen.expect(r"D a\.txt \[.*\] *$")
        screen.type("y")
        screen.expect(outcome)
        assert world.read("a.txt" if answer == "n" else "lib/a.txt") == "a\n"
