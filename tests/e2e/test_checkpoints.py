"""Checkpoints, rewind and fork."""
import json
import os
import random
import re
import time
from pathlib import Path

import pytest
from world import DECOY, descendants, process_name, snapshot, wait_until, write

STATE = ("git status --porcelain; git for-each-ref refs/heads refs/tags; git stash list; "
         "git symbolic-ref HEAD; git ls-files -s; git fsck --no-dangling; git log --format=%s")
WORK = ("git checkout -qb feat; echo one >> a.txt; git commit -qam one; git tag -a v1 -m v1; "
        "echo stashed >> a.txt; git stash -q; echo staged > staged; git add staged; "
        "echo edited >> src/lines.txt; mkdir empty; ln -s a.txt link; echo '#!' > tool; "
        "chmod +x tool; echo secret > .env; ")
WRECK = ("git stash clear; git checkout -qf main; git branch -qD feat; git tag -d v1; "
         "git reset -q --hard; git clean -qfdx; git reflog expire --expire=now --all; "
         "git gc -q --prune=now; ")


def listed(world, *words):
    return json.loads(world.ringfort("checkpoints", "--json", *words).stdout)


def rewind(world, *words, **options):
    return world.ringfort("rewind", "--yes", *words, **options).stderr


def changes(world, *words):
    report = json.loads(world.ringfort("diff", "--json", *words).stdout)
    return {change["path"]: change["kind"] for change in report["changes"]}


def copy_of(world, name="default"):
    return world.sandbox(name) / "work"


def in_place(world):
    return world.policy(workspace={"mode": "in-place", "checkpoints": True})


def go_on(process):
    """Lets a script past its `read`, and returns its next line."""
    process.stdin.write("\n")
    process.stdin.flush()
    return process.stdout.readline()


@pytest.mark.parametrize("ruin", [WRECK, "find . -mindepth 1 ! -path ./.git -delete",
                                  "rm -rf .git/objects", "chmod 0 src a.txt; rm tool"],
                         ids=["git", "rm", "objects", "closed"])
def test_a_rewind_brings_back_files_and_refs(world, ruin):
    before = world.inside(WORK + STATE)
    files, pending = snapshot(copy_of(world)), changes(world)
    world.run(ruin)
    rewind(world)
    assert snapshot(copy_of(world)) == files and changes(world) == pending
    assert world.inside(STATE) == before


def test_rewinds_go_further_back_and_each_can_be_taken_back(world):
    for number in "123":
        world.run(f"echo {number} > n")
    said = world.ringfort("rewind", status=2).stderr
    assert "revert   n" in said and "add --yes" in said
    assert (copy_of(world) / "n").read_text() == "3\n"
    undo = re.search(r"`ringfort rewind (--to \d+)` takes this back", rewind(world))[1]
    assert (copy_of(world) / "n").read_text() == "2\n"
    world.run("true")
    rewind(world)
    assert (copy_of(world) / "n").read_text() == "1\n"
    assert "delete   n" in rewind(world) and changes(world) == {}
    assert "nothing to rewind" in rewind(world, status=1)
    rewind(world, *undo.split())
    assert (copy_of(world) / "n").read_text() == "3\n"
    assert [(row["reason"], row["current"]) for row in listed(world)] == [
        ("start", False), ("end", False), ("end", False), ("end", True)]
    assert "has no checkpoint 99" in rewind(world, "--to", "99", status=2)
    assert "is not the id" in rewind(world, "--to", "x", status=2)


def test_none_is_made_of_nothing(world):
    world.run("echo x > x; git add x; git commit -qm x")
    rows = listed(world)
    assert rows[1]["changes"] == [{"path": "x", "kind": "added"}]
    assert {ref["name"] for ref in rows[1]["refs"]} == {"refs/heads/main", "the index"}
    world.run("touch a.txt x; git status; git gc -q; mkdir build; echo o > build/out")
    assert listed(world, "--take") == rows


