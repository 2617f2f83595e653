"""MCP lines between real agents and real servers, and under the protocol's conformance suite."""
import json

import pytest
from mcp_servers import conformance, real_server
from model import Model, code_mode
from test_agents import AGENTS, KEY, api  # noqa: F401
from twin_agents import add_to_path
from world import write

pytestmark = pytest.mark.unsanitized
CLAUDE, CODEX = AGENTS[:2]


def pytest_generate_tests(metafunc):
    """The slower ones run only with --long."""
    long = metafunc.config.getoption("--long")
    if "agent" in metafunc.fixturenames:
        pairs = [(CLAUDE, "stateless"), (CODEX, "streamableHttp")]
        pairs += [(CLAUDE, "streamableHttp"), (CLAUDE, "sse"), (CODEX, "stateless")] * long
        metafunc.parametrize("agent, kind", pairs, ids=lambda it: getattr(it, "name", it))
    else:
        metafunc.parametrize("kind, scenario", [("stateless", None), ("streamableHttp", None)] if long
                             else [("stateless", "http-header-validation")])


def rules(world, port, *tools, paths=("/mcp",)):
    allow = [f"MCP {path} {tool}" for path in paths for tool in tools]
    return world.policy(hosts=[{"host": "origin.test", "port": port, "allow": allow}])


def test_the_model_sees_allowed_tools_and_why_one_is_refused(world, agent, api, kind):  # noqa: F811
    add_to_path(world, agent.name)
    world.env[agent.variable] = KEY
    paths = ("/sse", "/message") if kind == "sse" else ("/mcp",)

    def echo(text):
        step = ("mcp__tickets__echo", {"message": text, "region": "Zürich"})
        return code_mode(*step) if agent is CODEX else step

    def narrow(_):
        rules(world, port, "get-sum", paths=paths)
        world.ringfort("policy", "reload")
        return echo("second")

    with real_server(kind) as port:
        url = f"http://origin.test:{port}{paths[0]}"
        write(world.home / ".claude.json", json.dumps({"mcpServers": {"tickets": {
            "type": "sse" if kind == "sse" else "http", "url": url, "alwaysLoad": True}}}))
        write(world.home / ".codex/config.toml",
              f'[mcp_servers.tickets]\nurl = "{url}"\nrequired = true\n'
              + "[features]\nmcp_2026_07_28 = true\n" * (kind == "stateless"))
        listing = [("exec", "text(JSON.stringify(ALL_TOOLS.map(tool => tool.name)))")] * (agent is CODEX)
        model = Model(api, [echo("first"), narrow, *listing])
        words = ["--dangerously-bypass-approvals-and-sandbox"] * (agent is CODEX)
        world.ringfort("run", *rules(world, port, "echo", "get-sum", paths=paths), agent.name,
                       *agent.headless.split(), *words, "go", timeout=180)
    assert "Echo: first" in model.results[0]
    assert "ringfort refused echo" in model.results[1] and "Echo:" not in model.results[1]
    heard = model.heard.replace("-", "_")
    assert "tickets__get_sum" in heard and "tickets__get_env" not in heard
    refused = [line for line in world.log("--deny") if line["host"] == "origin.test"]
    assert [line.get("operation") for line in refused] == ["echo"], refused


def test_the_conformance_suite_finds_no_difference(world, kind, scenario):
    with real_server(kind) as port:
        url = f"http://origin.test:{port}/mcp"
        outside = conformance(world, url, inside=False, scenario=scenario)
        inside = conformance(world, url, *rules(world, port, "*"), inside=True, scenario=scenario)
    assert sum("SUCCESS" in statuses for statuses in outside.values()) >= (5 if scenario else 50)
    # The gateway refuses as the later revision wants, also for a server that predates it.
    mended = {check: ["SUCCESS"] for check in outside if kind != "stateless" and check[1] in (
        "tasks-headers-reject-mismatched-method", "sep-2575-http-server-header-mismatch-400")}
    assert inside == {**outside, **mended}
