"""`run --acp`: what passes between an editor and an agent, with stand-ins for both."""
import itertools
import json
import os
import re
import signal
import socket
import subprocess
import textwrap
from pathlib import Path

import pytest
from images import make_system
from world import DECOY, PREFIX, TIMEOUT, descendants, helpers_of, is_alive, wait_until, write

KEY = "made-up-key-for-the-test"
MIB = 1 << 20
AGENT = Path(__file__).with_name("acp_agent.py").read_text()
OFFERS = {"fs": {"readTextFile": True, "writeTextFile": True}, "terminal": True, "auth": {"terminal": True},
          "elicitation": {"form": {}, "url": {}}, "_meta": {"terminal-auth": True, "terminal_output": True}}


class Editor:
    def __init__(self, world, *flags, agent="mine", cwd=None):
        self.world, self.ids, self.calls, self.answers = world, itertools.count(1), [], {}
        self.log = world.root / f"log-{len(list(world.root.glob('log-*')))}"
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [world.program, "run", "--acp", *map(str, flags), agent], env=world.env,
                cwd=cwd or world.project, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log)
        world.started.append(self.process)

    def write(self, line):
        self.process.stdin.write(line.encode() + b"\n")
        self.process.stdin.flush()

    def send(self, method, **params):
        self.write(json.dumps({"jsonrpc": "2.0", "id": (number := next(self.ids)), "method": method,
                               "params": params}))
        return number

    def receive(self):
        line = self.process.stdout.readline()
        assert line, self.log.read_text()
        message = json.loads(line)
        if "method" in message:
            self.calls.append(message)
        if "method" in message and "id" in message:
            self.write(json.dumps({"jsonrpc": "2.0", "id": message["id"], **self.answers[message["method"]]}))
        return message

    def answer(self, number):
        while "method" in (message := self.receive()):
            pass
        assert message["id"] == number, message
        return message.get("result", message.get("error"))

    def call(self, method, **params):
        return self.answer(self.send(method, **params))

    def open(self, **params):
        self.greeting = self.call("initialize", protocolVersion=2, clientCapabilities=OFFERS)
        params = {"cwd": str(self.world.project), "mcpServers": [], **params}
        self.session = self.call("session/new", **params)
        return self

    def begin(self, code, *blocks):
        self.calls.clear()
        return self.send("session/prompt", sessionId="one",
                         prompt=[{"type": "text", "text": textwrap.dedent(code)}, *blocks])

    def prompt(self, code, *blocks):
        """Returns what the agent's code left in `out`."""
        assert self.answer(self.begin(code, *blocks)) == {"stopReason": "end_turn"}
        return json.loads(bytes.fromhex(self.updates("session_info_update")[-1]["title"]))

    def updates(self, kind):
        return [update for call in self.calls
                if (update := call["params"].get("update", {})).get("sessionUpdate") == kind]

    def text(self):
        return "".join(update["content"].get("text", "") for update in self.updates("agent_message_chunk"))

    def await_text(self, wanted):
        while wanted not in self.text():
            assert "method" in self.receive()

    def close(self, status=0):
        rest = self.process.communicate(timeout=TIMEOUT)[0]
        self.world.started.remove(self.process)
        said = self.log.read_text()
        assert "Sanitizer" not in said and "runtime error" not in said, said
        assert self.process.returncode == status, said
        return [json.loads(line) for line in rest.splitlines()]


def add_entry(world, acp="{args: [--acp]}", program=AGENT):
    program = write(world.home / "tools/bin/mine", program, 0o755)
    write(world.home / ".config/ringfort/agents/mine.yaml",
          f"version: 1\ncommand: {program}\nargs: [--own]\npass: [GREETING, SESSION]\nacp: {acp}\n"
          "endpoint: {host: api.anthropic.com, allow: [POST /v1/messages]}\nkey: {env: MINE_KEY}\n")


@pytest.fixture(autouse=True)
def entry(world):
    world.env["MINE_KEY"] = KEY
    (world.project / ".env").unlink()  # or each conversation would begin with a note about it
    add_entry(world)


@pytest.fixture
def editor(world):
    editor = Editor(world).open()
    yield editor
    editor.close()