def test_short_runs_that_change_nothing_miss_nothing(world):
    for script, count in [("echo secret > .env", 2), ("rm .env", 3), ("git tag v", 4)]:
        for _ in range(3):
            world.run("true")
        world.run(script)
        assert len(listed(world)) == count
    world.host("git commit -q --allow-empty -m more; git tag v")
    world.run("true", "--name", "b")
    world.run("true", "--name", "b")
    world.host("git commit -q --allow-empty -m again")
    world.run("true", "--name", "b")
    assert [row["reason"] for row in listed(world, "b")] == ["start", "start"]


def test_what_is_not_covered_is_named_and_left(world):
    write(world.project / ".gitignore", "node_modules/\nnotes/\n*.bin\n")
    world.host("git rm -q --cached --ignore-unmatch .env; rm .env")
    world.run("true")
    world.run("mkdir -p node_modules/p notes; echo m > node_modules/p/i.js; echo n > notes/todo; "
              "truncate -s 2M blob.bin; truncate -s 20G huge; echo x > small")
    assert sum(path.stat().st_size for path in (world.sandbox() / "checkpoints").rglob("*")) < 2**20
    said = rewind(world)
    assert re.search("not covered.*: blob.bin, huge, node_modules/", said)
    assert {path.name for path in copy_of(world).iterdir()} == {
        ".git", ".gitignore", "a.txt", "src", "node_modules", "blob.bin", "huge"}
    rewind(world, "--to", "2")
    assert (copy_of(world) / "notes/todo").read_text() == "n\n"


def test_no_sandbox_sees_the_checkpoints(world):
    world.run("echo x > x")
    folder = world.sandbox() / "checkpoints"
    assert folder.is_dir()
    world.run(f"refused 'No such file' ls {folder}; chmod -R u+w .git; "
              "for file in .git/objects/pack/*; do echo spoilt > $file; done; rm x")
    rewind(world)
    assert world.inside("git fsck --no-dangling; git show HEAD:a.txt; cat x") == "a\nx\n"


def test_submodules_and_repositories_made_inside(world):
    world.host("git init -q ../lib; (cd ../lib; echo l > l; git add l; git commit -qm l); "
               "git submodule -q add ../lib lib; git commit -qm lib")
    show = "for r in lib own; do git -C $r log --format=%s; git -C $r status --porcelain; done"
    before = world.inside("(cd lib; echo m > l; git commit -qam m); git init -q own; "
                          "(cd own; echo o > o; git add o; git commit -qm o); " + show)
    world.run("git -C lib reset -q --hard HEAD~; rm -rf lib own")
    assert "the branch main in lib" in rewind(world)
    assert not (copy_of(world) / "own/.git/HEAD").exists()
    assert world.inside(show) == before
    rewind(world, "--to", "1")
    assert not (copy_of(world) / "own").exists()


def test_the_hosts_newer_work_is_never_reverted(world):
    world.run("echo mine > mine")
    world.host("echo newer >> a.txt; echo new > new; git add .; git commit -qm newer")
    world.run("test -e new; echo bad > mine")
    assert "ringfort sync" in rewind(world, "--to", "2")
    assert changes(world) == {"mine": "added"}
    world.ringfort("apply", "--yes")
    assert world.host("cat a.txt new mine; git log --format=%s") == "a\nnewer\nnew\nmine\nnewer\nfirst\n"
    assert world.inside("cat a.txt new; git status --porcelain") == "a\nnewer\nnew\n?? mine\n"


