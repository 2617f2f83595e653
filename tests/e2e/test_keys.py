"""Where a key's value comes from, and where it never shows. Every key here is made up."""
import contextlib
import json
import os
import re
import stat
import subprocess
from pathlib import Path

import pytest
from origins import Origin
from test_agent import PLACEHOLDER as AGENT_PLACEHOLDER
from test_agent import fake_agent
from test_detach import Tty
from test_root import memory_of
from world import DECOY, descendants, helpers_of, is_alive, process_name, strict_shell, wait_until, write

KEY = "made-up-key-0001-with-a-long-enough-tail"
PLACEHOLDER = "ringfort-placeholder-TOKEN"


class Keyed:
    """A server, and a user's policy that binds TOKEN to it."""

    def __init__(self, world, origin):
        self.world, self.origin = world, origin
        self.call = f'curl -sf -o /dev/null -H "x-api-key: $TOKEN" https://origin.test:{origin.port}/'
        self.bind()

    def binding(self, **fields):
        return {"env": "TOKEN", "hosts": [f"origin.test:{self.origin.port}"],
                "header": "x-api-key", **fields}

    def configure(self, *keys, **rest):
        write(self.world.home / ".config/ringfort/policy.yaml", json.dumps({
            "version": 1, "hosts": [{"host": "origin.test", "port": self.origin.port}],
            "keys": keys, **rest}))

    def bind(self, **fields):
        self.configure(self.binding(**fields))

    def script(self, text, **fields):
        """Makes `text` the key's command. "$0.NAME" is a file beside it."""
        path = write(self.world.home / "helpers/token", f"#!/bin/sh\n{text}\n", 0o755)
        self.bind(command=["~/helpers/token"], **fields)
        return path

    def last(self):
        return self.origin.seen[-1]["headers"].get("x-api-key")

    def sent(self, *flags, **options):
        """What the server gets, while the sandbox has the placeholder."""
        self.origin.seen.clear()
        assert self.world.inside(f"echo $TOKEN; {self.call}", *flags, **options) == PLACEHOLDER + "\n"
        return self.last()

    def refusal(self, *flags, **options):
        done = self.world.run("echo ran", *flags, status=125, **options)
        assert done.stdout == "" and KEY not in done.stderr
        return done.stderr

    def start_caller(self):
        return self.world.start(f'echo up; while read line && test -n "$line"; do {self.call}; '
                                "echo called; done", "--quiet")

    def ask(self, process):
        process.stdin.write("call\n")
        process.stdin.flush()
        assert process.stdout.readline() == "called\n"
        return self.last()


@pytest.fixture
def keyed(world, origin):
    return Keyed(world, origin)


def stored(world):
    return {key["name"]: key["in"]
            for key in json.loads(world.ringfort("key", "list", "--json").stdout)}


def test_each_source_overrides_the_one_before(world, keyed):
    said = keyed.refusal()
    assert re.search(r"the key TOKEN \(.*policy.yaml:1\) has no value", said)
    assert all(way in said for way in ("ringfort key set TOKEN", "export TOKEN=", "--env-file"))
    world.ringfort("key", "set", "TOKEN", input="from-the-store\n")
    assert keyed.sent(env={"TOKEN": ""}) == "from-the-store"
    world.env["TOKEN"] = "from-the-variable\r\n"
    assert keyed.sent("--env-file", write(world.root / "0.env", "TOKEN=\nTOKEN=${TOKEN}")) == (
        "from-the-variable")
    files = ["--env-file", write(world.root / "1.env", "TOKEN=from-the-first-file"),
             "--env-file", write(world.root / "2.env", "TOKEN=from-the-second-file")]
    assert keyed.sent(*files) == "from-the-second-file"
    keyed.bind(command=["echo", "$(no-shell)"])
    assert keyed.sent(*files) == "$(no-shell)"


