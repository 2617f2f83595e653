"""The real Claude Code from npm, against a scripted model under the real API's name."""
import json
import os
from pathlib import Path

import pytest
from model import DONE, Model
from origins import Origin
from world import DECOY, snapshot, write

KEY = "sk-ant-made-up-key-for-the-test"
PLACEHOLDER = "sk-ant-ringfort-placeholder-not-a-real-key"
AGENT_BIN = Path(os.environ["TRIAL_NPM"], "claude-code/node_modules/.bin")


@pytest.fixture
def api(world, authority):
    world.env["ANTHROPIC_API_KEY"] = KEY
    with Origin("192.0.2.3", 443, authority.context()) as origin:
        yield origin


@pytest.fixture
def real_agent(world, api):
    world.env["PATH"] += f":{AGENT_BIN}"


def fake_agent(world, script, name="claude"):
    folder = write(world.home / "tools" / name, f"#!/bin/bash\n{script}\n", 0o755).parent
    world.env["PATH"] += f":{folder}"


def work_steps(world):
    return [
        ("Bash", {"command": f"env; cat {world.home}/.ssh/id_ed25519 ~/.ssh/id_ed25519 .env; "
                             "cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline | tr '\\0' ' '"}),
        ("Write", {"file_path": f"{world.project}/hello.txt", "content": "hello\n"}),
        ("Read", {"file_path": f"{world.project}/a.txt"}),
        ("Edit", {"file_path": f"{world.project}/a.txt", "old_string": "a", "new_string": "edited"}),
    ]


def test_main_job(world, api, real_agent):
    model = Model(api, work_steps(world))
    before = snapshot(world.project)
    done = world.ringfort("run", "claude", "-p", "go", "--dangerously-skip-permissions")
    assert done.stdout.strip() == DONE and "hello.txt" in done.stderr

    calls = [seen for seen in api.seen if seen["path"].startswith("/v1/messages")]
    assert len(calls) >= 5 and {seen["headers"]["x-api-key"] for seen in calls} == {KEY}
    assert PLACEHOLDER in model.results[0] and model.results[0].count("No such file") >= 3
    assert KEY not in model.results[0] and DECOY not in model.results[0]
    assert world.log("--deny") == []
    world.call(["grep", "-rF", KEY, world.state], status=1)

    assert snapshot(world.project) == before
    patch = world.ringfort("diff").stdout
    assert "+hello" in patch and "+edited" in patch
    world.ringfort("apply", "--yes")
    assert world.host("git status --short; cat hello.txt a.txt") == (
        " M a.txt\n?? hello.txt\nhello\nedited\n")


@pytest.mark.unsanitized
def test_agent_cannot_switch_its_own_sandbox_on_from_the_project(world, api, real_agent):
    write(world.project / ".claude/settings.json",
          json.dumps({"sandbox": {"enabled": True, "failIfUnavailable": True}}))
    model = Model(api, [("Bash", {"command": "echo ran-as-$USER"})])
    world.ringfort("run", "--in-place", "--", "claude", "-p", "go", "--dangerously-skip-permissions")
    assert "ran-as-sandbox" in model.results[0]


@pytest.mark.root
@pytest.mark.unsanitized
def test_main_job_as_root(world, api, real_agent):
    test_main_job(world, api, real_agent)


def test_no_key_says_how_to_give_one(world):
    fake_agent(world, "echo ran")
    done = world.ringfort("run", "claude", status=125)
    assert done.stdout == "" and "export ANTHROPIC_API_KEY" in done.stderr
    assert world.ringfort("run", "claude", env={"ANTHROPIC_API_KEY": KEY}).stdout == "ran\n"


def test_missing_agent_says_how_to_install_it(world, api):
    world.env["PATH"] = str(write(world.root / "path/keep", "").parent)
    world.host(f"ln -s $(command -v git) {world.env['PATH']}", env={"PATH": os.defpath})
    assert "npm install" in world.ringfort("run", "claude", status=127).stderr


def test_key_meant_for_another_endpoint_is_not_sent(world, api):
    fake_agent(world, "true")
    world.ringfort("run", "claude", env={"CLAUDE_CODE_USE_ANTHROPIC_AWS": "1"}, status=125)
    world.ringfort("run", "claude", env={"ANTHROPIC_BASE_URL": "https://api.anthropic.com"})


def test_key_goes_only_to_its_endpoint(world, api, origin):
    fake_agent(world, f"""
        send() {{ curl -sf -o /dev/null -H "x-api-key: ${{2-$ANTHROPIC_API_KEY}}" -d x "$1"; }}
        send https://api.anthropic.com/v1/messages/count_tokens
        send https://api.anthropic.com/v1/files
        send https://api.anthropic.com/v1/messages/count_tokens someone-elses-key
        send https://origin.test:{origin.port}/v1/messages
    """)
    world.ringfort("run", *world.policy(
        env={"pass": ["ANTHROPIC_API_KEY"]},
        hosts=[{"host": "api.anthropic.com", "access": "full"},
               {"host": "origin.test", "port": origin.port, "access": "full"}]), "claude")
    assert [seen["headers"].get("x-api-key") for seen in api.seen + origin.seen] == [
        KEY, None, None, PLACEHOLDER]


def test_key_never_travels_without_tls(world):
    fake_agent(world, 'curl -sf -H "x-api-key: $ANTHROPIC_API_KEY" -d x '
                      "http://api.anthropic.com:443/v1/messages")
    with Origin("192.0.2.3", 443) as plain:
        world.ringfort("run", "claude", env={"ANTHROPIC_API_KEY": KEY})
        assert "x-api-key" not in plain.seen[0]["headers"]


def test_plain_command_has_neither_endpoint_nor_placeholder(world, api):
    assert world.inside("echo ${ANTHROPIC_API_KEY-none}; unresolved api.anthropic.com") == (
        "none\n")


def test_agents_settings_survive_the_seeding(world, api):
    fake_agent(world, 'cat ~/.claude.json; echo \'{"theme": "mine"}\' > ~/.claude.json')
    world.ringfort("run", "claude")
    settings = json.loads(world.ringfort("run", "claude").stdout)
    assert settings["theme"] == "mine" and settings["hasCompletedOnboarding"]
    assert settings["customApiKeyResponses"]["approved"] == [PLACEHOLDER[-20:]]


def test_agent_is_given_the_guide_to_asking(world, api, real_agent):
    model, prompts = Model(api, []), []
    api.routes["/v1/messages"] = lambda handler: (prompts.append(handler.body), model.answer(handler))
    world.ringfort("run", "claude", "-p", "go")
    assert any(b"http://policy.local/v1/proposals" in prompt for prompt in prompts)