def test_a_run_is_rewound_across_a_sync_and_an_apply_and_forward_again(world):
    process = world.start("echo one > one; git add one; git commit -qm one; echo loose > loose; echo up; "
                          "read; cat a.txt; read")
    before = listed(world, "--take")[-1]["id"]
    world.host("echo newer > a.txt; git commit -qam newer; echo edit >> src/lines.txt")
    world.ringfort("sync")
    synced = re.search(r"--to (\d+)", rewind(world, "--to", before))[1]
    assert changes(world) == {"loose": "added", "one": "added"} and go_on(process) == "a\n"
    rewind(world, "--to", synced)
    assert changes(world) == {"loose": "added", "one": "added"}
    world.ringfort("apply", "--yes")
    applied = snapshot(world.project)
    for point in (before, "1", synced):
        rewind(world, "--to", point)
        assert changes(world) == {}
        world.ringfort("apply", "--yes")
        assert snapshot(world.project) == applied
        assert world.host("git log --format=%s") == "one\nnewer\nfirst\n"
    world.finish(process)
    assert world.inside("cat a.txt one loose") == "newer\none\nloose\n"


def test_applied_work_is_not_applied_twice(world):
    world.run("echo one > one; git add one; git commit -qm one; echo loose > loose")
    world.run("echo two > two; git add two; git commit -qm two")
    world.ringfort("apply", "--yes")
    world.run("echo three > three")
    rewind(world, "--to", "2")
    report = json.loads(world.ringfort("diff", "--json").stdout)
    assert (report["changes"], report["commits"]) == ([], [])
    world.ringfort("apply", "--yes")
    assert world.host("ls; git log --format=%s").split() == [
        "a.txt", "loose", "one", "src", "two", "two", "one", "first"]


@pytest.mark.parametrize("applies", [1, 2])
def test_undone_work_is_still_pending_after_a_rewind(world, applies):
    world.run("echo one > one; git add one; git commit -qm one; echo 1 >> a.txt")
    world.ringfort("apply", "--yes")
    if applies == 2:
        world.run("echo 2 >> a.txt")
        world.ringfort("apply", "--yes")
    world.run("echo bad > bad")
    for _ in range(applies):
        world.ringfort("undo")
    rewind(world)
    assert changes(world) == {"a.txt": "modified", "one": "added"}
    world.run("true")
    world.ringfort("apply", "--yes")
    assert world.host("cat one a.txt").split() == ["one", "a", "1", "2"][:applies + 2]


def context_switches(pids):
    return sum(int(count) for pid in pids
               for task in Path(f"/proc/{pid}/task").glob("*/status")
               for count in re.findall(r"ctxt_switches:\s+(\d+)", task.read_text()))


def test_a_running_sandbox_gets_checkpoints_and_is_rewound(world):
    process = world.start("mkdir -p new/deep; echo 1 > new/deep/n; echo up; read; "
                          "echo 2 > new/deep/n; git add new; git commit -qm two; echo done; read; "
                          "rm -r new a.txt; echo gone; read; cat new/deep/n; git log --format=%s; read")
    wait_until(lambda: len(listed(world)) == 2)
    go_on(process)
    wait_until(lambda: listed(world)[-1]["ref_count"] == 2)
    assert {row["reason"] for row in listed(world)[1:]} == {"quiet"}
    go_on(process)
    assert "the run goes on" in rewind(world)
    assert go_on(process) == "2\n"
    world.finish(process)
    assert changes(world) == {"new/deep/n": "added"}


def test_an_idle_sandbox_does_no_work(world):
    process = world.start("echo x > x; echo up; read; echo y > x; echo done; read")
    wait_until(lambda: len(listed(world)) == 2)
    # Those two look at the limits on disk and scratch space, which no event tells of.
    pollers = {"ringfort-init", "ringfort-spawn"}

    def stays_still():
        pids = [pid for pid in [process.pid, *descendants(process.pid)] if process_name(pid) not in pollers]
        before = context_switches(pids)
        time.sleep(2)
        return context_switches(pids) == before
    wait_until(stays_still)
    assert go_on(process) == "done\n"
    wait_until(lambda: len(listed(world)) == 3)