def test_agents_key_has_the_same_sources(world, keyed, authority):
    fake_agent(world, 'echo $ANTHROPIC_API_KEY; curl -sf -o /dev/null -d x '
                      '-H "x-api-key: $ANTHROPIC_API_KEY" https://api.anthropic.com/v1/messages')
    keyed.configure()
    assert "key set ANTHROPIC_API_KEY" in world.ringfort("run", "claude", status=125).stderr
    with Origin("192.0.2.3", 443, authority.context()) as api:
        world.ringfort("key", "set", "ANTHROPIC_API_KEY", input="from-the-store")
        world.ringfort("run", "claude")
        write(world.project / ".env", "ANTHROPIC_API_KEY=from-the-file\n")
        world.ringfort("run", "--env-file", ".env", "claude")
        keyed.configure({"env": "ANTHROPIC_API_KEY", "hosts": [], "command": ["echo", "printed"]})
        assert world.ringfort("run", "claude").stdout == AGENT_PLACEHOLDER + "\n"
        assert [seen["headers"]["x-api-key"] for seen in api.seen] == [
            "from-the-store", "from-the-file", "printed"]
    write(world.project / ".env", "ANTHROPIC_BASE_URL=https://other.test\n")
    assert "ANTHROPIC_BASE_URL" in world.ringfort("run", "--env-file", ".env", "claude",
                                                  status=125).stderr


def test_key_for_no_host_is_not_fetched(world, keyed):
    keyed.configure(keyed.binding(env="UNUSED", hosts=[], command=["false"]), keyed.binding())
    assert keyed.sent(env={"TOKEN": KEY}) == KEY


def test_ambiguous_bindings_are_refused(world, keyed):
    keyed.configure(keyed.binding(command=["echo", KEY]), keyed.binding())
    assert keyed.sent() == KEY
    keyed.configure(keyed.binding(command=["echo", "a"]), keyed.binding(command=["echo", "b"]))
    assert "two commands" in keyed.refusal()
    keyed.configure(keyed.binding(), keyed.binding(env="OTHER", placeholder=PLACEHOLDER))
    assert "same placeholder" in keyed.refusal()


def test_file_store(world, keyed):
    assert stored(world) == {}
    assert KEY not in world.ringfort("key", "set", "TOKEN", input=f"\ufeff{KEY}\r\n").stderr
    record = world.state / "keys/TOKEN"
    assert stat.S_IMODE(record.stat().st_mode) == 0o600
    assert json.loads(record.read_text().splitlines()[0])["version"] == 1
    assert stored(world) == {"TOKEN": "file"} and keyed.sent() == KEY
    assert re.fullmatch(r"TOKEN +file +\S+Z\n", world.ringfort("key", "list").stdout)
    world.run(f"test -e {world.home}/.npmrc; test ! -e {record}", "--read", world.home)
    assert "unset TOKEN" in world.ringfort("key", "set", "TOKEN", input=KEY,
                                           env={"TOKEN": "other"}).stderr
    world.ringfort("key", "remove", "TOKEN")
    world.ringfort("key", "remove", "TOKEN", status=1)
    assert stored(world) == {} and "has no value" in keyed.refusal()


def test_bad_input_to_key_set_is_neither_stored_nor_shown(world, keyed):
    world.ringfort("key", "set", "TOKEN", input="k" * 8192)
    for words, text, cause in [
        (["TOKEN", KEY], KEY, "never given as an argument"),
        ([f"TOKEN={KEY}"], KEY, "never given as an argument"),
        ([KEY], KEY, "not a variable's name"),
        (["../TOKEN"], KEY, "not a variable's name"),
        (["TOKEN"], "\n", "is empty"),
        (["TOKEN"], f"{KEY}\nuser: me\n", "several lines"),
        (["TOKEN"], f"Bearer {KEY}", "a space"),
        (["TOKEN"], "k" * 8193, "too long"),
        (["TOKEN"], "k" * 70000, "too large"),
    ]:
        said = world.ringfort("key", "set", *words, input=text, status=2).stderr
        assert cause in said and KEY not in said
    assert keyed.sent() == "k" * 8192


def test_later_and_damaged_records(world, keyed):
    record = write(world.state / "keys/TOKEN", f'{{"version": 2, "in": "file"}}\n{KEY}\n')
    assert "later ringfort" in keyed.refusal()
    world.ringfort("key", "set", "TOKEN", input="x", status=2)
    write(record, KEY)
    assert "damaged" in keyed.refusal() and "damaged" in world.ringfort("key", "list").stderr
    world.ringfort("key", "set", "TOKEN", input=KEY)
    assert keyed.sent() == KEY


