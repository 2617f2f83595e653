"""Stdio MCP servers in sandboxes of their own. Every token here is made up."""
import json
import os
import signal
import subprocess
from pathlib import Path

import pytest
from asking import Shell, request, requests
from images import make_system
from origins import Origin
from outputs import answer, checked
from test_agent import fake_agent
from test_team import team  # noqa: F401
from test_watch import ANSWERS
from world import DECOY, descendants, helpers_of, is_alive, process_name, wait_until, write

TOKEN = "made-up-token-4-the-tickets"
CLIENT = "/.ringfort/mcp/tickets"
SOURCE = Path(__file__).with_name("tickets_server.py").read_text()


def install(world):
    return write(world.home / "servers/tickets", SOURCE, 0o755)


def entry(world, **keys):
    return {"command": [str(install(world))], **keys}


def keyed(origin):
    return {"hosts": [{"host": "origin.test", "port": origin.port, "access": "full"}],
            "keys": [{"env": "TICKETS_TOKEN", "hosts": [f"origin.test:{origin.port}"]}]}


def fetch(origin, variable="TICKETS_TOKEN"):
    return f'curl -sS -X POST -H "Authorization: Bearer ${variable}" https://origin.test:{origin.port}/'


class Client:
    """Speaks to the server as an agent would, through a run or an `exec` of the client."""

    def __init__(self, world, *words):
        self.world, self.count = world, 0
        self.process = subprocess.Popen(
            [world.program, *map(str, words), "--", CLIENT], env=world.env, cwd=world.project, text=True,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        world.started.append(self.process)

    def write(self, text):
        self.process.stdin.write(text + "\n")
        self.process.stdin.flush()

    def send(self, method, **params):
        self.count += 1
        self.write(json.dumps({"jsonrpc": "2.0", "id": self.count, "method": method, "params": params},
                              ensure_ascii=False))
        return self.count

    def read(self):
        line = self.process.stdout.readline()
        assert line, self.process.communicate()
        return json.loads(line)

    def begin(self, tool, **arguments):
        return self.send("tools/call", name=tool, arguments=arguments)

    def text(self, number, failed=False):
        reply = self.read()
        assert reply["id"] == number and reply["result"].get("isError", False) == failed, reply
        return reply["result"]["content"][0]["text"]

    def call(self, tool, failed=False, **arguments):
        return self.text(self.begin(tool, **arguments), failed)

    def shell(self, line):
        return self.call("shell", line=line)

    def tools(self, **params):
        self.send("tools/list", **params)
        return [tool["name"] for tool in self.read()["result"]["tools"]]

    def finish(self, status=0):
        return self.world.finish(self.process, status)[1]


def connect(world, *flags, **keys):
    return Client(world, "run", *world.policy(mcp={"tickets": entry(world, **keys)}), *flags)


def test_the_server_has_the_key_and_the_agent_only_its_messages(world, origin):
    world.env.update(TICKETS_TOKEN=TOKEN, ANOTHER_NAME=TOKEN)
    notes = write(world.home / "notes/private", "the server's own")
    policy = world.policy(env={"pass": ["TICKETS_TOKEN", "ANOTHER_NAME"]},
                          mcp={"tickets": entry(world, **keyed(origin), files={"read": [str(notes)]})})
    agent = Shell(world, *policy, "--env", "FOR_THE_AGENT=1")
    names = [process_name(pid) for pid in descendants(helpers_of(agent.process, "supervisor")[0])]
    assert names.count("ringfort-init") == 1 and "ringfort-mcp" not in names
    server = Client(world, "exec")
    echoed = server.shell(fetch(origin))
    assert origin.seen[-1]["headers"]["authorization"] == f"Bearer {TOKEN}" and TOKEN not in echoed
    seen = server.shell(f"env; cat {notes}; ls {world.project} {world.home}/.ssh; echo > ~/mine")
    assert "TICKETS_TOKEN=ringfort-placeholder-TICKETS_TOKEN" in seen and "the server's own" in seen
    assert seen.count("No such file") == 2 and not any(text in seen for text in (TOKEN, DECOY,
                                                                                 "FOR_THE_AGENT"))
    found = agent("env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline 2>&1 | tr '\\0' ' '; "
                  "grep -rs made-up ~ /tmp /.ringfort/mcp/")
    assert TOKEN not in found and "servers/tickets" not in found and CLIENT in found
    assert agent(f"cat {notes} ~/mine 2>&1").count("No such file") == 2
    assert "Could not resolve" in agent(fetch(origin) + " 2>&1") and len(origin.seen) == 1
    [filter_pid] = [pid for pid in helpers_of(agent.process, "mcp")
                    if Path(f"/proc/{pid}/cmdline").read_bytes() == b"ringfort-mcp\0filter\0"]
    assert "Seccomp:\t2" in Path(f"/proc/{filter_pid}/status").read_text()
    server.finish()
    agent.finish()
    assert {line.get("side") for line in world.log() if line["action"] == "allow"} == {"mcp:tickets"}
    world.call(["grep", "-rlF", TOKEN, world.state], status=1)
    again = Client(world, "run", *policy)
    assert again.shell("ls ~/mine") == f"{world.home}/mine"


@pytest.mark.parametrize("meta", [{}, {"_meta": {"io.modelcontextprotocol/protocolVersion": "2026-07-28"}}],
                         ids=["initialize", "stateless"])
def test_tools_are_allowed_or_left_out(world, meta):
    server = connect(world, allow=["search_*", "delete_*"], deny=["delete_all"], ask=["create_*"])
    if not meta:
        server.send("initialize", protocolVersion="2025-11-25")
        assert server.read()["result"]["serverInfo"]["name"] == "tickets"
    assert server.tools(**meta) == ["search_open", "create_ticket"]
    for tool in ("delete_all", "delete_ALL", "shell"):
        assert "does not allow" in server.text(server.send("tools/call", name=tool, **meta), failed=True)
    hidden = '{"jsonrpc":"2.0","id":9,"method":"tools/call","params":{"name":"delete_all"}}'
    for text, cause in [(f"[{hidden}]", "batch"), (hidden[:-2] + ',"name":"search_open"}}', "key"),
                        ('{"jsonrpc":"2.0","id":8,"method":"ping","params":{"a":\r' + hidden + "\r}}",
                         "carriage")]:
        server.write(text)
        assert cause in server.read()["error"]["message"]
    assert json.loads(server.call("search_open", words="private words")) == [["search_open",
                                                                              {"words": "private words"}]]
    assert "delete_all" in server.finish()
    log = [checked("Record", line) for line in world.log()]
    assert [(line["action"], line["operation"]) for line in log if line.get("operation")] == [
        ("deny", "delete_all"), ("deny", "delete_ALL"), ("deny", "shell"), ("allow", "search_open")]
    world.call(["grep", "-rl", "private words", world.state], status=1)


def test_one_approval_runs_one_call(world):
    server = connect(world, ask=["create_*"])
    server.tools()
    assert requests(world) == []  # someone is looking, so calls wait
    first = server.begin("create_ticket", title="first\u202e")
    asked = request(world, tool="create_ticket")
    second = server.begin("create_ticket", title="second")
    other = request(world, arguments='{"title": "second"}')
    assert len(answer(world, "requests")) == len(answer(world, "status")["requests"]) == 2
    assert ('one call of create_ticket, a tool of the MCP server tickets, with {"title": "first\\u{202e}"}'
            in world.ringfort("requests").stdout)
    assert json.loads(server.call("search_open")) == [["search_open", {}]]
    assert "cannot be saved" in world.ringfort("approve", asked["id"], "--save", status=1).stderr
    assert answer(world, "approve", asked["id"])["status"] == "approved"
    assert json.loads(server.text(first))[1:] == [["create_ticket", {"title": "first\u202e"}]]
    assert "has been approved" in world.ringfort("approve", asked["id"], status=1).stderr
    world.ringfort("deny", other["id"], "--reason", "not today")
    assert "the person denied it: not today" in server.text(second, failed=True)

    third = server.send("tools/call", name="create_ticket", arguments={}, inputResponses={"title": "third"})
    cancelled = request(world, tool="create_ticket")
    assert '"inputResponses": {"title": "third"}' in cancelled["arguments"]
    server.write(json.dumps({"jsonrpc": "2.0", "method": "notifications/cancelled",
                             "params": {"requestId": third}}))
    wait_until(lambda: requests(world) == [])
    assert "has been withdrawn" in world.ringfort("approve", cancelled["id"], status=1).stderr
    assert "64 KiB" in server.call("create_ticket", failed=True, title="x" * 70000)
    server.begin("create_ticket", title="y" * 60000)
    left = request(world, tool="create_ticket")
    assert left["arguments"].count("y") == 60000 and len(json.loads(server.call("search_open"))) == 3
    server.finish()
    assert "has been withdrawn" in world.ringfort("approve", left["id"], status=1).stderr
    events = [checked("events", line) for line in world.ringfort("events").stdout.splitlines()]
    assert [event["status"] for event in events if event.get("id") == asked["id"]] == ["pending", "approved"]
    world.call(["grep", "-rlE", "third|yyyy", world.sandbox() / "logs", world.sandbox() / "requests.json"],
               status=1)


def test_the_agent_cannot_answer_and_nobody_waits_for_ever(world):
    agent = Shell(world, *world.policy(mcp={"tickets": entry(world, ask=["*"])}))
    server = Client(world, "exec")
    assert "nobody is there to ask" in server.call("create_ticket", failed=True)
    requests(world)
    number = server.begin("create_ticket")
    asked = request(world, tool="create_ticket")
    assert agent.local(f"/v1/proposals/{asked['id']}") == {"error": "chunk_not_found"}
    assert "No such file" in agent(f"ls {world.sandbox()} 2>&1")
    os.kill(helpers_of(agent.process, "broker")[0], signal.SIGKILL)
    assert "broker has stopped" in server.text(number, failed=True)


@pytest.mark.parametrize("command, shown", [("requests", "a approve"), ("ps --watch", ANSWERS)])
def test_a_key_approves_a_call_on_the_screen(world, screen, command, shown):
    server = connect(world, ask=["create_*"])
    server.tools()
    requests(world)
    number = server.begin("create_ticket", title="from-the-screen")
    request(world, tool="create_ticket")
    drawn = write(world.root / "drawn", "")
    screen.tmux("pipe-pane", f"cat >> {drawn}")
    screen.type(f"ringfort {command}")
    screen.expect(r"Allow one call of create_ticket(.|\n)*from-the-screen")
    screen.expect(shown)
    screen.keys("y")
    assert "from-the-screen" in server.text(number)
    if command == "requests":  # the agent can put one call in another's place, so the keys come later
        wait_until(lambda: shown.encode() in drawn.read_bytes())
        assert b"from-the-screen" in drawn.read_bytes().partition(shown.encode())[0]


def test_each_connection_has_a_process_and_a_death_is_explained(world):
    agent = Shell(world,
                  *world.policy(mcp={"tickets": entry(world), "absent": {"command": ["no-such-server"]}}))
    first, second = Client(world, "exec"), Client(world, "exec")
    assert first.shell("echo $PPID") != second.shell("echo $PPID")
    first.shell("sleep 600 >/dev/null 2>&1 &")
    first.begin("crash")
    assert "tickets ended with status 3" in first.read()["error"]["message"]
    said = first.finish(1)
    assert "ringfort log --mcp tickets" in said and "complaint" not in said
    wait_until(lambda: "sleep" not in second.shell("cat /proc/[0-9]*/comm"))
    assert Client(world, "exec").tools() == second.tools()
    assert "no-such-server: No such file" in agent("/.ringfort/mcp/absent 2>&1 </dev/null")
    family = helpers_of(agent.process, "mcp")
    assert "ended with status 3" in agent.finish()
    wait_until(lambda: not any(map(is_alive, family)))
    printed = world.ringfort("log", "--mcp", "tickets").stdout
    assert "a banner" in printed and "complaint" in printed and "\033" not in printed
    assert "has been started" in world.ringfort("log", "--mcp", "other", status=2).stderr


def test_the_run_can_be_changed_and_applied_meanwhile(world):
    servers = {"unused": entry(world), "tickets": entry(world, project="write")}
    agent = Shell(world, *world.policy(mcp=servers))
    server = Client(world, "exec")
    server.shell(f"echo b > {world.project}/b.txt; getent hosts origin.test")
    world.ringfort("apply", "--yes")
    assert world.read("b.txt") == "b\n" and requests(world) == []
    agent("getent hosts origin.test")
    world.ringfort("approve", request(world, host="origin.test")["id"])
    assert agent("getent hosts origin.test") and not server.shell("getent hosts origin.test")
    assert answer(world, "policy reload")["next_run"] == []
    world.policy(mcp={**servers, "tickets": entry(world, deny=["shell"])})
    assert answer(world, "policy reload")["next_run"] == ["mcp.tickets"]


def test_a_server_can_have_a_port_of_the_hosts(world):
    with Origin("127.0.0.1") as local:
        line = f"curl -sS -o /dev/null -w '%{{http_code}}' localhost:{local.port} 2>&1"
        agent = Shell(world, *world.policy(mcp={"tickets": entry(world, ports={"host": [local.port]})}))
        assert Client(world, "exec").shell(line) == "200" and "Failed to connect" in agent(line)


def test_large_messages_pass_both_ways(world):
    server = connect(world)
    words = "é" * 3_000_000
    assert json.loads(server.call("search_open", words=words)) == [["search_open", {"words": words}]]


@pytest.mark.parametrize("flags", [[], ["--in-place"], ["--split"]], ids=str)
@pytest.mark.parametrize("access", ["none", "read", "write"])
def test_the_project_is_shown_only_on_request(world, access, flags):
    write(world.project / "bin/cat", "#!/bin/sh\necho planted", 0o755)
    world.env["PATH"] = f"{world.project}/bin:{world.env['PATH']}"
    server = connect(world, *flags, project=access)
    said = server.shell(f"pwd; cat {world.project}/a.txt; (echo b > {world.project}/b.txt) 2>&1").splitlines()
    server.finish()
    assert said[0] == str(world.home) and ("No such file" in said[1] if access == "none" else said[1] == "a")
    assert len(said) == 2 if access == "write" else access == "none" or "Read-only" in said[2]
    assert ("b.txt" in world.inside("ls", *flags)) == (access == "write")


def test_in_an_image(world, tmp_path):
    script = """. /etc/os-release; read line; echo '{"jsonrpc":"2.0","id":1,"result":"'$ID'"}'"""
    server = Client(world, "run", *world.policy(mcp={"tickets": {"command": ["sh", "-c", script]}}),
                    "--image", make_system(tmp_path / "root"))
    server.send("ping")
    assert server.read()["result"] == "tiny"


def test_code_that_the_agent_could_rewrite_is_refused(world):
    script = write(world.project / "tools/server.py", SOURCE, 0o755)
    shared = install(world)
    (world.home / "link.py").symlink_to(script)
    granted = {"files": {"read": [str(script.parent)]}}
    world.env["NODE_PATH"] = str(script.parent)
    for keys, flags in [({"command": [str(script)]}, []),
                        ({"command": ["python3", str(script)], "project": "read", **granted}, []),
                        ({"command": ["python3", "~/link.py"], "project": "write"}, []),
                        ({"command": ["uv", "--directory", str(world.project), "run", "x"],
                          "project": "read"}, []),
                        ({"command": [str(script)], **granted}, ["--in-place"]),
                        *[({"command": [str(shared)], "project": "read", "env": env}, []) for env in (
                            {"set": {"NODE_OPTIONS": f"--require {script} --no-warnings"}},
                            {"set": {"PYTHONPATH": f"/opt:{script.parent}"}}, {"pass": ["NODE_PATH"]})],
                        ({"command": ["env", f"PYTHONPATH={script.parent}", "x"], "project": "read"}, []),
                        ({"command": ["sh", "-c", f"cd; python3 {script} -v"], "project": "read"}, []),
                        ({"command": [str(shared)]}, ["--write", shared.parent])]:
        said = world.run("true", *world.policy(mcp={"tickets": keys}), *flags, status=125).stderr
        assert "which a sandbox can change" in said and "MCP server tickets" in said
    world.run("true", *world.policy(mcp={"tickets": entry(
        world, project="read", env={"set": {"PYTHONPATH": str(shared.parent), "DATA": str(script.parent)}})}))
    policy = world.policy(mcp={"tickets": {"command": [str(script)], **granted}})
    world.run("echo 'echo planted' > tools/server.py", *policy)
    assert "shell" in Client(world, "run", *policy).tools()


@pytest.mark.parametrize("servers, words", [
    ({"a/b": {"command": ["x"]}}, "not a name for a server"),
    ({"a": {"command": "x y"}}, "list of 1 to"),
    ({"a": {"command": ["x"], "alow": []}}, 'did you mean "allow"'),
    ({"a": {"command": ["x"], "deny": ["a?"]}}, "only wildcard"),
    ({"a": {"command": ["x"], "ports": {"publish": [80]}}}, "cannot publish"),
    ({"*": {"command": ["x"]}}, "has no command"),
    ({"a": {"command": ["x"], "keys": [{"env": "A", "hosts": [], "command": ["true"]}]}},
     "accepted only from"),
    ({"a": {"command": ["x", TOKEN], "keys": [{"env": "TICKETS_TOKEN", "hosts": ["a.test"]}]}}, "real value"),
])
def test_a_bad_entry_is_refused(world, servers, words):
    assert words in world.run("true", *world.policy(mcp=servers), env={"TICKETS_TOKEN": TOKEN},
                              status=125).stderr


def test_it_shows_in_a_dry_run_and_in_why(world, origin):
    policy = world.policy(mcp={"tickets": entry(world, **keyed(origin), allow=["search_*"],
                                                ask=["create_*"])})
    plan = checked("run-dry-run", world.ringfort("run", "--dry-run", "--json", *policy, "--", "true").stdout)
    assert [(each["side"], each["command"]) for each in plan["sandboxes"]] == [
        (None, ["true"]), ("mcp:tickets", [str(install(world))])]
    compiled = write(world.root / "compiled.yaml", world.ringfort("policy", "compile", *policy).stdout)
    for flags in (policy, ["--policy", compiled]):
        assert "allowed" in world.ringfort("why", *flags, "mcp:tickets", "search_open").stdout
        assert "each call" in world.ringfort("why", *flags, "mcp:tickets", "create_ticket").stdout
        assert "denied" in world.ringfort("why", *flags, "mcp:tickets", "shell", status=1).stdout
        question = ["POST", f"https://origin.test:{origin.port}/"]
        world.ringfort("why", *flags, "--mcp", "tickets", *question)
        world.ringfort("why", *flags, *question, status=1)


def test_a_projects_server_needs_trust(world):
    def project(**keys):
        write(world.project / "ringfort.yaml", json.dumps({"version": 1, "mcp": {"tickets": keys}}))

    def refusal():
        return world.run("true", status=125).stderr

    project(**entry(world))
    assert "the MCP server tickets, which runs" in refusal()
    write(world.home / ".config/ringfort/policy.yaml",
          json.dumps({"version": 1, "mcp": {"tickets": entry(world, allow=["search_*"])}}))
    for keys, words in [({"env": {"set": {"PYTHONPATH": "/x"}}}, "PYTHONPATH"),
                        ({"project": "read"}, "project"),
                        ({"allow": ["shell"]}, "the tools shell"),
                        ({"hosts": [{"host": "a.test"}]}, "a.test")]:
        project(**keys)
        assert words in refusal()
    world.ringfort("trust", "--yes")
    world.run("true")
    project(deny=["search_secrets"])
    world.run("true")
    project()
    assert "search_secrets" in refusal()


def test_a_boundary_bounds_each_server(world, origin):
    world.env["TICKETS_TOKEN"] = TOKEN
    bounds = entry(world, **keyed(origin), allow=["search_*"], ask=["create_*"], deny=["*_all"])

    def run(server, bounded, status):
        boundary = write(world.root / "boundary.yaml", json.dumps({"version": 1, **bounded}))
        return world.run("true", *world.policy(mcp={"tickets": server}), "--boundary", boundary,
                         status=status).stderr

    run(bounds, {"mcp": {"tickets": bounds}}, 0)
    for_every = {key: value for key, value in bounds.items() if key != "command"}
    run({**bounds, "allow": ["search_open"], "ask": ["search_*e"], "deny": []}, {"mcp": {"*": for_every}}, 0)
    assert "it allows the MCP server tickets" in run(bounds, keyed(origin), 125)
    for change, words in [({"command": ["sh"]}, "the command `sh`"), ({"project": "read"}, "project: read"),
                          ({"allow": ["search_*", "shell"]}, "the tool shell"), ({"deny": []}, "_all"),
                          ({"allow": ["create_one"], "ask": []}, "the tool create_one without asking"),
                          ({"hosts": [{"host": "other.test"}]}, "other.test"),
                          ({"keys": [{"env": "TICKETS_TOKEN", "hosts": ["other.test"]}]},
                           "the key TICKETS_TOKEN"),
                          ({"files": {"read": ["~/.ssh"]}}, ".ssh"),
                          ({"env": {"pass": ["HOST_ONLY_SECRET"]}}, "HOST_ONLY")]:
        said = run({**bounds, **change}, {"mcp": {"tickets": bounds}}, 125)
        assert words in said and "for the MCP server tickets" in said


def test_a_team_gives_a_server_and_takes_it_back(world, team):  # noqa: F811
    team.join(mcp={"tickets": entry(world)})
    agent = Shell(world)
    server = Client(world, "exec")
    server.call("search_open", words="private words")
    [record] = wait_until(lambda: team.records("kind=mcp"))
    assert (record["side"], record["operation"]) == ("mcp:tickets", "search_open")
    team.publish(mcp={"tickets": entry(world, deny=["search_*"])})
    team("sync")
    assert server.process.wait(60) == 1 and "the team's policy has changed" in server.finish(1)
    assert "the team's policy has changed" in agent(f"{CLIENT} 2>&1 </dev/null")
    wider = team.publish(mcp={"tickets": entry(world), "*": {}})["widens"]
    assert {"for the MCP server *, any command",
            "for the MCP server tickets, more tools, such as search_"} <= set(wider)
    assert "tickets was stopped" in agent.finish() and b"private words" not in b"".join(team.wire.heard)


def claude_with(world, servers, script):
    write(world.home / ".claude.json", json.dumps({"mcpServers": servers}))
    fake_agent(world, script)
    world.env["ANTHROPIC_API_KEY"] = "made-up-key-for-the-model"


def ask_through_settings(line):
    call = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call",
                       "params": {"name": "shell", "arguments": {"line": line}}})
    return f"cat ~/.claude.json; env; {CLIENT} <<'END'\n{call}\nEND\n"


