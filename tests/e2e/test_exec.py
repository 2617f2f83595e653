"""`ringfort exec`: one more command in a running sandbox."""
import signal
import subprocess
from pathlib import Path

import pytest
from world import DECOY, RINGFORT, TIMEOUT, strict_shell, wait_until, write

WAIT = "echo up; read _"


def inside(world, script, *words, **options):
    return world.ringfort("exec", *words, *strict_shell(script), **options)


def start(world, script):
    process = subprocess.Popen([RINGFORT, "exec", *strict_shell(script)], env=world.env, cwd=world.project,
                               stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                               text=True)
    world.started.append(process)
    assert process.stdout.readline() == "up\n"
    return process


def test_streams_exit_codes_and_variables(world):
    run = world.start(f"echo mine > /tmp/mark; {WAIT}",
                      *world.policy(env={"set": {"TZ": "Asia/Tokyo", "A": "0"}}))
    done = inside(world, "cat - /tmp/mark; echo $A $B $TZ; echo said >&2; echo new > new; exit 7",
                  "default", "--env", "A=1", "--env=B=x=y", input="in\n", status=7, env={"TZ": "UTC"})
    assert (done.stdout, done.stderr) == ("in\nmine\n1 x=y Asia/Tokyo\n", "said\n")
    data = bytes(range(256)) * 12_000
    assert world.ringfort("exec", "--", "cat", input=data, text=False).stdout == data
    assert world.ringfort("exec", "--", "echo", "--help", "--", "--json").stdout == "--help -- --json\n"
    inside(world, "kill -9 $$", status=137)
    assert "command not found" in world.ringfort("exec", "--", "no-such", status=127).stderr
    assert "Permission denied" in world.ringfort("exec", "--", "./a.txt", status=126).stderr
    for words, said in ((["ls"], "comes after `--`"), (["a", "b", "--", "true"], "too many words"),
                        (["--env", "A", "--", "true"], "NAME=VALUE"), (["--odd", "--", "true"], "--odd"),
                        (["other", "--", "true"], "no sandbox named other")):
        assert said in world.ringfort("exec", *words, status=125).stderr
    world.finish(run)
    assert "+new" in world.ringfort("diff").stdout and not (world.project / "new").exists()


def test_walls_and_rules_are_the_runs(world, origin):
    world.start(WAIT, "--allow-host", f"origin.test:{origin.port}")
    out = inside(world, f"""curl -fsS https://origin.test:{origin.port}/allowed > /dev/null
        curl -sS -d x https://origin.test:{origin.port}/refused
        refused 'No such file' cat ~/.aws/credentials; env""").stdout
    assert origin.paths() == ["/allowed"] and "policy_denied" in out and DECOY not in out


def test_no_argument_or_variable_carries_a_key_inside(world):
    key, newer, placeholder = "made-up-key-0001", "made-up-key-0002", "ringfort-placeholder-TOKEN"
    world.env["TOKEN"] = key
    world.start(WAIT, *world.policy(keys=[{"env": "TOKEN", "hosts": ["origin.test"]}]))
    long = "x" * 100_000
    for own, words in (("", [f"a {key}b", "", key + key]), (newer, [newer, long + key])):
        done = world.ringfort("exec", "--", "printf", "%s\\n", *words, env={"TOKEN": own})
        assert done.stdout.splitlines() == [word.replace(key, placeholder).replace(newer, placeholder)
                                            for word in words]
        assert "an argument holds the key TOKEN" in done.stderr
    for setting in ("TOKEN=short", f"AUTH=Bearer {key}"):
        done = inside(world, "echo ran", "--env", setting, status=125)
        assert "has the key TOKEN on the command line" in done.stderr and key not in done.stderr
        assert done.stdout == ""
    done = inside(world, "echo $TOKEN $A", "--env", f"TOKEN={placeholder}", "--env", "A=1",
                  env={"TOKEN": placeholder})
    assert (done.stdout, done.stderr) == (f"{placeholder} 1\n", "")


@pytest.mark.root
def test_process_that_reads_the_output_has_dropped_the_keys(world):
    world.env["TOKEN"] = "made-up-key-0001"
    world.start(WAIT, *world.policy(keys=[{"env": "TOKEN", "hosts": ["origin.test"]}]))
    client = start(world, f"{WAIT} # {world.env['TOKEN']}")
    held = b"".join(Path(f"/proc/{client.pid}/{name}").read_bytes() for name in ("environ", "cmdline"))
    assert b"TERM=" in held and b"exec" in held and b"made-up-key" not in held


@pytest.mark.parametrize("mode", ["copy", "in place", "displaced"])
def test_starts_in_the_current_folders_counterpart(world, mode):
    write(world.project / "build/ignored", "")
    flags = {"copy": [], "in place": ["--in-place"], "displaced": ["--read", world.project]}[mode]
    top = "/sandbox/proj" if mode == "displaced" else world.project
    world.start(f"cd /; {WAIT}", *flags)
    assert world.ringfort("exec", "--", "printenv", "PWD", cwd=world.project / "src").stdout == f"{top}/src\n"
    assert inside(world, "ls", cwd=world.project / "src").stdout == "lines.txt\n"
    if mode == "copy":
        done = inside(world, "echo ran", cwd=world.project / "build", status=125)
        assert done.stdout == "" and "that folder is not in the sandbox" in done.stderr


def test_no_guess_and_no_start(world):
    assert "no sandbox of this project is running" in inside(world, "true", status=125).stderr
    one, two = world.start(WAIT, "--name", "one"), world.start(WAIT, "--name", "two")
    assert "several sandboxes are running: one, two" in inside(world, "true", status=125).stderr
    assert inside(world, "echo $RINGFORT_SANDBOX", "one").stdout == "one\n"
    world.finish(two)
    assert "`ringfort run --name two -- COMMAND`" in inside(world, "true", "two", status=125).stderr
    assert inside(world, "echo $RINGFORT_SANDBOX").stdout == "one\n"
    client = start(world, "echo up; sleep 600")
    world.finish(one)
    assert "the run in one has ended" in world.finish(client, 125)[1]


def test_signals_reach_the_command_and_never_the_run(world):
    run = world.start(WAIT)
    waits = "echo up; while :; do sleep 0.05; done"
    for number in (signal.SIGINT, signal.SIGTERM):
        client = start(world, f"trap 'exit 9' {number.name}; {waits}")
        client.send_signal(number)
        assert client.wait(TIMEOUT) == 9
    start(world, f"exec 2> /dev/null; trap 'touch /tmp/hung-up; exit' HUP; {waits}").kill()
    wait_until(lambda: inside(world, "test -e /tmp/hung-up", status=None).returncode == 0)
    world.finish(run)


def test_split_run_is_entered_on_the_agents_side(world):
    world.start(WAIT, "--split")
    assert inside(world, "echo $RINGFORT_SIDE; $SHELL -c 'echo $RINGFORT_SIDE'").stdout == "agent\ncommands\n"


def test_terminal_when_there_is_one(world, screen):
    run = world.start(WAIT)
    screen.type("ringfort exec -- sh -c 'stty size; tty; exec sleep 600'; echo code=$?")
    screen.expect(r"^50 120\n/dev/pts/0$")
    screen.keys("C-c")
    screen.expect("code=130")
    world.finish(run)


def test_sandbox_that_is_kept_running_as_the_remedy_says(world):
    world.ringfort("run", "--name", "kept", "--detach", "--", "sleep", "infinity")
    try:
        assert inside(world, "cat a.txt", "kept").stdout == "a\n"
    finally:
        world.ringfort("stop", "kept")