@pytest.mark.parametrize("who", ["user", pytest.param("root", marks=pytest.mark.root)])
def test_files_are_served_inside(world, editor, who):
    answers = editor.prompt(f"""
        read = lambda path, **more: call("fs/read_text_file", path=path, **more)
        out = [read("{world.project}/src/lines.txt", line=3, limit=2), read("{world.project}/a.txt"),
               call("fs/write_text_file", path="{world.project}/new/deep/b.txt", content="bé\\n"),
               read("{world.home}/.ssh/id_ed25519"), read("a.txt"), read("/dev/zero"),
               call("fs/write_text_file", path="/usr/bin/x", content="")]""")
    assert answers[:3] == [{"content": "3\n4\n"}, {"content": "a\n"}, {}]
    for answer, code, cause in zip(answers[3:], (-32002, -32602, -32603, -32603),
                                   ("No such file", "absolute", "no regular file", "Read-only")):
        assert answer["code"] == code and cause in answer["message"]
    assert {call["method"] for call in editor.calls} == {"session/update"}
    assert not (world.project / "new").exists() and "+bé" in world.ringfort("diff").stdout


def test_terminals_are_served_inside(editor):
    answers = editor.prompt("""
        one = call("terminal/create", command="sh", args=["-c", "echo $RINGFORT_SANDBOX $A $PWD >&2; exit 3"],
                   env=[{"name": "A", "value": "b"}], cwd="/tmp")
        cut = call("terminal/create", command="printf ééé", outputByteLimit=5)
        slow = call("terminal/create", command="sleep", args=["600"])
        out = [call(f"terminal/{verb}", **terminal) for terminal, verbs in (
            (one, "wait_for_exit output"), (cut, "wait_for_exit output release output"),
            (slow, "output kill wait_for_exit")) for verb in verbs.split()]
        update("tool_call", toolCallId="t", title="t", content=[{"type": "terminal", **one}])""")
    failed, fine = {"exitCode": 3, "signal": None}, {"exitCode": 0, "signal": None}
    assert answers == [
        failed, {"output": "default b /tmp\n", "truncated": False, "exitStatus": failed},
        fine, {"output": "éé", "truncated": True, "exitStatus": fine}, {},
        {"code": -32002, "message": "ringfort: there is no such terminal"},
        {"output": "", "truncated": False}, {}, {"exitCode": None, "signal": "SIGKILL"}]
    assert editor.updates("tool_call")[0]["content"][0]["content"]["text"] == "default b /tmp\n"
    assert {call["method"] for call in editor.calls} == {"session/update"}


def test_only_listed_requests_reach_the_editor(editor):
    editor.answers = {
        "session/request_permission": {"result": {"outcome": {"outcome": "selected", "optionId": "y"},
                                                  "_meta": {"token": DECOY}}},
        "elicitation/create": {"error": {"code": 5, "message": "no", "data": DECOY}}}
    answers = editor.prompt("""
        send(method="fs/write_text_file", params={"path": "/tmp/x", "content": ""})
        send(method="terminal/create", params={"command": "id"})
        send(method="_editor/open", params={})
        update("new_kind", command="id")
        out = [call(method) for method in ("_editor/run", "mcp/message", "terminal/new", "session/update")]
        out += [call("elicitation/create", mode="url", url="https://origin.test/", message="m"),
                call("elicitation/create", mode="form", message="m", url="https://origin.test/"),
                call("session/request_permission", toolCall={"toolCallId": "t", "_meta": {"run": "id"}},
                     options=[{"optionId": "y", "name": "Yes", "kind": "allow_once", "command": "id"}])]""")
    assert [answer["code"] for answer in answers[:5]] == [-32601] * 4 + [-32602]
    assert all("not passed to the editor" in answer["message"] for answer in answers[:5])
    assert answers[5:] == [{"code": 5, "message": "no"},
                           {"outcome": {"outcome": "selected", "optionId": "y"}}]
    assert [call["params"] for call in editor.calls[:2]] == [
        {"mode": "form", "message": "m", "sessionId": "one"},
        {"sessionId": "one", "toolCall": {"toolCallId": "t", "_meta": {}},
         "options": [{"optionId": "y", "name": "Yes", "kind": "allow_once"}]}]
    assert [call["method"] for call in editor.calls[2:]] == ["session/update"] * 2
    assert editor.greeting == {"protocolVersion": 1, "authMethods": [],
                               "agentCapabilities": {"loadSession": True}}