def test_a_program_that_never_stops_writing(world):
    world.start("echo up; while :; do date +%N >> out; sleep .05; done")
    wait_until(lambda: any(row["reason"] == "busy" for row in listed(world)) or time.sleep(1), 60)


def test_without_inotify_watches(world):
    prefix = ["unshare", "-Uc", "--keep-caps", "sh", "-c",
              'echo 0 > /proc/sys/user/max_inotify_watches && exec setpriv --inh-caps=-all '
              '--ambient-caps=-all "$@"', "sh"]
    world.program = write(world.root / "limited", "#!/bin/sh\nexec " + " ".join(
        f"'{word}'" for word in [*prefix, world.program]) + ' "$@"\n', 0o755)
    process = world.start("echo 1 > n; echo up; read; echo 2 > n; echo done; read")
    wait_until(lambda: len(listed(world)) == 2)
    go_on(process)
    wait_until(lambda: len(listed(world)) == 3 or time.sleep(1), 60)


def test_a_run_is_not_rewound_to_what_it_must_not_see(world):
    write(world.project / "key.pem", DECOY)
    world.run("true")
    process = world.start("echo up; read", *world.policy(workspace={"hide": ["*.pem"]}))
    assert "must not see" in rewind(world, "--to", "1", status=2)
    world.finish(process)
    rewind(world, "--to", "1")
    assert (copy_of(world) / "key.pem").exists()
    world.run("test ! -e key.pem", *world.policy(workspace={"hide": ["*.pem"]}))


def test_included_files_that_a_rewind_leaves_still_follow_the_policy(world):
    write(world.project / "node_modules/p/index.js", "p\n")
    include = world.policy(workspace={"include": ["node_modules"]})
    world.run("echo 1 > n")
    world.run("echo 2 > n", *include)
    included = listed(world)[-1]["id"]
    rewind(world, "--to", "2")
    assert world.inside("cat n; find . -name index.js") == "1\n"
    rewind(world, "--to", included)
    assert world.inside("cat n node_modules/p/index.js", *include) == "2\np\n"


def test_the_hosts_version_of_a_file_that_a_rewind_leaves_is_not_work(world):
    world.run("echo leak > a.txt; echo 1 > n")
    world.ringfort("discard", "--yes", "--purge", "--path", "a.txt")
    world.host("echo newer > a.txt")
    world.run("echo 2 > n")
    world.host("echo newest > a.txt")
    rewind(world, "--to", "2")
    assert changes(world) == {"n": "added"}


def test_a_run_does_not_get_back_what_is_ignored_since(world):
    world.host("echo token > token; echo gone > gone")
    world.run("echo 1 > n")
    world.host("echo token >> .git/info/exclude; rm gone")
    process = world.start("echo up; read; echo *; read")
    assert "token (your project ignores it now)" in rewind(world, "--to", "2")
    assert go_on(process) == "a.txt gone n src\n"
    world.finish(process)
    assert changes(world) == {"n": "added"}


def test_in_place_a_rewind_restores_the_project(world):
    world.host("echo mine >> a.txt; echo staged > staged; git add staged; git branch old")
    files, state = snapshot(world.project), world.host(STATE)
    world.run("git commit -qam agent; git branch -qD old; rm -r src .env; echo x > x", *in_place(world))
    wrecked, wrecked_state = snapshot(world.project), world.host(STATE)
    said = rewind(world)
    assert f"your project {world.project}" in said
    assert (snapshot(world.project), world.host(STATE)) == (files, state)
    rewind(world, "--to", re.search(r"--to (\d+)", said)[1])
    assert (snapshot(world.project), world.host(STATE)) == (wrecked, wrecked_state)