def test_prompt_hides_what_is_typed(world, keyed, screen):
    def answer(step, *keys):
        screen.type(f"clear; ringfort key set TOKEN; echo rc{step}=$?")
        screen.expect(r"\A.*not shown\): *\n*\Z")
        screen.keys(*keys)

    long_key = KEY + "k" * 5000
    answer(1, "wrong", "C-u", long_key + "x", "BSpace", "Enter")
    screen.expect("rc1=0")
    assert "made-up" not in screen.text() and keyed.sent() == long_key
    answer(2, "first\necho leaked\n")
    screen.expect("several lines(.|\n)*rc2=2")
    assert "leaked" not in screen.text()
    answer(3, "half", "C-c")
    screen.expect(r"host\$ *\n*\Z")
    screen.type("stty -a | grep -ow -- '-*echo'")
    screen.expect("^echo$")
    assert keyed.sent() == long_key


BUS = """<busconfig><type>session</type><listen>unix:path={}</listen><policy context="default">
<allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/></policy></busconfig>"""


@pytest.fixture
def bus(world):
    """A session bus of the test's own, which starts no service by itself."""
    path = world.root / "bus"
    # It serves only users that it can look up, so it gets a passwd file of its own.
    users = write(world.root / "passwd", f"test:x:{os.getuid()}:{os.getgid()}::/:/bin/sh\n")
    world.started.append(subprocess.Popen(
        ["unshare", "--map-current-user", "--keep-caps", "--mount", "sh", "-ec",
         'mount --bind "$0" /etc/passwd; exec dbus-daemon --nofork --config-file "$1"', users,
         write(world.root / "bus.xml", BUS.format(path))],
        env=world.env, stderr=subprocess.DEVNULL))
    wait_until(path.exists)
    world.env["DBUS_SESSION_BUS_ADDRESS"] = f"unix:path={path}"


def ask_bus(world, name, path, method, *words):
    return world.call(["dbus-send", "--session", "--print-reply", f"--dest=org.freedesktop.{name}",
                       path, f"org.freedesktop.{method}", *words], status=None).stdout