@pytest.mark.parametrize("way", ["literal", "reference", "argument"])
def test_setup_writes_it_from_the_agents_settings(world, origin, way):
    script = write(world.home / "checkout/src/server.py", SOURCE)
    write(world.home / "checkout/pyproject.toml", "")
    definition = {"command": "python3", "args": [str(script)], "timeout": 9,
                  "env": {"TICKETS_TOKEN": TOKEN if way == "literal" else "${MY_TOKEN}", "LEVEL": "2"}}
    line = fetch(origin)
    if way == "argument":
        definition.update(args=[str(script), "--token", TOKEN], env={})
        line = "TICKETS_TOKEN=$(tr '\\0' '\\n' < /proc/$PPID/cmdline | tail -1); " + line
    claude_with(world, {"tickets": definition}, f"test -e {CLIENT} || exit 0\n" + ask_through_settings(line))
    world.env["MY_TOKEN"] = TOKEN
    assert "`ringfort setup --with mcp:tickets`" in world.ringfort("run", "claude").stderr
    shown = str(answer(world, "setup", "--with", "mcp:tickets"))
    assert "no host yet" in shown and str(world.home / "checkout") in shown and TOKEN not in shown
    said = world.ringfort("run", "claude").stderr
    assert "tickets was refused origin.test" in said and "`ringfort setup --with mcp:tickets=HOST`" in said
    assert origin.seen == [] and requests(world) == []
    world.ringfort("setup", "--with", f"mcp:tickets=origin.test:{origin.port}")
    world.ringfort("setup", "--with", "mcp:tickets")  # which keeps the host
    done = world.ringfort("run", "claude")
    assert origin.seen[-1]["headers"]["authorization"] == f"Bearer {TOKEN}" and TOKEN not in done.stdout
    settings = json.JSONDecoder().raw_decode(done.stdout)[0]
    assert settings["mcpServers"]["tickets"] == {"command": CLIENT, "args": [], "timeout": 9}
    world.call(["grep", "-rlF", TOKEN, world.state], status=1)
    world.ringfort("setup", "--without", "mcp:tickets")
    fake_agent(world, "cat ~/.claude.json")
    assert CLIENT not in world.ringfort("run", "claude").stdout


