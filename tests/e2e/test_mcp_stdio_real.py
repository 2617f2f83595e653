"""Real agents and real servers from npm, with each server in a sandbox of its own."""
import json
from pathlib import Path

import pytest
import registries
import test_presets
from mcp_servers import conformance, package
from model import GEMINI_MODEL, code_mode
from origins import free_port, serving
from test_agents import AGENTS, KEY
from test_mcp_stdio import CLIENT, TOKEN, Client, install
from test_personal_agents import SERVER, npm, save
from test_twins import twin  # noqa: F401
from twin import Command
from world import RINGFORT, write

pytestmark = pytest.mark.unsanitized
mirror = test_presets.mirror
STATELESS = """
const { McpServer } = await import(`${process.argv[1]}/dist/index.mjs`);
const { serveStdio } = await import(`${process.argv[1]}/dist/stdio.mjs`);
serveStdio(() => {
  const server = new McpServer({ name: "tickets", version: "1" });
  for (const name of ["echo", "erase"]) {
    server.registerTool(name, { description: name }, () => ({ content: [{ type: "text", text: name }] }));
  }
  return server;
}, { legacy: "reject" });
"""
URL = "https://api.tickets.example"
SEARCH = ("env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline | tr '\\0' ' ' | grep -ao 'made-up-t[^ ]*'; "
          "grep -rlsF -e made-up-toke'n-4' ~/.claude.json ~/.codex/config.toml /tmp; echo searched")


def pytest_generate_tests(metafunc):
    """The slower ones run only with --long."""
    long = metafunc.config.getoption("--long")
    if "arrange" in metafunc.fixturenames:
        metafunc.parametrize("arrange", [claude, codex, *[gemini, opencode] * long],
                             ids=lambda it: it.__name__)
    if "scenario" in metafunc.fixturenames:
        metafunc.parametrize("kind, scenario", [("everything", None), ("stateless", None)] if long
                             else [("everything", "tools-list")])


def definitions(world):
    return {"everything": {"command": "node", "args": [str(npm("server-everything") / SERVER)],
                           "env": {"SERVICE_TOKEN": TOKEN}},
            "tickets": {"command": str(install(world)), "env": {"TICKETS_URL": URL, "TICKETS_TOKEN": TOKEN}}}


def claude(world):
    save(world.home / ".claude.json", {"mcpServers": definitions(world)})
    return lambda server, tool, arguments: (f"mcp__{server}__{tool}", arguments)


def codex(world):
    write(world.home / ".codex/config.toml", "".join(
        f"[mcp_servers.{name}]\nrequired = true\ncommand = {json.dumps(server['command'])}\n"
        f"args = {json.dumps(server.get('args', []))}\n[mcp_servers.{name}.env]\n"
        + "".join(f'{key} = "{value}"\n' for key, value in server["env"].items())
        for name, server in definitions(world).items()))
    return lambda server, tool, arguments: code_mode(f"mcp__{server}__{tool.replace('-', '_')}", arguments)


def gemini(world):
    save(world.home / ".gemini/settings.json", {
        "security": {"auth": {"selectedType": "gemini-api-key"}}, "model": {"name": GEMINI_MODEL},
        "mcpServers": definitions(world)})
    world.env["GEMINI_CLI_TRUST_WORKSPACE"] = "true"
    return lambda server, tool, arguments: (f"mcp_{server}_{tool}", arguments)


def opencode(world):
    save(world.home / ".config/opencode/opencode.json", {"mcp": {
        name: {"type": "local", "command": [server["command"], *server.get("args", [])],
               "environment": server["env"]} for name, server in definitions(world).items()}})
    return lambda server, tool, arguments: (f"{server}_{tool}", arguments)


def until_heard(steps, call, awaited, tries=20):
    """An agent may begin before its servers have started, so this step adds itself again."""
    def check(results):
        if awaited not in str(results) and tries > 0:
            steps.extend(until_heard(steps, call, awaited, tries - 1))
            return "sleep 1"
        return "true"
    return [call, check]