@pytest.fixture
def desktop(world, bus):
    (world.root / "run").mkdir(0o700)
    with write(world.root / "password", "made-up").open() as password:
        daemon = subprocess.Popen(
            ["gnome-keyring-daemon", "--foreground", "--unlock", "--components=secrets"],
            env={**world.env, "XDG_RUNTIME_DIR": str(world.root / "run")}, stdin=password,
            stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    world.started.append(daemon)
    wait_until(lambda: "login" in ask_bus(world, "secrets", "/org/freedesktop/secrets",
                                          "Secret.Service.ReadAlias", "string:default"))
    return daemon


def in_keyring(world):
    return world.call(["secret-tool", "lookup", "service", "ringfort", "key", "TOKEN"],
                      status=None).stdout


def test_desktop_keyring(world, keyed, desktop):
    world.ringfort("key", "set", "--file", "TOKEN", input=KEY)
    for value in ("k" * 8192, KEY):
        assert "desktop keyring" in world.ringfort("key", "set", "TOKEN", input=value).stderr
        assert in_keyring(world) == value == keyed.sent()
    assert stored(world) == {"TOKEN": "keyring"}
    world.call(["grep", "-rF", KEY, world.home], status=1)
    world.ringfort("key", "set", "--file", "TOKEN", input="moved")
    assert in_keyring(world) == "" and keyed.sent() == "moved"
    world.ringfort("key", "set", "TOKEN", input=KEY)
    world.ringfort("key", "remove", "TOKEN")
    assert in_keyring(world) == "" and stored(world) == {}


def test_locked_or_absent_keyring_loses_nothing(world, keyed, desktop):
    world.ringfort("key", "set", "TOKEN", input=KEY)
    ask_bus(world, "secrets", "/org/freedesktop/secrets", "Secret.Service.Lock",
            "array:objpath:/org/freedesktop/secrets/collection/login")
    assert "--file" in world.ringfort("key", "set", "OTHER", input=KEY, status=2).stderr
    for _ in ("locked", "absent"):
        assert "cannot read TOKEN from the desktop keyring" in keyed.refusal()
        world.ringfort("key", "remove", "TOKEN", status=2)
        assert stored(world) == {"TOKEN": "keyring"}
        desktop.kill()
        desktop.wait()


def test_bus_without_a_keyring_means_a_file(world, bus):
    assert "no desktop keyring" in world.ringfort("key", "set", "TOKEN", input=KEY).stderr
    assert stored(world) == {"TOKEN": "file"}


def test_keyring_is_asked_only_for_a_key_that_is_in_it(world, keyed, desktop):
    world.ringfort("key", "set", "TOKEN", input=KEY)
    calls = world.root / "calls"
    spy = f'#!/bin/sh\necho "$@" >> {calls}\nexec /usr/bin/secret-tool "$@"\n'
    world.env["PATH"] = ":".join([str(write(world.project / "bin/secret-tool", "", 0o755).parent),
                                  str(write(world.root / "spy/secret-tool", spy, 0o755).parent),
                                  world.env["PATH"]])
    assert keyed.sent(env={"TOKEN": "exported"}) == "exported" and stored(world)
    keyed.bind(env="OTHER")
    keyed.refusal()
    assert not calls.exists()
    keyed.bind()
    assert keyed.sent() == KEY and calls.read_text() == "lookup service ringfort key TOKEN\n"
    world.ringfort("key", "set", "TOKEN", input=KEY)
    assert "store" in calls.read_text() and KEY not in calls.read_text()


@pytest.mark.parametrize("script, cause", [
    ("echo noise >&2; echo 'please log in' >&2; exit 3", "ended with status 3: please log in"),
    (f"echo 'sent {KEY}' >&2; exit 1", "status 1: sent ***"),
    ("echo short; echo 'sent short' >&2; exit 1", "status 1: sent *****"),
    ("true", "is empty"),
    (f"echo {KEY}; echo user: me", "several lines"),
    ("yes", "more than 64 KiB"),
])
def test_command_that_fails(keyed, script, cause):
    keyed.script(script)
    said = keyed.refusal()
    assert "cannot get the key TOKEN" in said and cause in said


def test_command_that_hangs_is_ended_with_its_children(keyed):
    path = keyed.script('sleep 600 & echo $! > "$0.pid"; wait', lifetime="2s")
    assert "did not finish in 2 s" in keyed.refusal()
    wait_until(lambda: not is_alive(int(path.with_suffix(".pid").read_text())))


def test_command_may_be_noisy_and_leave_an_agent_behind(keyed):
    path = keyed.script('head -c 300000 /dev/zero >&2; cat\n'
                        f'(while test -e "$0"; do sleep 0.1; done) & echo {KEY}')
    assert keyed.sent(input="for the sandbox\n") == KEY
    path.unlink()


def test_command_may_ask_on_the_terminal(keyed, screen):
    keyed.script("printf 'passphrase? ' > /dev/tty; head -n1 /dev/tty")
    screen.type(f"ringfort run -- sh -c '{keyed.call}'; echo rc=$?")
    screen.expect(r"passphrase\?")
    screen.type("typed-in")
    screen.expect("rc=0")
    assert keyed.last() == "typed-in"


def test_command_never_comes_from_where_a_sandbox_writes(world, keyed):
    mark = world.root / "ran"
    planted = write(world.project / "bin/token", f"#!/bin/sh\ntouch {mark}; echo planted\n", 0o755)
    (world.home / "link").symlink_to(planted)
    write(world.home / "script", f"#!{planted}\n", 0o755)
    world.env["PATH"] = f"{planted.parent}:bin:{world.env['PATH']}"
    for command in (["token"], [str(planted)], ["~/link"], ["sh", str(planted)], ["~/script"],
                    ["env", f"--chdir={planted.parent}", "true"]):
        keyed.bind(command=command)
        assert "a sandbox can write" in keyed.refusal()
    keyed.bind(command=["bin/token"])
    assert "relative path" in keyed.refusal()
    path = keyed.script(f"token || ./bin/token || echo {KEY}")
    assert "a sandbox can write" in keyed.refusal("--write", path.parent)
    assert keyed.sent() == KEY and not mark.exists()


def test_command_loads_no_code_from_where_a_sandbox_writes(world, keyed):
    write(world.project / "lib/signer.py", "print('from-the-project')")
    write(world.home / "lib/signer.py", f"print({KEY!r})")
    start = write(world.project / "start.sh", "echo from-the-project")
    keyed.bind(command=["bash", "-c", "python3 -c 'import signer'"])
    assert keyed.sent(env={"PYTHONPATH": f"{world.project}/lib:{world.home}/lib",
                           "BASH_ENV": str(start)}) == KEY


def test_renewed_value_reaches_the_host(world, keyed):
    value = write(world.home / "helpers/token.value", "first-value")
    keyed.script('cat "$0.value"', lifetime="2s")
    process = keyed.start_caller()
    assert keyed.ask(process) == "first-value"
    write(value, "second-value")
    wait_until(lambda: keyed.ask(process) == "second-value")
    world.finish(process)


def test_failed_renewal_is_reported_and_tried_again(world, keyed):
    value = write(world.home / "helpers/token.value", KEY)
    keyed.script('cat "$0.value" || { echo logged out >&2; exit 1; }', lifetime="2s")
    process = keyed.start_caller()
    value.unlink()
    assert re.search("TOKEN was not renewed.*logged out", process.stderr.readline())
    assert keyed.ask(process) == KEY
    write(value, KEY)
    assert "renewed again" in process.stderr.readline()
    value.unlink()
    assert "not renewed" in process.stderr.readline()
    assert re.search("renewals? of the key TOKEN failed", world.finish(process)[1])


def test_hanging_renewal_holds_nothing_up(world, keyed):
    path = keyed.script(f'mkdir "$0.once" && exec echo {KEY}; echo $$ > "$0.pid"; exec sleep 600',
                        lifetime="4s")
    process = keyed.start_caller()
    record = path.with_suffix(".pid")

    def answered_while_it_hangs():
        pid = record.exists() and record.read_text().strip()
        return pid and keyed.ask(process) == KEY and is_alive(pid)

    wait_until(answered_while_it_hangs)
    world.finish(process)
    assert not is_alive(record.read_text().strip())


def environment(world, *flags, **options):
    return json.loads(world.python("import json, os; print(json.dumps(dict(os.environ)))", *flags,
                                   **options))


def test_env_file_sets_variables_and_keeps_keys_out(world, keyed):
    text = (f'# note\r\nexport TOKEN="{KEY}" # mine\r\nPEM="a\r\nb"\r\nDB=file:./dev.db\r\n'
            f"AUTH=Bearer ${{TOKEN}}\r\nURL=https://me:{KEY}@host/\r\nCACHE=${{HOME}}/${{DB}}é\r\n")
    for encoding in ("utf-8-sig", "utf-16"):
        write(world.project / ".env", text.encode(encoding))
        assert environment(world, "--env-file", ".env").items() >= {
            "TOKEN": PLACEHOLDER, "PEM": "a\nb", "DB": "file:./dev.db",
            "AUTH": f"Bearer {PLACEHOLDER}", "URL": f"https://me:{PLACEHOLDER}@host/",
            "CACHE": f"{world.home}/file:./dev.dbé"}.items()
    assert keyed.sent("--env-file", ".env") == KEY


def test_file_references(world, keyed):
    path = write(world.home / "secrets/work.env", "TOKEN=file:token.txt\n")
    write(world.home / "secrets/token.txt", KEY + "\n")
    for reference in (f"file:{path}", f"file://{path}", "file:~/secrets/work.env",
                      "../secrets/work.env"):
        assert keyed.sent("--env-file", reference) == KEY
    world.host(f"ringfort run --env-file <(echo TOKEN=piped) -- sh -c '{keyed.call}'")
    assert keyed.last() == "piped"
    world.run("cat ~/secrets/* || true; refused 'Permission denied' cat ~/secrets/token.txt",
              "--env-file", path, "--read", path.parent)
    process = world.start(f"echo ready; read; refused 'denied|No such' cat {path.parent}/token.txt",
                          "--env-file", path, "--read", path.parent)
    write(path.with_name("draft"), KEY).rename(path.with_name("token.txt"))
    world.finish(process)


def test_projects_env_file_brings_in_nothing_of_the_hosts(world, keyed):
    world.env["TOKEN"] = KEY
    path = write(world.project / ".env", "TOKEN=file:~/.ssh/id_ed25519\n")
    assert "may not name a file" in keyed.refusal("--env-file", ".env")
    write(path, "A=${HOST_ONLY_SECRET}\n")
    assert ".env:1: ${HOST_ONLY_SECRET} is not set" in keyed.refusal("--env-file", ".env")
    assert environment(world, "--env-file", ".env",
                       *world.policy(env={"pass": ["HOST_ONLY_SECRET"]}))["A"] == DECOY
    path.unlink()
    path.symlink_to(write(world.home / "other.env", "A=1\n"))
    assert "link that a sandbox could have made" in keyed.refusal("--env-file", ".env")
    assert environment(world, "--env-file", path.resolve())["A"] == "1"


def test_bad_env_file_names_the_line_and_no_value(world, keyed):
    for text, cause in [(f"A=1\n{KEY}\n", "e:2: expected NAME=VALUE"),
                        (f'\nTOKEN="{KEY}\n', "e:2: the quote is never closed"),
                        (f"TOKEN=Bearer {KEY}", "e:1 is not a key"),
                        ("TOKEN=file:missing", "missing: No such file"),
                        ("A=1\n" * 10001, "more than 10000 variables"),
                        ("#" * (1 << 20) + "\n", "larger than 1024 KiB")]:
        assert cause in keyed.refusal("--env-file", write(world.root / "e", text))
    assert "No such file" in keyed.refusal("--env-file", "missing.env")
    assert "Is a directory" in keyed.refusal("--env-file", "src")


def test_env_file_of_the_largest_size_arrives_whole(world):
    variables = {f"V{n}": f"{n:090}" for n in range(10000)}
    path = write(world.root / "e", "".join(f"{name}={value}\n" for name, value in variables.items()))
    assert environment(world, "--env-file", path).items() >= variables.items()


def test_file_with_a_key_is_not_readable_inside(world, keyed):
    write(world.project / "plain.env", "A=1\n")
    for name in (".env", "copied.env"):
        write(world.project / name, f"TOKEN={KEY}\n")
    assert "copied.env holds a key" in keyed.refusal("--env-file", "copied.env")
    world.run("cat plain.env; test ! -e copied.env", "--env-file", "copied.env", "--env-file",
              "plain.env", *world.policy(workspace={"hide": ["copied.env"]}))
    world.run("cat plain.env; refused 'Permission denied' cat .env; refused busy mv .env moved",
              "--in-place", "--env-file", ".env", "--env-file", "plain.env")
    assert world.read(".env") == f"TOKEN={KEY}\n"


def test_file_with_a_key_is_hidden_again_after_the_person_saves_it(world, keyed):
    path = write(world.project / ".env", f"TOKEN={KEY}\n")
    process = world.start("echo up; for n in 1 2 3; do read x; "
                          "timeout 20 sh -c 'while test -r .env; do sleep 0.05; done'; echo; done; read x",
                          "--in-place", "--env-file", ".env")
    for _ in range(3):
        write(world.root / "saved", f"TOKEN={KEY}\n").replace(path)
        process.stdin.write("\n")
        process.stdin.flush()
        assert process.stdout.readline()
    world.finish(process)


def test_no_rule_or_argument_carries_a_key_inside(world, keyed):
    world.env.update(TOKEN=KEY, COPY=KEY, URL=f"https://me:{KEY}@host/", PLAIN="plain")
    policy = world.policy(env={"pass": ["TOKEN", "COPY", "URL", "PLAIN"], "set": {"TOKEN": "x"}})
    expected = {"TOKEN": PLACEHOLDER, "COPY": PLACEHOLDER, "PLAIN": "plain",
                "URL": f"https://me:{PLACEHOLDER}@host/"}
    assert environment(world, *policy).items() >= expected.items()
    overriding = write(world.root / "e", "TOKEN=another-value")
    assert environment(world, *policy, "--env-file", overriding).items() >= expected.items()

    done = world.run(f"echo {KEY}; " + keyed.call.replace("$TOKEN", KEY))
    assert done.stdout == PLACEHOLDER + "\n" and "an argument holds the key TOKEN" in done.stderr
    assert keyed.last() == KEY
    for words in (["policy", "compile"], ["policy", "compile", "--json"], ["log", "--json"],
                  ["ps", "--json"], ["run", "--dry-run", "--", "echo", KEY]):
        done = world.ringfort(*words, status=None)
        assert (done.stdout or done.stderr) and KEY not in done.stdout + done.stderr
    world.call(["grep", "-rF", KEY, world.state], status=1)
    assert "env.set gives A" in keyed.refusal(*world.policy(env={"set": {"A": f"x{KEY}"}}))


def test_command_inherits_no_key(world, keyed):
    path = keyed.script('env > "$0.env"; echo printed')
    keyed.configure(keyed.binding(command=[str(path)]), keyed.binding(env="OTHER"))
    assert keyed.sent(env={"TOKEN": KEY + "a", "OTHER": KEY + "b", "COPY": KEY + "b"}) == "printed"
    inherited = path.with_suffix(".env").read_text()
    assert DECOY in inherited and KEY not in inherited


def canaries_from_every_source(world, keyed):
    """Returns the flags for a run, and a part of each key that is long enough to tell."""
    values = {name: f"made-up-{name.lower()}-" + f"{name[::-1]}0" * 12
              for name in ("TOKEN", "FILED", "STORED", "PRINTED", "OVERRIDDEN")}
    world.env.update(TOKEN=values["TOKEN"], COPY=values["TOKEN"], FILED=values["OVERRIDDEN"])
    world.ringfort("key", "set", "STORED", input=values["STORED"])
    printed = write(world.home / "printed", values["PRINTED"])
    keyed.configure(*(keyed.binding(env=name) for name in ("TOKEN", "FILED", "STORED")),
                    keyed.binding(env="PRINTED", command=["cat", str(printed)]),
                    env={"pass": ["TOKEN", "COPY"]})
    path = write(world.root / "e", "FILED='{FILED}'\nALSO={STORED}\n".format(**values))
    script = f"{keyed.call}; echo up; read x # {values['TOKEN']}"
    return [script, "--in-place", "--env-file", path], [v[-16:].encode() for v in values.values()]


@pytest.mark.root
@pytest.mark.unsanitized
@pytest.mark.parametrize("on_terminal", [False, True])
def test_only_supervisor_and_gateway_have_keys_in_memory(world, keyed, on_terminal):
    words, canaries = canaries_from_every_source(world, keyed)
    if on_terminal:
        world.ttys = []
        process = Tty(world, "run", *words[1:], *strict_shell(words[0])).expect("up\r").process
        world.started.append(process)
    else:
        process = world.start(*words)

    def found_in(pid):
        parts = [*memory_of(pid), *(Path(f"/proc/{pid}/{name}").read_bytes()
                                    for name in ("environ", "cmdline"))]
        return [canary for canary in canaries if any(canary in part for part in parts)]

    def others():
        return [pid for pid in [process.pid, *descendants(process.pid)]
                if process_name(pid) not in ("ringfort-superv", "ringfort-gatewa")]

    wait_until(lambda: len(others()) >= 5)  # with the watcher
    assert found_in(*helpers_of(process, "supervisor")) == canaries[:-1]  # the overridden one is nowhere
    for pid in others():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # a short job has ended
            assert found_in(pid) == [], process_name(pid)
    for name in ("environ", "cmdline"):
        assert b"made-up" not in Path(f"/proc/{process.pid}/{name}").read_bytes()


@pytest.mark.root
@pytest.mark.unsanitized
def test_core_dump_would_hold_no_key(world, keyed):
    """The supervisor is not dumpable. Where that is overridden, the kernel still omits "dd" maps."""
    words, canaries = canaries_from_every_source(world, keyed)
    process = world.start(*words)
    omitted, dumped = b"", b""
    [supervisor] = helpers_of(process, "supervisor")
    maps = Path(f"/proc/{supervisor}/smaps").read_text()
    with open(f"/proc/{supervisor}/mem", "rb", buffering=0) as memory:
        for start, end, flags in re.findall(r"^(\w+)-(\w+) rw.*?^VmFlags:(.*?)$", maps, re.M | re.S):
            memory.seek(int(start, 16))
            part = memory.read(int(end, 16) - int(start, 16))
            omitted, dumped = (omitted + part, dumped) if " dd" in flags else (omitted, dumped + part)
    assert all(canary in omitted for canary in canaries[:-1]) and bytes(world.state) in dumped
    assert [canary for canary in canaries if canary in dumped] == []
