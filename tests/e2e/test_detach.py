"""Runs that outlive their terminal: --detach, the detach key, attach and wait."""
import contextlib
import fcntl
import json
import os
import re
import select
import signal
import socket
import struct
import subprocess
import termios
import time

import pytest
from model import DONE, Model
from outputs import checked, failure
from test_agents import AGENTS, agent, api  # noqa: F401
from test_faults import Disk
from test_paste import Listener, digest, png
from typing_in import enter
from world import DECOY, RINGFORT, descendants, is_alive, process_name, strict_shell, wait_until, write

DETACH = b"\x1c"
# Answers each line, and ends with the code that a line of digits gives.
PARROT = 'echo up$((1+1)); while read -r x; do case $x in [0-9]*) exit $x;; esac; echo "got-$x"; done'
RAW = 'stty raw -echo; printf "%b" "$0"; echo up$((1+1)); exec cat > keys'


class Tty:
    """ringfort on a terminal whose bytes the test reads and writes itself."""

    def __init__(self, world, *words):
        self.master, self.slave = os.openpty()
        self.resize(30, 100)
        self.modes, self.seen = termios.tcgetattr(self.slave), b""
        self.process = subprocess.Popen(["setsid", "--ctty", RINGFORT, *map(str, words)], env=world.env,
                                        cwd=world.project, stdin=self.slave, stdout=self.slave,
                                        stderr=self.slave)
        world.ttys.append(self)

    def resize(self, rows, columns):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def read(self):
        while select.select([self.master], [], [], 0)[0]:
            self.seen += os.read(self.master, 65536)
        return self.seen

    def expect(self, pattern):
        try:
            wait_until(lambda: re.search(pattern.encode(), self.read()))
        except AssertionError:
            raise AssertionError(f"{pattern} is not in {self.seen[-2000:]}") from None
        return self

    def send(self, keys):
        os.write(self.master, keys)
        return self

    def end(self, status=0):
        wait_until(lambda: (self.read(), self.process.poll())[1] is not None)
        assert self.process.returncode == status and b"Sanitizer" not in self.read(), self.read()
        wait_until(lambda: termios.tcgetattr(self.slave) == self.modes)
        return self.read().decode(errors="replace")

    def hang_up(self):
        os.close(self.master)
        self.master = None

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self.slave)
        if self.master:
            os.close(self.master)


def record_of(sandbox):
    return json.loads((sandbox / "lock").read_text().split("\n")[0] or "{}")


def holder_of(world, name="default"):
    return record_of(world.sandbox(name))["launcher"]


@pytest.fixture(autouse=True)
def end_runs(world):
    world.ttys = []
    yield
    for tty in world.ttys:
        tty.close()
    for lock in world.state.glob("projects/*/sandboxes/*/lock"):
        if record_of(lock.parent).get("running"):
            world.ringfort("stop", lock.parent.name, status=None)
    for messages in world.state.glob("projects/*/sandboxes/*/holder.messages"):
        assert not re.search("Sanitizer|runtime error", messages.read_text())


def detach(world, script, *flags, **options):
    return world.ringfort("run", "--detach", *flags, *strict_shell(script), **options)


def test_detached_run_is_concluded_and_its_end_can_be_had_again(world):
    started = detach(world, "until test -e go; do sleep 0.02; done; echo new > a.txt; "
                            r"printf '\033[31mred\033]52;c;?\a\n'; echo bad >&2; exit 7")
    assert started.stdout == "default\n" and "`ringfort attach default`" in started.stderr
    waiter = subprocess.Popen([RINGFORT, "wait"], env=world.env, cwd=world.project, stderr=subprocess.PIPE)
    assert json.loads(world.ringfort("status", "--json").stdout)["running"] and waiter.poll() is None
    write(world.sandbox() / "work/go", "")
    assert b"ringfort apply" in waiter.communicate(timeout=60)[1] and waiter.returncode == 7

    again = world.ringfort("wait", "--output", status=7)
    assert again.stdout == "red\nbad\n" and "ringfort apply" in again.stderr
    assert checked("wait", world.ringfort("wait", "--json", "--output", status=7).stdout) == {
        "sandbox": "default", "exit_code": 7, "output": "red\nbad\n"}
    assert re.search("has ended\r\nred\r\nbad\r\n(.|\n)*ringfort apply", Tty(world, "attach").end(7))
    assert "+new" in world.ringfort("diff").stdout
    assert "a.txt" in world.ringfort("checkpoints", "--json").stdout

    world.run("exit 3", status=3)
    assert world.ringfort("wait", "--output", status=3).stdout == ""