def test_in_place_only_agents_get_them_unasked(world):
    world.run("echo x > x", "--in-place")
    assert listed(world) == [] and "checkpoints: true" in rewind(world, status=1)
    write(world.home / ".config/ringfort/agents/tiny.yaml", json.dumps(
        {"version": 1, "command": "bash", "endpoint": {"host": "model.test", "allow": ["POST /"]},
         "key": {"env": "TINY_KEY"}}))
    world.ringfort("run", "--in-place", "tiny", "-c", "echo y > y", env={"TINY_KEY": "made-up"})
    assert [row["reason"] for row in listed(world)] == ["start", "end"]
    world.run("echo z > z", "--name", "off", *world.policy(workspace={"checkpoints": False}))
    assert listed(world, "off") == []


def test_in_place_no_link_is_followed_and_nothing_protected_is_written(world):
    world.run("true", *in_place(world))
    write(world.project / ".envrc", "mine\n")
    world.ringfort("checkpoints", "--take")
    world.host("rm -r .envrc src; mkdir ../outside; ln -s ../outside src; echo later > later")
    said = rewind(world)
    assert ".envrc (a protected path)" in said and not (world.project / ".envrc").exists()
    assert (world.project / "src/lines.txt").is_file() and not os.listdir(world.home / "outside")
    rewind(world, "--to", re.search(r"--to (\d+)", said)[1])
    assert world.read("later") == "later\n"


def test_in_place_a_rewind_completes_no_repository_that_git_would_obey(world):
    world.run("mkdir -p b/objects b/refs; printf '[core]\\npager = x\\n' > b/config", *in_place(world))
    world.run("rm -r b/*; echo 'ref: refs/heads/x' > b/HEAD", *in_place(world))
    assert "quarantined b/config" in rewind(world, "--to", "2")
    assert sorted(os.listdir(world.project / "b")) == ["HEAD", "objects", "refs"]


def test_in_place_what_was_hidden_then_is_not_deleted(world):
    write(world.project / "key.pem", "private")
    hiding = world.policy(workspace={"mode": "in-place", "checkpoints": True, "hide": ["*.pem"]})
    world.run("echo x > x", *hiding)
    assert not any(b"private" in path.read_bytes()
                   for path in (world.sandbox() / "checkpoints").rglob("*") if path.is_file())
    world.run("true", *in_place(world))
    assert "key.pem (hidden when" in rewind(world, "--to", "1")
    assert world.read("key.pem") == "private" and not (world.project / "x").exists()


def test_damaged_checkpoints_cost_no_work(world):
    world.run("echo 1 > n")
    world.run("echo 2 > n")
    folder = world.sandbox() / "checkpoints/copy"
    next(path for path in (folder / "data").iterdir() if path.read_bytes() == b"2\n").write_text("")
    assert "not put back: n" in rewind(world, "--to", "1", status=1)
    assert (copy_of(world) / "n").read_text() == "2\n"
    (folder / "index.json").write_text("")
    assert "start anew" in world.run("echo 3 > n").stderr
    assert "revert   n" in rewind(world) and (copy_of(world) / "n").read_text() == "2\n"


@pytest.mark.parametrize("before", ["echo 1 > n", "true"])
@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_text("")], ids=["gone", "empty"])
def test_a_run_after_the_list_is_lost_still_starts_with_a_checkpoint(world, before, damage):
    world.run(before)
    world.run("sleep 0.1")  # after which the files' time stamps are trusted
    world.run("true")
    damage(world.sandbox() / "checkpoints/copy/index.json")
    world.run("echo 2 > a.txt")
    assert "revert   a.txt" in rewind(world) and (copy_of(world) / "a.txt").read_text() == "a\n"


def test_in_place_during_a_run(world):
    process = world.start("rm a.txt; git commit -qam bad; echo up; read; git log --format=%s; read",
                          *in_place(world))
    rewind(world, "--to", "1")
    assert world.read("a.txt") == "a\n" and go_on(process) == "first\n"
    world.finish(process)
    assert world.host("git status --porcelain; git log --format=%s") == "first\n"