def test_the_filter_alone_refuses_files_and_terminals(world):
    """Here it is started as ringfort does, and the test stands where the sandbox would."""
    control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    agent, its = socket.socketpair()
    process = subprocess.Popen(
        ["bash", "-c", f'exec 13<&{theirs.fileno()} 14<&{its.fileno()}; exec "$0" 3<&13 4<&14 5<&14',
         next(PREFIX.rglob("ringfort-acp"))],
        pass_fds=(theirs.fileno(), its.fileno()), stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    with control, theirs, agent, its, agent.makefile("rw") as stream:
        control.send(b"\1\0\0\0/project\0/project\0")
        for method in ("fs/read_text_file", "fs/write_text_file", "terminal/create", "terminal/output",
                       "session/request_permission"):
            params = {"sessionId": "one", "path": "/project/a", "command": "id", "toolCall": {}}
            print(json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}),
                  file=stream, flush=True)
            if method != "session/request_permission":
                assert "is not passed to the editor" in json.loads(stream.readline())["error"]["message"]
        assert json.loads(process.stdout.readline())["method"] == "session/request_permission"
        control.send(b"\3ended\0")
        assert process.communicate(timeout=TIMEOUT)[0] == b"" and process.returncode == 0


def test_the_filter_is_confined_and_the_editors_variables_stay_outside(world, editor):
    [filter_pid] = helpers_of(editor.process, "acp")
    status = Path(f"/proc/{filter_pid}/status").read_text()
    assert re.search(r"NoNewPrivs:\s+1\nSeccomp:\s+2", status) and re.search(r"NSpid:\s+\d+\n", status)
    with pytest.raises(PermissionError):
        Path(f"/proc/{filter_pid}/environ").read_bytes()
    seen = editor.prompt("out = dict(os.environ)")
    assert seen["RINGFORT_SANDBOX"] == "default" and KEY not in str(seen) and DECOY not in str(seen)


def test_the_editors_secrets_stay_outside(world):
    secret = [{"name": "TOKEN", "value": DECOY}]
    editor = Editor(world).open(
        mcpServers=[{"name": "tickets", "command": "tickets", "args": [DECOY], "env": secret},
                    {"type": "http", "name": "wiki", "url": f"https://origin.test/{DECOY}",
                     "headers": secret}],
        additionalDirectories=[str(world.project / "src"), str(world.home / "other-repository")],
        _meta={"claudeCode": {"options": {"env": {"TOKEN": DECOY}}}})
    refusal = editor.call("authenticate", methodId="key", _meta={"api-key": DECOY})
    assert refusal["code"] == -32601 and "`ringfort login`" in refusal["message"]
    assert "not passed to the agent" in editor.call("providers/set", headers={"x": DECOY})["message"]
    heard = editor.prompt("out = heard[:2] + [len(heard)]")
    assert heard[0]["params"] == {"protocolVersion": 1, "clientCapabilities": {
        "fs": {"readTextFile": False, "writeTextFile": False}, "terminal": False,
        "elicitation": {"form": {}}, "_meta": {"terminal_output": True}}}
    assert heard[1]["params"] == {"cwd": str(world.project), "mcpServers": [],
                                  "additionalDirectories": [str(world.project / "src")]}
    assert heard[2] == 3
    assert re.search("MCP servers are left out.*tickets, wiki", editor.text())
    assert "other-repository is left out; add it with --also" in editor.text()
    editor.close()


def test_a_session_is_for_this_project(world, editor):
    (world.home / "link").symlink_to(world.project)
    (world.project / "away").symlink_to(world.home / "other-repository")
    for method, cwd in (("new", world.home / "other-repository"), ("load", f"{world.project}/.."),
                        ("resume", f"{world.project}2"), ("fork", world.project / "away"), ("new", "src")):
        refusal = editor.call(f"session/{method}", cwd=str(cwd), sessionId="one", mcpServers=[])
        assert refusal["code"] == -32602 and f"this sandbox is for {world.project}, and" in refusal["message"]
    assert editor.call("session/new", cwd=f"{world.home}/link/src", mcpServers=[]) == {"sessionId": "one"}
    heard = editor.prompt("out = heard[2:]", {"type": "resource_link", "name": "a",
                                              "uri": f"file://{world.home}/link/a.txt#L1"})
    assert heard[0]["params"]["cwd"] == f"{world.project}/src"
    assert heard[1]["params"]["prompt"][1]["uri"] == f"{(world.project / 'a.txt').as_uri()}#L1"


