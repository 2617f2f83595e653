"""A full disk, a read-only home, damaged state and a vanished project: a clear message, and no loss."""
import json
import shutil
import subprocess
from pathlib import Path

import pytest

from world import RINGFORT, wait_until, write

PAGE = 4096


class Disk:
    """A small file system of the test's own, which only commands run through `ringfort` see."""

    def __init__(self, world, path):
        self.world, self.path = world, path
        path.mkdir(parents=True, exist_ok=True)
        self.holder = subprocess.Popen(
            ["unshare", "--map-current-user", "--keep-caps", "--mount", "sh", "-c",
             'while read -r line; do eval "$line"; echo $?; done'],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        world.started.append(self.holder)

    def do(self, line):
        print(line, file=self.holder.stdin, flush=True)
        assert self.holder.stdout.readline() == "0\n"

    def leave(self, pages):
        self.do(f"cat /dev/zero > {self.path}/filler 2>/dev/null; "
                f"truncate -s -{pages * PAGE} {self.path}/filler")

    def free(self):
        self.do(f"rm {self.path}/filler")

    def call(self, *argv, **options):
        return self.world.call(["nsenter", "-t", self.holder.pid, "-U", "-m", "--preserve-credentials",
                                "env", "-C", self.world.project, *argv], **options)

    def ringfort(self, *words, **options):
        return self.call(RINGFORT, *words, **options)

    def refused_applies(self, step):
        """Applies with ever more free pages until that works, and yields after each refusal."""
        for pages in range(0, 100, step):
            self.leave(pages)
            done = self.ringfort("apply", "--yes", status=None)
            self.free()
            if done.returncode == 0:
                break
            assert_clear(done, "No space left")
            self.ringfort("diff")
            yield
        assert pages > 0


def assert_clear(done, *causes):
    """A cause, and on a line of its own the way out."""
    lines = done.stderr.splitlines()
    assert done.returncode in (1, 2, 125), (done.args, done.returncode, lines)
    assert not causes or any(cause in done.stderr for cause in causes), (done.args, lines)
    assert len(lines) >= 2 and lines[-1].startswith("  "), (done.args, lines)


@pytest.mark.parametrize("first", [True, False])
@pytest.mark.parametrize("flags", [[], ["--in-place"]])
def test_full_state_folder(world, long, flags, first):
    disk = Disk(world, world.state.parent)
    disk.do(f"mount -t tmpfs -o size=4m disk {disk.path}")
    refused = 0
    for pages in range(0, 400, 1 if long else 23 if first else 5):
        disk.do(f"rm -rf {world.state}")
        write(world.project / "src/lines.txt", f"{pages}\n")
        if not first:
            disk.ringfort("run", *flags, "--", "sh", "-c", f"echo {pages} > work")
            write(world.project / "src/lines.txt", f"{pages}\n" * 3000)
        disk.leave(pages)
        done = disk.ringfort("run", *flags, "--", "cat", "src/lines.txt", status=None)
        disk.free()
        if done.returncode != 0:
            refused += 1
            assert_clear(done, "No space left")
        again = disk.ringfort("run", *flags, "--", "sh", "-c", "git fsck && cat src/lines.txt")
        assert again.stdout == world.read("src/lines.txt")
        assert "lines.txt" not in disk.ringfort("diff").stdout
        assert first or disk.ringfort("run", *flags, "--", "cat", "work").stdout == f"{pages}\n"
        if done.returncode == 0:
            assert done.stdout == again.stdout
            break
    assert done.returncode == 0
    assert refused or flags and not first  # in place, a later run needs no new room


def test_apply_to_a_full_disk_changes_nothing(world, long):
    disk = Disk(world, world.root / "disk")
    disk.do(f"mount -t tmpfs -o size=2m disk {disk.path} && cp -a {world.project} {disk.path} && "
            f"mount --bind {disk.path}/proj {world.project}")
    disk.ringfort("run", "--", "sh", "-c", "seq 9000 > a.txt; git commit -qam work; seq 9000 > new")
    for _ in disk.refused_applies(1 if long else 4):
        assert disk.call("sh", "-c", "git status --short; cat a.txt").stdout == "a\n"
    assert disk.call("sh", "-c", "cmp a.txt new && git log -1 --format=%s").stdout == "work\n"


@pytest.mark.parametrize("used", [False, True])
def test_read_only_home(world, used):
    if used:
        world.run("echo work > work")
    disk = Disk(world, world.home)
    disk.do(f"mount --bind {world.home} {world.home} && mount -o remount,bind,ro {world.home}")
    done = disk.ringfort("run", "--", "true", status=125)
    assert_clear(done, "Read-only file system")
    assert "XDG_STATE_HOME" in done.stderr
    assert_clear(disk.ringfort("key", "set", "--file", "A_KEY", input="made-up-value", status=2),
                 "Read-only file system")
    disk.ringfort("run", "--", "touch", "new", env={"XDG_STATE_HOME": str(world.root / "state")})
    if used:
        assert "default" in disk.ringfort("ps").stdout
        assert "+work" in world.ringfort("diff").stdout


DAMAGE = {
    "empty": lambda old: b"",
    "cut": lambda old: old[:len(old) // 2],
    "zeros": lambda old: bytes(len(old)),
    "shape": lambda old: b'{"version": 1}\n',
}


def own_files(state):
    """Not what the sandbox wrote, and one of the many that git keeps."""
    return [path for path in sorted(state.rglob("*")) if path.is_file() and not path.is_symlink()
            and not {"work", "homes", "objects", "hooks", "certs"} & set(path.relative_to(state).parts)]


@pytest.mark.unsanitized
@pytest.mark.parametrize("damage", DAMAGE)
def test_each_state_file_damaged(world, origin, long, damage):
    write(world.project / "ringfort.yaml", json.dumps({
        "version": 1, "hosts": [{"host": "origin.test", "port": origin.port}],
        "keys": [{"env": "A_KEY", "hosts": [f"origin.test:{origin.port}"]}]}))
    world.ringfort("trust", "--yes")
    world.ringfort("key", "set", "--file", "A_KEY", input="made-up-value")
    fetch = f"curl -fsS https://origin.test:{origin.port}/ > /dev/null"
    world.run("echo applied > a.txt")
    world.ringfort("apply", "--yes")
    world.run(f"echo precious > work; {fetch}; refused 'resolve host' curl -sS https://other.test/")
    world.ringfort("approve", "--save", json.loads(world.ringfort("requests", "--json").stdout)[0]["id"])
    files, faults = own_files(world.state), []
    assert len(files) >= 15
    world.host(f"cp -a {world.state} {world.root}/whole")
    commands = [["ps"], ["log"], ["requests"], ["diff"], ["key", "list"], ["gc"],
                ["run", "--", "sh", "-c", fetch]]
    for path in files if long else files[list(DAMAGE).index(damage)::len(DAMAGE)]:
        path.chmod(0o600)
        path.write_bytes(DAMAGE[damage](path.read_bytes()))
        for words in commands:
            done = world.ringfort(*words, status=None)
            try:
                if done.returncode != 0:
                    assert_clear(done)
            except AssertionError as fault:
                faults.append(f"{path.relative_to(world.state)}: {fault}")
        assert "precious\n" in [work.read_text() for work in world.state.rglob("work") if work.is_file()]
        world.host(f"chmod -R u+w {world.state}; rm -r {world.state}; cp -a {world.root}/whole {world.state}")
    assert not faults, "\n".join(faults)
    world.ringfort(*commands[-1])


@pytest.mark.parametrize("flags", [[], ["--in-place"]])
def test_project_that_vanishes_during_a_run(world, flags):
    world.host("cp -a . ../spare")
    run = world.start("echo precious > work; git add work; git commit -qm work; echo up; read", *flags)
    shutil.rmtree(world.project)
    _, said = run.communicate("\n", timeout=60)
    world.started.remove(run)
    assert f"{world.project} is gone" in said, said
    assert not world.project.exists()
    assert "gone" in world.ringfort("ps", cwd=world.home).stdout
    world.ringfort("gc", cwd=world.home)
    Path(world.home / "spare").rename(world.project)
    world.ringfort("diff" if flags else "apply", *([] if flags else ["--yes"]))
    assert "work" in world.host("git log --all --format=%s").split()


def test_command_in_a_folder_that_is_gone(world):
    for words, status in (["run", "--", "true"], 125), (["diff"], 2):
        script = 'mkdir ../gone; cd ../gone; rmdir ../gone; exec "$@"'
        assert_clear(world.call(["sh", "-c", script, "sh", RINGFORT, *words], status=status), "folder")
        world.ringfort(*words)


@pytest.mark.unsanitized
def test_a_hundred_sandboxes_at_once(world, origin):
    """All start together, in a home that has never seen a run, and none ends until all are up."""
    host = f"origin.test:{origin.port}"
    for number in range(100):
        world.started.append(subprocess.Popen(
            [RINGFORT, "run", "--quiet", "--allow-host", host, "--", "sh", "-ec",
             f"echo {number} > mine-{number}; curl -fsSo /dev/null https://{host}/{number}\n"
             "ls mine-*; read x"],
            env=world.env, cwd=world.project, text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
            stderr=subprocess.PIPE))
    runs = list(world.started)
    for number, run in enumerate(runs):
        assert run.stdout.readline() == f"mine-{number}\n", run.communicate()
    wait_until(lambda: world.ringfort("ps").stdout.count("running") == 100)
    for run in runs:
        assert world.finish(run) == ("", "")
    assert sorted(origin.paths()) == sorted(f"/{number}" for number in range(100))
    assert len(list(world.state.glob("projects/*/sandboxes/*/work/mine-*"))) == 100