@pytest.mark.parametrize("words, status, cause", [
    (["--", "no-such-program"], 127, "command not found"), (["--", "./a.txt"], 126, "Permission denied"),
    (["--read", "/no/such", "--", "true"], 125, "/no/such")])
def test_start_that_fails_gives_its_own_error_and_code(world, words, status, cause):
    failed = world.ringfort("run", "--detach", *words, status=status)
    assert cause in failed.stderr and not failed.stdout


def test_holder_keeps_nothing_of_the_callers(world):
    out = world.host('cd src; x=$(ringfort run --detach --json -- sleep 600 2>&1 7>&1); echo "$x"')
    assert checked("run-detach", out[out.index("{"):]) == {"sandbox": "default"}
    holder = holder_of(world)
    assert os.getsid(holder) == holder and process_name(holder) == "ringfort-holder"
    assert "Seccomp:\t2" in open(f"/proc/{holder}/status").read()
    world.ringfort("stop")
    world.ringfort("wait", status=143)
    wait_until(lambda: not is_alive(holder))


def test_input_from_a_file_or_a_finished_pipe_comes_in_and_stays_the_callers(world):
    script = "read -r _; ringfort run --detach -- wc -l > /dev/null; ringfort wait --output; cat"
    reading, writing = os.pipe()
    os.write(writing, world.read("src/lines.txt").encode())
    os.close(writing)
    for source in (reading, world.project / "src/lines.txt"):
        with open(source) as lines:
            assert world.host(script, stdin=lines).split() == ["19", *map(str, range(2, 21))]


def test_input_from_a_pipe_comes_in_whole_or_ringfort_says_why_not(world):
    counted = world.host("seq 100000 | ringfort run --detach -- wc -l; ringfort wait --output")
    assert counted == "default\n100000\n"  # more than a pipe holds
    endless = world.call(["sh", "-c", "yes | ringfort run --detach -- true"], status=125)
    assert "a pipe may bring 64 MiB" in endless.stderr
    ours, theirs = socket.socketpair()
    with ours, theirs:
        assert "no input came" in detach(world, "test -t 0", "--quiet", stdin=theirs).stderr
    world.ringfort("wait")


def test_input_from_a_finished_socket_comes_in(world):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.sendall(b"a b c\n")
        ours.shutdown(socket.SHUT_WR)
        detach(world, "wc -w", stdin=theirs)
    assert world.ringfort("wait", "--output").stdout == "3\n"


def test_output_that_nobody_reads_is_bounded_and_never_stalls(world):
    detach(world, "seq 300000")
    kept = world.ringfort("wait", "--output").stdout.split()
    assert 1000 <= len(kept) < 100000 and kept == [str(n) for n in range(300001 - len(kept), 300001)]


def test_detached_command_waits_in_no_pager_unless_one_is_set(world):
    script = "git -c core.pager='read x </dev/tty' log --format=%s; echo $PAGER"
    detach(world, script)
    assert world.ringfort("wait", "--output").stdout == "first\ncat\n"
    detach(world, "echo $PAGER", "--env", "PAGER=less")
    assert world.ringfort("wait", "--output").stdout == "less\n"


def test_full_disk_hides_neither_the_exit_code_nor_the_summary(world):
    disk = Disk(world, world.state.parent)
    disk.do(f"mount -t tmpfs -o size=4m disk {disk.path}")
    run = ["run", "--in-place"]
    disk.ringfort(*run, "--", "true")
    disk.leave(0)
    disk.call("script", "-qec", "ringfort run --in-place -- sh -c 'exit 3'", "/dev/null", status=3)
    assert "No space left" in disk.ringfort(*run, "--detach", "--", "true", status=125).stderr
    disk.free()
    disk.ringfort(*run, "--detach", *strict_shell("echo said; until test -e go; do sleep 0.02; done; exit 4"))
    disk.leave(0)
    write(world.project / "go", "")
    assert "last output cannot be kept: No space left" in disk.ringfort("wait", "--output", status=4).stderr


