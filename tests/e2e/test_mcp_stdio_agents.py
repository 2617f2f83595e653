"""Real agents and real servers from npm, with each server in a sandbox of its own."""
import json

import pytest
from model import code_mode
from test_agents import AGENTS, KEY
from test_mcp_stdio import TOKEN, install
from test_personal_agents import SERVER, npm, save
from test_twins import twin  # noqa: F401
from twin import Command
from world import RINGFORT, write

pytestmark = pytest.mark.unsanitized
URL = "https://api.tickets.example"
SEARCH = ("env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline | tr '\\0' ' ' | grep -ao 'made-up-t[^ ]*'; "
          "grep -rlsF -e made-up-toke'n-4' ~/.claude.json ~/.codex/config.toml /tmp; echo searched")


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


def until_heard(steps, call, awaited, tries=20):
    """An agent may begin before its servers have started, so this step adds itself again."""
    def check(results):
        if awaited not in str(results) and tries > 0:
            steps.extend(until_heard(steps, call, awaited, tries - 1))
            return "sleep 1"
        return "true"
    return [call, check]


@pytest.mark.parametrize("arrange", [claude, codex], ids=lambda it: it.__name__)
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
    steps += [*until_heard(steps, call("tickets", "shell", {"line": line}), "the host was sent"), SEARCH]
    words = agent.headless.split() + ["--dangerously-bypass-approvals-and-sandbox"] * (arrange is codex)
    twin.record("inside", [Command([agent.name, *words, "go"], steps)], [RINGFORT, "run"])
    model = twin.models["inside"][0]
    results = str(model.results)
    assert "SERVICE_TOKEN" in results and "the host was sent" in results and "searched" in results
    assert set(received) == {f"Bearer {TOKEN}"} and TOKEN not in model.heard
    assert "delete_all" not in model.heard
    calls = [line for line in world.log("--since", "1h") if line["kind"] == "mcp"]
    assert {line["operation"] for line in calls} == {"get-env", "shell"}
    world.call(["grep", "-rlF", TOKEN, world.state], status=1)