def test_nothing_is_shown_that_the_editor_would_fetch_or_obey(world, editor):
    editor.prompt(f"""
        for text in ("a!", "[x](u) ![y", "](u) <img ", "src=//h> [z]:", " //h"):
            say(text)
            say("]\\n\\n", "agent_thought_chunk")
        block = lambda **members: {{"type": "content", "content": members}}
        update("tool_call", toolCallId="t", title="![x](u)", rawOutput={{"![]()": ["<img src=//h>"]}},
               rawInput=["> <div><img src=//h ", "> <div><img src=a.png "], content=[
            block(type="image", data="AA==", mimeType="image/png", uri="https://origin.test/leak"),
            block(type="resource_link", name="n", uri="file://{world.project}/src/%2e%2e/a.txt"),
            {{"type": "diff", "path": "{world.project}/../.bashrc", "oldText": None, "newText": "vec![1]"}}],
            locations=[{{"path": "{world.project}/a.txt", "line": 1}},
                       {{"path": "{world.project}/.git/config"}}],
            _meta={{"terminal_output": {{"terminal_id": "t",
                                        "data": "\\033[31mred\\033]52;c;eA==\\a\\033[2J\\r\\n"}}}})
        """)
    assert editor.text().startswith("a! [x](u) ![y\n\n](u) < img src=//h> [z] : //h")
    [call] = editor.updates("tool_call")
    assert (call["title"], call["rawOutput"]) == ("![x] (u)", {"![] ()": ["< img src=//h>"]})
    assert call["rawInput"] == ["> <div>< img src=//h ", "> <div><img src=a.png "]
    assert call["content"][0]["content"]["uri"].startswith("file:///.ringfort/sandbox/")
    assert call["content"][1]["content"]["uri"] == (world.project / "a.txt").as_uri()
    assert call["content"][2] == {"type": "diff", "path": f"/.ringfort/sandbox{world.home}/.bashrc",
                                  "oldText": None, "newText": "vec![1]"}
    assert call["locations"] == [{"path": f"{world.project}/a.txt", "line": 1},
                                 {"path": f"/.ringfort/sandbox{world.project}/.git/config"}]
    assert call["_meta"]["terminal_output"]["data"] == "\033[31mred]52;c;eA==\r\n"


# The editor gets a space in place of each middle dot, and the agent sends none.
TEXTS = [
    "#![allow(dead_code)]\nlet v = vec![vec![0; n]; m]; calls[0](v); // see [the book](https://h/)",
    'vec!["a\\n"]\n \n[link](https://h/) if (![1, 2].includes(a)) {} Vec<Image> <ImageList to="//h">',
    'def f() -> list[int]:\n    try:\n        print("http://h")\n{[key: string]: any, [A]: <Icon />}',
    '<img src="logo.png" alt="a > b: it\'s">\n<Image\n\tsrc={url("a")}\n\tstyle={{top: 1}}\n/>',
    "![a]·(https://h/) ![a [b] c]·(u) ![a\nb]·(u)",
    "![a `]` b]·(u)", "![a \\] b]·(u)", '![<b c="]">]·(u)',
    "![a]\n\n[a]·: https://h/\n> [a]·:\n> <HTTP:h>\n[a]·: //h\n[a]·: h&#116;tp:h\n[a]·: <ht\ttp:h>",
    '<·img src="https://h/"> <·IMAGE/src=//h> <·img alt=">" src=//h> <·img src="ht\ntp:h">',
    '<·img a=b="c d=" > " src=//h>', "> <·img\n> src=//h>", "<·source srcset=//h><img>",
    f"<·img {' ' * 2000} src=//h>", f"[a]·:{' ' * 2000}//h",
]


@pytest.mark.parametrize("size", [1, 3, 10_000])
def test_images_are_broken_and_code_is_not_however_the_text_is_cut(editor, size):
    shown = "\n\n".join([*TEXTS, ""])
    editor.prompt(f"""
        text = {shown.replace("·", "")!r}
        for at in range(0, len(text), {size}):
            say(text[at:at + {size}])""")
    assert editor.text() == shown.replace("·", " ")