def test_wait_finds_a_run_whose_sandbox_rm_has_removed(world):
    def removed(script):
        name = detach(world, script, "--rm").stdout.strip()
        wait_until(lambda: not list(world.state.glob(f"projects/*/sandboxes/{name}")))
        return name

    first = removed("echo one; exit 5")
    world.ringfort("wait", status=5)
    world.run("true")
    world.ringfort("wait")
    removed("exit 6")
    world.ringfort("wait", status=6)
    assert world.ringfort("wait", first, "--output", status=5).stdout == "one\n"
    assert "no sandbox named other" in world.ringfort("wait", "other", status=125).stderr


def test_wait_and_attach_say_what_they_cannot_do(world):
    assert "nothing has run" in world.ringfort("wait", status=125).stderr
    piped = world.start("echo up; read; exit 4", "--name", "piped")
    assert "pipes or files" in Tty(world, "attach").end(125)
    detach(world, PARROT, "--name", "held")
    assert "several sandboxes are running: held, piped" in world.ringfort("wait", status=125).stderr
    assert "needs a terminal" in world.ringfort("attach", "held", status=125).stderr
    waiter = subprocess.Popen([RINGFORT, "wait", "piped"], env=world.env, cwd=world.project)
    world.finish(piped, 4)
    assert waiter.wait(60) == 4

    tty = Tty(world, "attach").expect("up2")
    os.kill(holder_of(world, "held"), signal.SIGKILL)
    assert "was killed" in tty.end(125)
    assert "was killed" in failure(world, "wait", "held", status=125)["message"]


def test_key_detaches_and_a_second_attach_takes_over(world):
    first = Tty(world, "run", "--", "bash", "-c", PARROT).expect("up2").send(b"one\r").expect("got-one")
    assert "detached; the run in default goes on" in first.send(b"two\r" + DETACH + b"lost\r").end(148)
    second = Tty(world, "attach").expect("got-one(.|\n)*got-two")
    third = Tty(world, "attach").expect("got-two")
    assert "another terminal has attached" in second.end()
    seen = third.send(b"three\r5\r").end(5)
    assert "got-three" in seen and "no changes" in seen and "lost" not in seen
    assert b"three" not in second.read()


def test_run_whose_terminal_is_taken_over_does_not_report_success(world):
    first = Tty(world, "run", "--", "bash", "-c", PARROT).expect("up2")
    second = Tty(world, "attach").expect("up2")
    assert "another terminal has attached" in first.end(148)
    second.send(b"1\r").end(1)


@pytest.mark.parametrize("modes, key, undone", [
    (r"\e[>1u", b"\x1b[92;5u", r"\[<1?u"), (r"\e[>31u", b"\x1b[92:124;133:1u", r"\[<1?u"),
    (r"\e[>4;2m", b"\x1b[27;5;92~", r"\[>4(;0)?m")])
def test_key_works_in_each_keyboard_protocol_but_not_in_a_paste(world, modes, key, undone):
    tty = Tty(world, "run", "--", "bash", "-c", RAW, modes).expect("up2")
    others = b"\x1b[200~" + DETACH + key + b"\x1b[201~\x1b[92;5:3u\x1b[92;7u\\\x1b[M \x1c\x1c."
    keys = world.sandbox() / "work/keys"
    tty.send(others)
    wait_until(lambda: keys.exists() and keys.read_bytes() == others)
    assert re.search(f"up2(.|\n)*{undone}(.|\n)*detached", tty.send(key).end(148))
    Tty(world, "attach").expect(r"\[>4;2m" if b"~" in key else r"\[>\d+u").send(b"!")
    wait_until(lambda: keys.read_bytes() == others + b"!")


def test_policy_changes_the_key_or_switches_it_off(world):
    for name, key in (("ctrl-g", b"\a"), ("off", b"")):
        tty = Tty(world, "run", *world.policy(terminal={"detach_key": name}), "--", "bash", "-c", RAW, "")
        tty.expect("up2").send(DETACH + name.encode() + key)
        keys = world.sandbox() / "work/keys"
        wait_until(lambda: keys.exists() and keys.read_bytes() == DETACH + name.encode())
        assert not key or "detached" in tty.end(148)
        world.ringfort("stop")
        tty.end(148 if key else 143)
    for name in ("ctrl-c", "ctrl-", "q", "ctrl-gg"):
        refused = world.run("true", *world.policy(terminal={"detach_key": name}), status=125)
        assert "cannot be the detach key" in refused.stderr