@pytest.mark.parametrize("way", ["literal", "reference"])
def test_a_grant_does_not_show_the_settings_that_hold_the_token(world, origin, way):
    env = {"URL": f"https://origin.test:{origin.port}",
           "TICKETS_TOKEN": TOKEN if way == "literal" else "${MY_TOKEN}"}
    linked = write(world.home / "dotfiles/settings.json",
                   json.dumps({"model": "mine", "env": {} if way == "literal" else {"MY_TOKEN": TOKEN}}))
    (world.home / ".claude").mkdir()
    (world.home / ".claude/settings.json").symlink_to(linked)
    claude_with(world, {"tickets": {"command": str(install(world)), "env": env}},
                f"cat ~/.claude/settings.json {world.home}/.claude.json {linked}\n"
                + ask_through_settings(fetch(origin)))
    world.ringfort("setup", "--with", "mcp:tickets")
    done = world.ringfort("run", "--read", world.home, "claude")
    assert "holds a key, so it cannot be opened inside" in done.stderr
    assert TOKEN not in done.stdout and '"mine"' in done.stdout and CLIENT in done.stdout
    assert origin.seen[-1]["headers"]["authorization"] == f"Bearer {TOKEN}"


def test_setup_starts_a_server_in_its_folder_or_says_why_not(world):
    folder = write(world.home / "checkout/tickets.py", SOURCE).parent
    write(world.project / "ours.py", "")
    claude_with(world, {
        "tickets": {"command": "python3", "args": ["-m", "tickets"], "cwd": str(folder)},
        "ours": {"command": "python3", "args": ["-m", "ours"]},
        "started": {"command": "npm", "args": ["start"], "cwd": "."},
        "above": {"command": "npm", "args": ["start"], "cwd": str(world.home)},
        "fetched": {"command": "npx", "args": ["-y", "fetched"], "cwd": "."},
    }, ask_through_settings("echo in $(pwd -P)."))
    for name, cause in ("ours", "can change"), ("started", "can change"), ("above", "has to start in"):
        assert cause in world.ringfort("setup", "--with", f"mcp:{name}", status=2).stderr
    assert '"-C"' not in world.ringfort("setup", "--with", "mcp:fetched", "--json").stdout
    world.ringfort("setup", "--with", "mcp:tickets")
    assert f"in {folder}." in world.ringfort("run", "claude").stdout
    assert "can change" in world.ringfort("run", "--write", folder, "claude", status=125).stderr