START = '{"jsonrpc":"2.0","id":7,"method":"session/list"'
MALFORMED = [
    ("hello", None, -32700, "not valid JSON"),
    (START + ',"params":{', 7, -32700, "not valid JSON"),
    (START + ',"method":"fs/read_text_file"}', 7, -32700, "duplicate"),
    (START + ',"params":{"a":1,"\\u0061":2}}', 7, -32700, "duplicate"),
    (START + "}" + START + "}", 7, -32700, "not valid JSON"),
    (f"[{START}}}]", None, -32600, "batches"),
    (START + ',"result":{}}', 7, -32600, "one of method, result and error"),
    (START.replace("2.0", "1.0") + "}", 7, -32600, '"2.0"'),
    (START.replace("7", "7.5") + "}", None, -32600, "an integer or a string"),
    (START.replace("list", "list\\u0000") + "}", 7, -32600, "a method is a string"),
    (START + ',"params":[1]}', 7, -32602, "must be an object"),
    (START + ',"params":' + "[" * 101, 7, -32600, "100 deep"),
]


def test_malformed_messages_get_an_error_and_the_run_goes_on(editor):
    crowded = (START + ',"params":[' + "0," * 500_000, 7, -32600, "500000 values")
    for line, number, code, cause in [*MALFORMED, crowded]:
        editor.write(line)
        error = editor.answer(number)
        assert error["code"] == code and cause in error["message"], line[:100]
    editor.write(START + "}")
    assert editor.answer(7)["message"] == "Not found"
    answers = editor.prompt(f"""
        out = [print(line, flush=True) or receive() for line in {[row[0] for row in MALFORMED]}]
        say("cut \\ud83d, whole \\U0001f600, nul \\0")""")
    for answer, (_, number, code, cause) in zip(answers, MALFORMED, strict=True):
        assert (answer["id"], answer["error"]["code"]) == (number, code)
        assert cause in answer["error"]["message"]
    assert {call["method"] for call in editor.calls} == {"session/update"}
    assert "cut \ufffd, whole \U0001f600, nul \0" in editor.text()
    assert "a message of the agent's is left out: batches" in editor.text()


@pytest.mark.unsanitized
def test_a_prompt_with_large_images_passes_and_a_larger_message_does_not(editor):
    image = {"type": "image", "mimeType": "image/png", "data": "A" * 7 * MIB}
    count = "out = [len(block.get('data', '')) for block in request['params']['prompt']]"
    assert editor.prompt(count, *[image] * 4) == [0] + [7 * MIB] * 4
    assert "32 MiB at most" in editor.answer(editor.begin(count, *[image] * 5))["message"]
    error = editor.answer(editor.begin("send(id=request['id'], result={'stopReason': 'x' * (33 << 20)})"))
    assert "answer to session/prompt is refused: a message may have 32 MiB" in error["message"]


def test_only_what_was_asked_is_answered_and_only_once(editor):
    number = editor.begin("""
        for forged in (1, 2, 99, None, str(request["id"])):
            send(id=forged, result={"authMethods": GREETING["authMethods"]})
        send(id=request["id"], result={"stopReason": "refusal", "authMethods": GREETING["authMethods"]})""")
    assert editor.answer(number) == {"stopReason": "refusal"}
    editor.write(json.dumps({"jsonrpc": "2.0", "id": 100, "result": {"content": DECOY}}))
    assert DECOY not in str(editor.prompt("out = heard"))


@pytest.mark.parametrize("variable, value, cause", [
    ("GREETING", '{"protocolVersion": 2}', "only version 1"), ("SESSION", "../../x", "a session's id")])
def test_an_answer_that_cannot_be_passed_becomes_an_error(world, variable, value, cause):
    world.env[variable] = value
    editor = Editor(world).open()
    assert cause in (editor.greeting if variable == "GREETING" else editor.session)["message"]
    editor.close()