def test_project_needs_trust_to_outlive_the_terminal(world):
    write(world.project / "ringfort.yaml", "version: 1\nterminal: {hangup: detach, detach_key: ctrl-d}\n")
    said = world.run("true", status=125).stderr + world.ringfort("trust", "--yes").stdout
    assert "after you close the terminal" in said and "ctrl-d" in said
    assert json.loads(world.ringfort("policy", "compile", "--json").stdout)["terminal"] == {
        "hangup": "detach", "detach_key": "ctrl-d"}
    world.run("true")


@pytest.mark.parametrize("how, status", [("close", 129), ("kill", 137)])
def test_hang_up_ends_a_foreground_run_unless_the_policy_says_detach(world, how, status):
    for flags in ((), world.policy(terminal={"hangup": "detach"})):
        tty = Tty(world, "run", *flags, "--", "bash", "-c", "echo new > a.txt; " + PARROT).expect("up2")
        tty.hang_up() if how == "close" else tty.process.kill()
        tty.process.wait(60)
        if flags:
            Tty(world, "attach").expect("up2").send(b"6\r").end(6)
        assert "ringfort apply" in world.ringfort("wait", status=6 if flags else status).stderr


def test_no_end_of_an_attach_harms_the_run(world):
    detach(world, PARROT)
    for number in (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT):
        tty = Tty(world, "attach").expect("up2").send(b"n%d\r" % number).expect(f"got-n{number}")
        tty.process.send_signal(number)
        tty.end(-number if number == signal.SIGKILL else 128 + number)
    Tty(world, "attach").expect("up2").hang_up()
    for step in range(12):  # at moments from its start on
        early = Tty(world, "attach").process
        with contextlib.suppress(subprocess.TimeoutExpired):
            early.wait(step / 400)
        early.kill()
        early.wait()
    Tty(world, "attach").expect("got-n3").send(b"0\r").end()


def test_terminal_that_takes_nothing_does_not_stall_the_run(world):
    detach(world, "echo up$((1+1)); read; seq 100000; touch done; " + PARROT)
    tty = Tty(world, "attach").expect("up2").send(b"\r")
    wait_until((world.sandbox() / "work/done").exists)
    tty.expect("100000").send(b"x\r").expect("got-x").send(b"0\r").end()


def test_foreground_terminal_loses_nothing_however_late_it_reads(world):
    tty = Tty(world, "run", "--quiet", "--", "sh", "-c", "seq 1500; touch done; seq 1501 30000")
    wait_until(lambda: list(world.state.glob("projects/*/sandboxes/*/work/done")))
    time.sleep(2.5)  # longer than an attach is waited for
    assert tty.end().split() == [str(n) for n in range(1, 30001)]


def test_size_filter_notices_and_bell_come_through_an_attach(world):
    ask = """curl -so /dev/null -d '{"host": "origin.test", "reason": "x"}' policy.local/v1/proposals"""
    detach(world, rf"""{ask}; echo up$((1+1)); read; stty size; printf '\033]52;c;?\a\033]7;file:///x\a'
                       until test "$(stty size)" = "20 70"; do sleep 0.02; done
                       echo x > .envrc; echo resized; read""", "--in-place")
    tty = Tty(world, "attach").expect("up2").expect(r"\x1b\]9;ringfort: [^\x1b]*origin.test").send(b"\r")
    tty.expect("30 100").resize(20, 70)
    os.kill(*[pid for pid in descendants(holder_of(world)) if process_name(pid) == "ringfort-broker"],
            signal.SIGKILL)
    seen = tty.expect("resized").expect("ringfort: [^\r]*broker[^\n]*\r\n").send(b"\r").end()
    assert "]52" not in seen and "]7;" not in seen and "read your clipboard" in seen and ".envrc" in seen