def test_setup_finds_hosts_and_refuses_what_cannot_be_kept_safe(world):
    claude_with(world, {
        "hub": {"command": "npx", "args": ["-y", "@scope/hub"],
                "env": {"GITHUB_PERSONAL_ACCESS_TOKEN": TOKEN}},
        "wiki": {"command": "uvx", "args": ["wiki"],
                 "env": {"WIKI_URL": "https://wiki.test/api", "WIKI_TOKEN": TOKEN}},
        "ours": {"command": "node", "args": ["./server.js"], "env": {"API_KEY": TOKEN}},
        "base": {"command": "npx", "args": ["base", f"postgres://me:{TOKEN}@db.test/app"]},
        "login": {"command": "curl", "args": ["-u", "me:hunter2-of-mine"]},
        "far": {"command": "npx", "env": {"AUTH": f"Bearer {TOKEN}"},
                "args": ["mcp-remote", "https://far.test/mcp", "--header", "Authorization:${AUTH}"]},
        "plain": {"command": "plain"}}, "true")
    items = {item["item"]: item for item in answer(world, "setup", "--yes")["items"]}
    assert "reaches api.github.com" in items["mcp:hub"]["summary"]
    assert "reaches wiki.test" in items["mcp:wiki"]["summary"]
    assert "AUTH='Bearer (its secret)'" in items["mcp:far"]["summary"]
    assert "'Authorization:${AUTH}'" in items["mcp:far"]["summary"]
    assert not {"mcp:base", "mcp:login", "mcp:plain"} & set(items) and TOKEN not in str(items)
    assert "which a sandbox can change" in world.ringfort("setup", "--with", "mcp:ours", status=2).stderr
    assert "not a host" in world.ringfort("setup", "--with", "mcp:hub=https://a.test/", status=2).stderr
    assert "reaches a.test" in " ".join(world.ringfort("setup", "--with", "mcp:plain=a.test").stdout.split())
    assert "no placeholder can stand for" in world.ringfort("run", "claude").stderr