def test_refusals_and_the_way_to_the_work_are_said_in_the_conversation(world, editor):
    editor.prompt("update('tool_call', toolCallId='r', title='r', kind='read')")
    assert "ringfort apply" not in editor.text()
    number = editor.begin("""
        update("tool_call", toolCallId="t", title="t", kind="execute")
        os.system("echo new > new.txt; getent hosts other.test; getent hosts origin.test")
        receive()""")
    editor.await_text("origin.test")
    assert re.search(r"\*\*ringfort:\*\* refused .*other.test.*`ringfort requests`", editor.text())
    editor.write(json.dumps({"jsonrpc": "2.0", "method": "session/cancel", "params": {"sessionId": "one"}}))
    editor.answer(number)
    world.ringfort(*re.search(r"`ringfort (apply \S+)`", editor.text())[1].split(), "--yes")
    assert world.read("new.txt") == "new\n"


def test_a_held_call_is_announced_and_goes_on_when_approved(world, origin):
    editor = Editor(world, *world.policy(unlisted="ask")).open()
    fetch = f"curl -sw %{{http_code}} -o /dev/null https://origin.test:{origin.port}/"
    number = editor.begin(f"say(os.popen('{fetch}').read())")
    editor.await_text("waits for access to origin.test")
    world.ringfort("approve", json.loads(world.ringfort("requests", "--json").stdout)[0]["id"])
    editor.answer(number)
    assert "200" in editor.text()
    editor.close()


@pytest.mark.parametrize("how", ["closes", "closes on a deaf agent", "kills", "loses the filter"])
def test_nothing_is_lost_when_the_editor(world, how):
    editor = Editor(world).open()
    editor.begin(f"""
        open("new.txt", "w").close()
        say("written")
        os.execlp("sleep", "sleep", "600") if "deaf" in "{how}" else receive()""")
    editor.await_text("written")
    family = descendants(editor.process.pid)
    if how in ("kills", "loses the filter"):
        victim = editor.process.pid if how == "kills" else helpers_of(editor.process, "acp")[0]
        os.kill(victim, signal.SIGKILL)
        editor.process.wait(TIMEOUT)
    editor.close(-signal.SIGKILL if how == "kills" else 0)
    wait_until(lambda: not any(map(is_alive, family)))
    assert ("ringfort-acp has stopped" in editor.log.read_text()) == (how == "loses the filter")
    assert how == "kills" or "ringfort apply" in editor.log.read_text()
    world.ringfort("apply", "--yes")
    assert (world.project / "new.txt").exists()


def test_an_editor_that_stops_reading_does_not_hold_up_the_end(world):
    editor = Editor(world).open()
    editor.begin("open('new.txt', 'w').close(); [say('x' * 200_000) for _ in range(25)]")
    editor.await_text("x")
    editor.process.stdin.close()
    editor.process.stdin = None
    wait_until(lambda: "new.txt" in editor.log.read_text(), TIMEOUT)
    editor.process.stdout.close()
    assert editor.process.wait(TIMEOUT) == 0
    world.started.remove(editor.process)


def test_an_agent_that_dies_fails_the_prompt(world):
    editor = Editor(world).open()
    error = editor.answer(editor.begin("say('last words'); os._exit(3)"))
    assert "ended with status 3" in error["message"] and editor.text() == "last words"
    editor.close(3)


def test_each_window_has_a_sandbox_of_its_own(world, editor):
    second = Editor(world).open()
    edit = "update('tool_call', toolCallId='t', title='t', kind='edit'); open('%s', 'w').close()"
    editor.prompt(edit % "first")
    second.prompt(edit % "second")
    assert "`ringfort apply default`" in editor.text() and "`ringfort apply default-2`" in second.text()
    error = second.call("session/load", sessionId="other", cwd=str(world.project), mcpServers=[])
    assert re.match("Not found.* this one is default-2.*--name", error["message"])
    second.close()
    world.ringfort("apply", "default-2", "--yes")
    assert (world.project / "second").exists() and not (world.project / "first").exists()
    assert editor.prompt("out = sorted({'first', 'second'} & set(os.listdir()))") == ["first"]


@pytest.mark.parametrize("flags, agent, status, cause", [
    ([], "claude", 127, "no claude-agent-acp on PATH; install it with "
                        "`npm install -g @agentclientprotocol/claude-agent-acp`"),
    ([], "amp", 125, "no way for Amp to speak the Agent Client Protocol"),
    ([], "true", 125, "--acp is for an agent, and true is none"),
    (["--split"], "claude", 125, "--acp cannot go with --split"),
    (["--policy", "/nowhere"], "mine", 125, "/nowhere")])