def test_ctrl_z_through_an_attach_and_its_shell_going_away(world, screen):
    detach(world, PARROT)
    screen.type("ringfort attach")
    screen.expect("^up2")
    screen.keys("C-z")
    screen.expect("Stopped")
    screen.type("fg")
    screen.type("back")
    screen.expect("^got-back")
    screen.keys("C-z")
    screen.expect("Stopped(.|\n)*Stopped")
    screen.type("kill -9 %1")
    Tty(world, "attach").expect("got-back").send(b"8\r").end(8)


def test_image_is_pasted_through_an_attach(world, screen):
    listener = Listener(world, screen, "--detach", after="< /dev/null; ringfort attach")
    assert listener.paste(write(world.home / "shot.png", png(1)))[1] == [digest(png(1))]
    assert "you pasted" in listener.leave()


@pytest.mark.unsanitized
@pytest.mark.parametrize("agent", AGENTS[:2], indirect=True, ids=["claude", "codex"])
def test_agent_starts_detached_and_is_found_again(world, agent, api, screen):  # noqa: F811
    Model(api, ["echo hello > hello.txt"])
    world.ringfort("run", "--detach", agent.name, *agent.interactive.split(), "go-ahead")
    wait_until((world.sandbox() / "work/hello.txt").exists, 60)
    for status in ("left", "rc"):
        screen.type(f"clear; ringfort attach; echo {status}=$?")
        screen.expect(DONE, 60)
        if status == "left":
            screen.keys("C-\\")
            screen.expect("^left=0")
            screen.type("clear")
            wait_until(lambda: DONE not in screen.text())
    enter(screen, agent.leave, r"rc=\d")
    assert re.search("to resume this conversation(.|\n)*rc=0", screen.text())


def test_no_process_shows_a_key_that_was_an_argument(world):
    world.env["TOKEN"] = "made-up-key-1234567"
    policy = world.policy(hosts=[{"host": "origin.test"}], keys=[{"env": "TOKEN", "hosts": ["origin.test"]}])
    tty = Tty(world, "run", *policy, "--", "bash", "-c", PARROT, world.env["TOKEN"]).expect("up2")
    lines = [open(f"/proc/{pid}/cmdline").read() for pid in [tty.process.pid, *descendants(tty.process.pid)]]
    assert "up$" in lines[0] and not any(world.env["TOKEN"] in line for line in lines)


def test_no_sandbox_can_attach(world):
    detach(world, f"echo {DECOY}; " + PARROT, "--name", "held")
    path = world.sandbox("held") / "holder.socket"
    assert path.is_socket() and world.state.stat().st_mode & 0o77 == 0
    world.run(f"refused 'No such file|denied' stat {path}; test -e {world.home}/.gitconfig",
              "--read", world.home)
    assert "state" in world.run("true", *world.policy(files={"sockets": [str(path)]}), status=125).stderr


def test_malformed_messages_get_an_error_and_change_nothing(world):
    detach(world, PARROT)
    tty = Tty(world, "attach").expect("up2")
    request = b"\1\0" + struct.pack("4H", 24, 80, 0, 0) + bytes(7)
    folder = os.open(world.sandbox(), os.O_PATH)
    with contextlib.ExitStack() as stack:
        stack.callback(os.close, folder)
        null = stack.enter_context(open(os.devnull)).fileno()

        def connect():
            made = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
            made.settimeout(20)
            made.connect(f"/proc/self/fd/{folder}/holder.socket")
            return made

        for _ in range(12):
            connect()  # and say nothing
        for message, fds, cause in [
                (b"\x60" + request, [null, null], "needs a terminal"), (b"\x60" + request, [], "malformed"),
                (b"\x60" + request + b"x", [null, null], "malformed"), (b"\x60", [null, null], "malformed"),
                (b"\x60\1\1", [null, null], "malformed"), (b"\x60\2" + request[1:], [], "another version"),
                (b"\x62" + request, [], "no such request"), (b"\xff", [], "no such request"),
                (b"\x60" + bytes(40000), [], "may have 32768 bytes"),
                (b"\x60" + request, [null] * 40, "malformed")]:
            client = connect()
            socket.send_fds(client, [message], fds)
            assert cause.encode() in client.recv(4096) and client.recv(1) == b""
    tty.send(b"x\r").expect("got-x").send(b"0\r").end()