def random_change(chance):
    path = "/".join(chance.choices(["a", "b", "src", "notes"], k=chance.randint(1, 3)))
    way = "; ".join(f"{{ [ -d {folder} -a ! -L {folder} ] || {{ rm -f {folder}; mkdir {folder}; }}; }}"
                    for folder in reversed(Path(path).parents[:-1]))
    make = chance.choice([f"echo {chance.random()} > {path}", f": > {path}", f"mkdir {path}", ":",
                          f"ln -s {chance.choice(['a', 'src', '.'])} {path}",
                          f"echo x > {path}; chmod 755 {path}"])
    return f"{way or ':'}; rm -rf {path}; {make}"


@pytest.mark.parametrize("mode", ["copy", "in-place"])
def test_files_folders_and_links_in_any_order(world, long, mode):
    chance = random.Random(mode)
    policy = world.policy(workspace={"mode": mode, "checkpoints": True})
    world.run("true", *policy)
    top = copy_of(world) if mode == "copy" else world.project
    states = {}
    for _ in range(100 if long else 6):
        world.run("; ".join(random_change(chance) for _ in range(6)), *policy)
        states[next(row["id"] for row in listed(world) if row["current"])] = snapshot(top)
        point = chance.choice([row["id"] for row in listed(world) if row["id"] in states])
        rewind(world, "--to", point)
        assert snapshot(top) == states[point]


@pytest.mark.unsanitized
def test_in_place_a_rewind_survives_a_kill_at_every_step(world, long):
    def state():
        return snapshot(world.project), world.host("git status --porcelain; git log --format=%s")
    before = state()
    world.run("echo b > a.txt; rm -r src; ln -s a.txt src; mkdir -p d/e; echo n > d/e/new; "
              "git add -A; git commit -qm work", *in_place(world))
    after, finished = state(), 0
    for call in ["renameat", "unlinkat"]:
        for number in range(1, 500, 1 if long else 9):
            killing = world.tracing("-e", f"inject={call}:signal=KILL:when={number}")
            if world.call([killing, "rewind", "--yes", "--to", "1"], status=None).returncode == 0:
                break
            finished += "finished a rewind" in world.ringfort("checkpoints").stderr
            assert state() in (before, after), (call, number)
            rewind(world, "--to", "2")
            assert state() == after
        assert state() == before
        rewind(world, "--to", "2")
    assert finished


def test_their_number_and_size_are_bounded(world):
    world.run("true")
    for number in range(105):
        write(copy_of(world) / "n", f"{number}\n" * 35000)
        world.ringfort("checkpoints", "--take")
    rows = listed(world)
    assert 90 <= len(rows) <= 100 and (rows[0]["id"], rows[-1]["id"]) == ("1", "106")
    folder = world.sandbox() / "checkpoints/copy"
    for path in (folder / "data").iterdir():
        if path.stat().st_size >= 70000:
            os.truncate(path, 100 * 2**20)
    index = json.loads((folder / "index.json").read_text())
    (folder / "index.json").write_text(json.dumps({**index, "bytes": 2**33}))
    write(copy_of(world) / "n", "last\n")
    rows = listed(world, "--take")
    assert 2**30 < sum(path.stat().st_size for path in (folder / "data").iterdir()) <= 2**31
    rewind(world, "--to", rows[-2]["id"])
    assert (copy_of(world) / "n").read_text() == "104\n" * 35000


def test_many_small_files_of_gits_do_not_fill_the_disk(world):
    world.run("echo x > x; mkdir .git/many; cd .git/many; truncate -s 1M $(seq 700)")
    assert sum(path.stat().st_size for path in (world.sandbox() / "checkpoints").rglob("*")) < 550 * 2**20
    assert listed(world)[-1]["changes"] == [{"path": "x", "kind": "added"}]