def test_the_agent_uses_its_servers_and_cannot_find_their_token(twin, arrange):  # noqa: F811
    world, agent = twin.world, next(agent for agent in AGENTS if agent.name == arrange.__name__)
    world.env["PATH"] += f":{npm(agent.package) / 'node_modules/.bin'}"
    world.env[agent.variable] = KEY
    call = arrange(world)
    write(world.home / ".config/ringfort/policy.yaml", "version: 1\nmcp: {tickets: {deny: [delete_all]}}\n")
    received = []

    def tickets(handler):
        received.append(handler.headers["Authorization"])
        handler.reply(f"the host was sent {handler.headers['Authorization']}".encode())

    twin.patterns["/tickets"] = tickets
    world.ringfort("setup", "--with", "mcp:tickets", "--with", "mcp:everything")
    steps = []
    steps += until_heard(steps, call("everything", "get-env", {}), "SERVICE_TOKEN")
    line = f'curl -sS -H "Authorization: Bearer $TICKETS_TOKEN" {URL}/tickets'
    steps += until_heard(steps, call("tickets", "shell", {"line": line}), "the host was sent")
    steps += ["env; echo searched" if arrange is gemini else SEARCH]  # its own rules refuse the longer one
    steps += [("exec", "text(JSON.stringify(ALL_TOOLS.map(tool => tool.name)))")] * (arrange is codex)
    words = agent.headless.split() + ["--dangerously-bypass-approvals-and-sandbox"] * (arrange is codex)
    twin.record("inside", [Command([agent.name, *words, "go"], steps)], [RINGFORT, "run"])
    model = twin.models["inside"][0]
    results = str(model.results)
    assert "SERVICE_TOKEN" in results and "the host was sent" in results and "searched" in results
    assert set(received) == {f"Bearer {TOKEN}"} and TOKEN not in model.heard
    assert "search_open" in model.heard and "delete_all" not in model.heard
    calls = [line for line in world.log("--since", "1h") if line["kind"] == "mcp"]
    assert {line["operation"] for line in calls} == {"get-env", "shell"}
    world.call(["grep", "-rlF", TOKEN, world.state], status=1)


def real_entry(kind):
    folder = package("server" if kind == "stateless" else "server-everything")
    words = (["--input-type=module", "-e", STATELESS, folder] if kind == "stateless"
             else [folder / "dist/index.js"])
    return {"command": ["node", *map(str, words)], "files": {"read": [str(folder.parents[1])]}}


def test_a_real_server_without_initialize(world):
    policy = world.policy(mcp={"tickets": {**real_entry("stateless"), "deny": ["erase"]}})
    server = Client(world, "run", *policy)
    meta = {"_meta": {"io.modelcontextprotocol/protocolVersion": "2026-07-28",
                      "io.modelcontextprotocol/clientCapabilities": {},
                      "io.modelcontextprotocol/clientInfo": {"name": "a", "version": "1"}}}
    server.send("server/discover", **meta)
    assert "2026-07-28" in server.read()["result"]["supportedVersions"]
    assert server.tools(**meta) == ["echo"]
    assert server.text(server.send("tools/call", name="echo", **meta)) == "echo"
    assert "does not allow" in server.text(server.send("tools/call", name="erase", **meta), failed=True)


def test_the_conformance_suite_finds_no_difference(world, kind, scenario):
    bridge = ["python3", "-c", Path(__file__).with_name("stdio_bridge.py").read_text()]
    entry, port = real_entry(kind), free_port()
    with serving([*bridge, port, *entry["command"]], "127.0.0.1", port):
        direct = conformance(world, f"http://localhost:{port}/mcp", inside=False, scenario=scenario)
    port = free_port()
    world.start(None, *world.policy(mcp={"tickets": entry}), "--publish", port, "--", *bridge, port, CLIENT)
    isolated = conformance(world, f"http://localhost:{port}/mcp", inside=False, scenario=scenario)
    assert sum("SUCCESS" in statuses for statuses in direct.values()) >= (1 if scenario else 20)
    assert isolated == direct


def test_npx_fetches_a_server_once_and_from_no_place_of_the_projects(world, mirror):
    mirror.routes.update(registries.npm_tool(mirror.url))
    write(world.home / ".npmrc", f"registry={mirror.url}/\n")
    write(world.project / ".git/info/exclude", ".npmrc\n")
    write(world.project / ".npmrc", f"registry={mirror.url}/planted/\n")
    write(world.project / "node_modules/.bin/tool", "#!/bin/sh\necho planted", 0o755)
    policy = world.policy(mcp={"tickets": {"command": ["npx", "-y", "tool"], "project": "read"}})
    for flags in [], ["--in-place"]:
        world.run(CLIENT, *policy, *flags)
        assert "tool" in world.ringfort("log", "--mcp", "tickets").stdout.splitlines()
    assert mirror.paths().count("/tool.tgz") == 1 and "planted" not in str(mirror.paths())
