"""`ringfort events`: one run from its start to its end, for a reader that is early, late or slow."""
import json
import os
import signal
import subprocess
import time

import pytest
from asking import Shell
from outputs import checked, failure
from test_also import ALSO, make_repository
from test_detach import DETACH, PARROT, Tty
from test_faults import Disk
from world import RINGFORT, TIMEOUT, strict_shell, wait_until

FILE_BYTES_MAX = 32 << 20


class Reader:
    def __init__(self, world, *words):
        self.process = subprocess.Popen([RINGFORT, "events", *words], env=world.env, cwd=world.project,
                                        text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        world.started.append(self.process)
        self.seen = []
        self.until("start")

    def until(self, kind, **wanted):
        for line in self.process.stdout:
            self.seen.append(checked("events", line))
            if {"type": kind, **wanted}.items() <= self.seen[-1].items():
                return self.seen[-1]
        raise AssertionError(f"no {kind} with {wanted} in {self.seen}")

    def finish(self, status=0):
        self.process.send_signal(signal.SIGCONT)
        self.until("end")
        assert (self.process.stdout.read(), self.process.wait(TIMEOUT)) == ("", status)
        return self.seen


def events(world, *words, **options):
    return [checked("events", line)
            for line in world.ringfort("events", *words, **options).stdout.splitlines()]


def types(seen, *left_out):
    return [event["type"] for event in seen if event["type"] not in left_out]


def test_a_script_answers_requests_and_a_late_reader_gets_the_same(world, origin):
    url = f"https://origin.test:{origin.port}"
    shell = Shell(world, *world.policy(unlisted="ask"))
    world.ringfort("requests")  # someone is there, so calls are held
    reader = Reader(world)
    assert {"sandbox": "default", "project": str(world.project), "agent": None,
            "mode": "copy"}.items() <= reader.seen[0].items()
    shell.send(f"curl -s -d x {url}/yes")
    asked = reader.until("request", status="pending", path="/yes", waiting=True)
    world.ringfort("approve", asked["id"])
    reader.until("answer", id=asked["id"], status="approved", waiting=False)
    reader.until("network", action="allow", path="/yes", rule=f"approval {asked['id']}")
    assert '"path": "/yes"' in shell.output()
    shell.send(f"curl -s -d x {url}/no")
    world.ringfort("deny", reader.until("request", path="/no")["id"], "--reason", "not that")
    reader.until("answer", status="denied", answer="not that")
    assert "not that" in shell.output()
    world.ringfort("policy", "reload")
    reader.until("reload", action="allow")
    shell("echo b > b.txt")
    taken = reader.until("checkpoint", change_count=1, repository=None)
    shell.finish()
    seen = reader.finish()
    assert {"exit_code": 0, "killed": False}.items() <= seen[-1].items()
    world.ringfort("rewind", "--to", taken["id"], "--yes")  # the sandbox is free, and the id is one
    late = events(world)
    assert sorted(map(json.dumps, late)) == sorted(map(json.dumps, seen))
    assert [event["time"] for event in late] == sorted(event["time"] for event in late)
    assert [(e["action"], e["path"]) for e in late if e["type"] == "network"] == [
        (e["action"], e["path"]) for e in world.log() if e["kind"] not in ("approval", "reload")]


def test_right_after_detach_nothing_is_missed_and_nothing_is_an_earlier_run_s(world):
    world.run("unresolved earlier.test; echo b > b.txt")
    world.ringfort("run", "--detach", *strict_shell("unresolved first.test; exit 7"))
    seen = events(world)
    assert types(seen, "checkpoint", "network") == ["start", "request", "end"] and seen[-1]["exit_code"] == 7
    assert {event["host"] for event in seen if "host" in event} == {"first.test"}
    assert types(events(world), "checkpoint")[1] == "network"  # the refusal, and then its request
    world.run("true")
    assert types(events(world), "checkpoint") == ["start", "end"]


def test_a_run_that_has_removed_its_sandbox_is_found(world):
    for _ in "alone", "beside an earlier run":
        name = world.inside("unresolved gone.test; exit 7", "--detach", "--rm").strip()
        world.ringfort("wait", name, status=7)
        seen = events(world, name)
        assert (seen[0]["sandbox"], seen[-1]["exit_code"]) == (name, 7) and "network" in types(seen)
        assert events(world) == seen
        world.run("true")
        assert events(world)[0]["sandbox"] == "default"


def test_a_start_that_fails_leaves_the_last_run_s_events(world):
    world.run("unresolved kept.test")
    before = events(world)
    world.run("true", "--read", "/no/such/folder", status=125)
    assert events(world) == before
    logs = world.sandbox() / "logs"
    (logs / "current.jsonl").rename(logs / f"{time.time_ns():020}.jsonl")  # as one does that fails later
    assert events(world) == before and "network" in types(before)


def test_attach_and_detach(world):
    world.ttys = []
    first = Tty(world, "run", *strict_shell(PARROT)).expect("up2")
    world.started.append(first.process)
    reader = Reader(world)
    first.send(DETACH).end(148)
    reader.until("detach")
    [listed] = checked("ps", world.ringfort("ps", "--json").stdout)
    assert (listed["state"], listed["detached"], listed["exit_code"]) == ("running", True, None)
    second = Tty(world, "attach").expect("up2")
    world.started.append(second.process)
    reader.until("attach")
    second.send(b"3\r").end(3)
    assert types(reader.finish(), "checkpoint") == ["start", "detach", "attach", "end"]
    assert reader.seen[-1]["exit_code"] == 3
    for tty in world.ttys:
        os.close(tty.master)
        os.close(tty.slave)


def test_notices_and_another_repository_s_checkpoints(world):
    lib = make_repository(world, world.home / "lib")
    world.run("echo x > ../lib/x; echo y > ../beside", *ALSO)
    seen = events(world)
    assert (str(lib), 1) in [(e["repository"], e["change_count"]) for e in seen if e["type"] == "checkpoint"]
    assert any("written outside the project" in e["text"] for e in seen if e["type"] == "notice")


@pytest.mark.parametrize("next_step", [("run", "--", "sh", "-c", "getent hosts later.test; true"),
                                       ("rm", "default", "--yes", "--purge")], ids=["run", "rm"])
def test_a_reader_that_stands_still_holds_nothing_up_and_loses_nothing(world, next_step):
    running = world.start("echo up; read; for n in $(seq 40); do unresolved n$n.test; done; exit 5")
    reader = Reader(world)
    reader.process.send_signal(signal.SIGSTOP)
    world.finish(running, 5)
    world.ringfort(*next_step)
    seen = reader.finish()
    assert {e["host"] for e in seen if e["type"] == "network"} == {f"n{n}.test" for n in range(1, 41)}
    assert seen[-1]["exit_code"] == 5


def test_a_killed_run_ends_too(world):
    running = world.start("echo up; read")
    reader = Reader(world)
    world.kill(running)
    for seen in (reader.finish(), events(world)):
        assert {"type": "end", "exit_code": None, "killed": True}.items() <= seen[-1].items()


def test_a_reader_whose_own_reader_has_left_ends(world):
    running = world.start("echo up; read")
    reader = Reader(world)
    reader.process.stdout.close()
    assert reader.process.wait(TIMEOUT) == 0
    world.started.remove(reader.process)
    reader.process.stderr.close()
    world.finish(running)


def fill(path, record, host):
    """One file of the log that is just over its limit, in a few long lines."""
    line = json.dumps({**record, "host": host}).ljust(FILE_BYTES_MAX // 64) + "\n"
    with path.open("a") as file:
        file.write(line * 64)


@pytest.mark.parametrize("dropped", [False, True])
def test_the_log_is_followed_from_file_to_file_and_a_loss_is_told(world, dropped):
    world.run("unresolved pattern.test")
    record, logs = world.log()[0], world.sandbox() / "logs"
    running = world.start("echo up; read")
    reader = Reader(world)
    reader.process.send_signal(signal.SIGSTOP)
    parts = [logs / f"{9 * 10**18 + n:020}.part" for n in range(2)]
    for part, host in zip(parts, ("one.test", "two.test")):
        fill(logs / "current.jsonl", record, host)
        (logs / "current.jsonl").rename(part)
    (logs / "current.jsonl").write_text(json.dumps({**record, "host": "three.test"}) + "\n")
    for part in parts * dropped:
        part.unlink()
    world.finish(running)
    seen = [e.get("host", e["type"]) for e in reader.finish(int(dropped)) if e["type"] != "checkpoint"]
    assert seen == ["start", *["one.test"] * 64, *(["lost"] if dropped else ["two.test"] * 64),
                    "three.test", "end"]


def test_damage_and_too_many_events_are_told(world):
    running = world.start("echo up; read; echo b > b.txt")
    path = world.sandbox() / "logs/events.jsonl"
    wait_until(path.exists)
    with path.open("a") as file:
        file.write('{"time": 1}\n' + json.dumps({"time": "2030-01-01T00:00:00.000Z", "type": "notice",
                                                 "text": "\x1b[2J\u202e", "alarm": False}) + "\n")
        file.write("x" * FILE_BYTES_MAX + "\n")
    world.finish(running)
    assert path.stat().st_size < FILE_BYTES_MAX + 1000
    seen = events(world, status=1)
    assert types(seen) == ["start", "checkpoint", "lost", "notice", "lost", "lost", "end"]
    assert "damaged" in seen[2]["reason"] and "too many" in seen[-2]["reason"] and seen[-1]["exit_code"] == 0


@pytest.mark.parametrize("script, is_lost", [
    ("true", False), ("for n in $(seq 10); do propose $n; done", True),
    ("unresolved full.test; while curl -s policy.local; do sleep 0.02; done", True)],
    ids=["nothing", "requests", "network"])
def test_what_a_full_disk_does_not_take_is_told(world, script, is_lost):
    disk = Disk(world, world.state.parent)
    disk.do(f"mount -t tmpfs -o size=4m disk {disk.path}")
    signals = world.root / "signals"
    signals.mkdir()
    disk.ringfort("run", "--detach", "--read", signals, *strict_shell(f"""
        propose() {{ curl -s policy.local/v1/proposals \
            -d '{{"host": "n'$1'.test", "reason": "{"x" * 490}"}}'; }}
        until [ -e {signals}/go ]; do sleep 0.02; done; {script}"""))
    disk.leave(0)
    (signals / "go").touch()
    disk.ringfort("wait", status=None)
    disk.free()
    assert ("could not be written" in disk.ringfort("events", status=int(is_lost)).stdout) == is_lost
    disk.ringfort("run", "--", "true")
    disk.ringfort("events")


def test_there_must_have_been_a_run(world):
    assert "no sandbox yet" in failure(world, "events")["message"]
    world.run("true")
    world.ringfort("fork", "default", "idle")
    assert "idle has had no run" in failure(world, "events", "idle")["message"]
    assert "no sandbox named other" in failure(world, "events", "other")["message"]
    assert types(events(world, "default", "--json"))[-1] == "end"