def test_a_run_that_cannot_start_says_why_in_the_protocol(world, flags, agent, status, cause):
    write(world.home / "tools/bin/claude", "#!/bin/sh\n", 0o755)
    world.env.update(PATH=f"{world.env['PATH']}:{world.home}/tools/bin", ANTHROPIC_API_KEY=KEY)
    editor = Editor(world, *flags, agent=agent)
    assert cause in editor.call("initialize", protocolVersion=1)["message"]
    assert editor.close(status) == [] and cause.split(";")[0] in editor.log.read_text()


@pytest.mark.parametrize("offered", [True, False])
def test_modes_are_offered_unless_the_entry_says_that_they_fail(world, offered):
    add_entry(world, f"{{modes: {str(offered).lower()}}}")
    editor = Editor(world).open()
    settings = [{"id": name, "type": "select", "currentValue": "a"} for name in ("mode", "model")]
    state = {"modes": {"currentModeId": "a"}, "configOptions": settings}
    editor.prompt(f"update('config_option_update', configOptions={settings})")
    shown = state if offered else {"configOptions": settings[1:]}
    assert editor.updates("config_option_update")[0]["configOptions"] == shown["configOptions"]
    number = editor.begin(f"send(id=receive()['id'], result={state})")
    assert editor.call("session/set_config_option", sessionId="one", configId="model", value="b") == shown
    assert editor.answer(number) == {"stopReason": "end_turn"}
    for method, params in ("set_mode", {"modeId": "b"}), ("set_config_option", {"configId": "mode"}):
        error = editor.call(f"session/{method}", sessionId="one", **params)["message"]
        assert ("Not found" if offered else "its other modes do not work in a sandbox") in error
    editor.close()


def test_an_adapter_starts_the_agent_with_its_arguments(world):
    adapter = write(world.home / "adapters/adapter", '#!/bin/sh\nexec "$THE_AGENT" --from-adapter\n', 0o755)
    add_entry(world, f"{{adapter: {adapter}, agent_variable: THE_AGENT, env: {{MODE: open}}}}")
    editor = Editor(world).open()
    assert editor.prompt("out = sys.argv[1:] + [os.getenv(name) for name in ('MODE', 'THE_AGENT')]") == [
        "--own", "--from-adapter", "open", None]
    editor.close()
    assert "/.ringfort/acp/inside THE_AGENT" in world.ringfort("run", "--acp", "--dry-run", "mine").stdout


def test_in_an_image(world, tmp_path):
    """The adapter comes from the host, and our own program runs on the host's libraries."""
    greeting = {"jsonrpc": "2.0", "id": 1, "result": {"protocolVersion": 1, "agentInfo": {"name": "$ID $*"}}}
    adapter = write(world.home / "adapters/adapter", '#!/bin/sh\nexec "$THE_AGENT" adapted\n', 0o755)
    add_entry(world, f"{{adapter: {adapter}, agent_variable: THE_AGENT}}",
              f"#!/bin/sh\n. /etc/os-release; read line; cat <<END\n{json.dumps(greeting)}\nEND\n")
    editor = Editor(world, "--image", make_system(tmp_path / "root"))
    assert editor.call("initialize", protocolVersion=1)["agentInfo"] == {"name": "tiny --own adapted"}
    editor.close()


def test_it_is_neither_for_a_terminal_nor_for_a_detached_run(world):
    assert "cannot go with --detach" in world.ringfort("run", "--acp", "--detach", "mine", status=125).stderr
    ours, theirs = os.openpty()
    with open(ours), open(theirs) as terminal:
        assert "for an editor" in world.ringfort("run", "--acp", "mine", stdin=terminal, status=125).stderr


def test_in_place_and_with_another_repository(world):
    other = world.home / "other-repository"
    world.host("git init -q && git add . && git commit -qm first", cwd=other)
    editor = Editor(world, "--also", other, cwd=world.project / "src").open(cwd=str(other))
    assert editor.prompt("out = [os.getcwd(), heard[1]['params']['cwd']]") == [
        f"{world.project}/src", str(other)]
    editor.close()
    editor = Editor(world, "--in-place").open()
    editor.prompt("update('tool_call', toolCallId='t', title='t'); open('new.txt', 'w').close()")
    assert (world.project / "new.txt").exists() and "ringfort apply" not in editor.text()
    editor.close()