def test_they_are_thinned_with_age(world):
    for number in range(6):
        world.run(f"echo {number} > n; head -c 70000 /dev/urandom > large")
    folder = world.sandbox() / "checkpoints/copy"
    index = json.loads((folder / "index.json").read_text())
    hour, day = 3600 * 1000, 24 * 3600 * 1000
    noon = (index["checkpoints"][0]["time_ms"] // day - 3) * day + 12 * hour
    times = [noon - 40 * day, noon - day, noon, noon + hour, noon + 2 * hour]
    for row, when in zip(index["checkpoints"], times):
        row["time_ms"] = when
    (folder / "index.json").write_text(json.dumps(index))
    world.run("echo last > n")
    assert [row["id"] for row in listed(world)] == ["2", "5", "6", "7", "8"]
    assert sum(path.stat().st_size == 70000 for path in (folder / "data").iterdir()) == 4
    rewind(world, "--to", "2")
    assert (copy_of(world) / "n").read_text() == "0\n"
    index = json.loads((folder / "index.json").read_text())
    (folder / "index.json").write_text(json.dumps({**index, "version": 2}))
    assert "later ringfort" in rewind(world, status=2)


def test_what_a_rewind_replaced_is_not_thinned(world):
    world.run("echo 1 > n", *in_place(world))
    write(world.project / "mine", "mine\n")
    assert "--to 3` takes this back" in rewind(world, "--to", "1")
    world.run("echo 2 > n", *in_place(world))
    path = world.sandbox() / "checkpoints/in-place/index.json"
    index = json.loads(path.read_text())
    for row in index["checkpoints"]:
        row["time_ms"] = int(time.time() - 3 * 24 * 3600) // 3600 * 3600 * 1000 + row["id"]
    path.write_text(json.dumps(index))
    world.run("echo 3 > n", *in_place(world))
    assert [row["id"] for row in listed(world)] == ["3", "4", "5"]
    rewind(world, "--to", "3")
    assert world.read("mine") == "mine\n"


def test_they_go_and_come_back_with_the_copy(world):
    world.run("echo 1 > n; echo 1 > m")
    write(copy_of(world) / "m", "by hand\n")
    world.ringfort("discard", "--yes", "--path", "m")
    rows = listed(world)
    assert rows[-1]["reason"] == "discard"
    world.ringfort("discard", "--yes")
    assert listed(world) == []
    world.ringfort("restore")
    assert listed(world) == rows
    rewind(world)
    assert (copy_of(world) / "m").read_text() == "by hand\n"
    world.ringfort("discard", "--yes", "--purge")
    assert not (world.sandbox() / "checkpoints/copy").exists()


def test_a_purged_file_leaves_the_checkpoints_and_the_rest_stays(world):
    world.run(f"echo {DECOY} > leak; echo 1 > n")
    world.run("echo 2 > n")
    world.ringfort("discard", "--yes", "--purge", "--path", "leak")
    assert not any(DECOY.encode() in path.read_bytes()
                   for path in (world.sandbox() / "checkpoints").rglob("*") if path.is_file())
    assert "not covered, and left alone: leak" in rewind(world, "--to", "2")
    assert changes(world) == {"n": "added"} and (copy_of(world) / "n").read_text() == "1\n"


def test_a_purge_reaches_files_that_only_a_checkpoint_has(world):
    world.run(f"echo {DECOY} | tee leak > src/leak; echo 1 | tee n > src/n")
    world.run("rm leak src/leak")
    assert "changed nothing at leak" in world.ringfort("discard", "--yes", "--path", "leak", status=2).stderr
    world.ringfort("discard", "--yes", "--purge", "--path", "leak", "--path", "src")
    assert not any(DECOY.encode() in path.read_bytes()
                   for path in (world.sandbox() / "checkpoints").rglob("*") if path.is_file())
    again = world.ringfort("discard", "--yes", "--purge", "--path", "leak", status=2)
    assert "changed nothing at leak" in again.stderr
    rewind(world, "--to", "2")
    assert changes(world) == {"n": "added"}


def test_a_fork_has_the_work_the_repository_and_the_homes(world):
    write(world.project / "node_modules/p/index.js", "p\n")
    include = world.policy(workspace={"include": ["node_modules"]})
    process = world.start(WORK + "echo talk > ~/conversation; git init -q own; echo up; read", *include)
    write(world.sandbox() / "homes/codex.inside/.codex/auth.json", DECOY)
    write(world.sandbox() / "homes/codex.inside/.codex/history", "talk\n")
    assert "codex.inside/.codex/auth.json is left out" in world.ringfort("fork", "default", "b").stderr
    assert os.listdir(world.sandbox("b") / "homes/codex.inside/.codex") == ["history"]
    assert not (copy_of(world, "b") / "own/.git/HEAD").exists()
    world.finish(process)
    assert (world.ringfort("diff", "--ignored", "b").stdout.replace(" b ", " ") ==
            world.ringfort("diff", "--ignored", "default").stdout)
    show = STATE + "; cat ~/conversation .env; git -C own status"
    assert world.inside(show, "--name", "b", *include) == world.inside(show, *include)
    world.run("echo b > only-b", "--name", "b", *include)
    assert "only-b" not in changes(world, "default")
    assert "already has a sandbox named b" in world.ringfort("fork", "default", "b", status=2).stderr
    assert "has no checkpoint 9" in world.ringfort("fork", "default", "c", "--to", "9", status=2).stderr
    world.ringfort("fork", "default", "c", "--to", "1")
    assert changes(world, "c") == {} and "tool" in changes(world, "default")


def test_a_fork_leaves_holes_as_they_are(world):
    world.run("mkdir build; cd build; echo a > disk; truncate -s 200M disk; echo b >> disk; "
              "truncate -s 400M disk; chmod 750 disk")
    world.ringfort("fork", "default", "b")
    one, other = (copy_of(world, name) / "build/disk" for name in ("default", "b"))
    assert other.stat().st_blocks * 512 < 2**23 and other.stat().st_mode == one.stat().st_mode
    world.call(["cmp", one, other])


def test_another_repository_is_rewound_and_forked_with_the_project(world):
    world.host("git init -q ../lib; cd ../lib; echo l > l; git add l; git commit -qm l")
    world.run("echo 1 > n; echo 1 > ../lib/l", "--also", "../lib")
    world.run("echo 2 > n; rm ../lib/l", "--also", "../lib")
    assert [row["id"] for row in listed(world)] == ["1.1", "2.2", "3.3"]
    said = rewind(world)
    assert "restore  ../lib/l" in said and "--to 3.3" in said
    world.ringfort("fork", "default", "b")
    assert changes(world, "b") == changes(world, "default") == {"n": "added", "../lib/l": "modified"}


def test_ids_are_completed(world):
    world.run("echo x > x")
    offered = world.ringfort("complete", "rewind", "--to", "").stdout.splitlines()
    assert [line.split("\t")[0] for line in offered] == ["words", "1", "2"]


def test_no_checkpoint_or_fork_has_what_was_only_there_to_be_mounted_on(world):
    world.run("rm a.txt")
    write(world.project / "late/file", "x")
    write(world.project / ".git/info/exclude", "late/file\n")
    process = world.start("echo new > new; echo up; read",
                          *(f"--read={name}" for name in (".env", "a.txt", "late/file")))
    world.ringfort("checkpoints", "--take")
    world.ringfort("fork", "default", "other")
    world.finish(process)
    wanted = [".git", ".gitignore", "new", "src"]
    assert world.inside("ls -A", "--name", "other").split() == wanted
    for number in [row["id"] for row in listed(world, "default")]:
        rewind(world, "default", "--to", number)
        found = set(os.listdir(copy_of(world)))
        assert not found & {".env", "late"}
        assert "a.txt" not in found or (copy_of(world) / "a.txt").read_text() == "a\n"
