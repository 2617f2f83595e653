"""The variables and headers with which a person has set their agent up, shown with stand-ins."""
import contextlib
import json
import re

import pytest
from origins import Origin
from test_agent import KEY, PLACEHOLDER, api, fake_agent  # noqa: F401
from test_keys import memory_of
from world import descendants, process_name, wait_until, write

SECRET = "made-up-header-secret"
HIDDEN = "ringfort-placeholder-header"
# Sends its headers as Claude Code does.
SEND = """send() {
    curl -s -d x -H "x-api-key: $ANTHROPIC_API_KEY" -H @<(echo "$ANTHROPIC_CUSTOM_HEADERS") "$@"
}
"""
MESSAGES = "https://api.anthropic.com/v1/messages"


def test_model_variables_come_in_and_no_others(world, api):  # noqa: F811
    fake_agent(world, "env")
    write(world.home / ".claude/settings.json", "\ufeff" + json.dumps({"env": {
        "ANTHROPIC_DEFAULT_HAIKU_MODEL": "from-file", "MAX_THINKING_TOKENS": 7, "MY_TOKEN": SECRET}}))
    world.env.update(ANTHROPIC_MODEL="mine", ANTHROPIC_DEFAULT_HAIKU_MODEL="outranked",
                     ANTHROPIC_ADMIN_KEY=SECRET, ANTHROPIC_BETAS=KEY)
    said = world.ringfort("run", "claude").stdout
    assert {"ANTHROPIC_MODEL=mine", "ANTHROPIC_DEFAULT_HAIKU_MODEL=from-file",
            "MAX_THINKING_TOKENS=7"} <= set(said.splitlines())
    assert SECRET not in said and KEY not in said
    assert "ANTHROPIC_MODEL=set\n" in world.ringfort(
        "run", *world.policy(env={"set": {"ANTHROPIC_MODEL": "set"}}), "claude").stdout
    assert "ANTHROPIC" not in world.inside("env")


@pytest.mark.parametrize("source", ["variable", "settings"])
def test_headers_reach_the_endpoint_alone_and_never_the_agent(world, api, origin, source):  # noqa: F811
    text = (f"X-Corp-Token: {SECRET}\r\n\nAuthorization:Bearer {SECRET}-2\nX-Team: the platform-team\n"
            "anthropic-beta: one\nno header")
    if source == "variable":
        world.env["ANTHROPIC_CUSTOM_HEADERS"] = text
    else:
        write(world.home / ".claude/settings.json", json.dumps({"env": {"ANTHROPIC_CUSTOM_HEADERS": text}}))
    fake_agent(world, f"""{SEND} env; cat /proc/*/environ ~/.claude/settings.json
        send {MESSAGES}; send https://origin.test:{origin.port}/
        curl -s -d x -H 'X-Other: {HIDDEN}' -H 'Authorization: Bearer own {HIDDEN}' {MESSAGES}""")
    flags = world.policy(hosts=[{"host": "origin.test", "port": origin.port, "access": "full"}])
    done = world.ringfort("run", *flags, "claude")
    sent, moved = (seen["headers"] for seen in api.seen)
    names = ("x-corp-token", "authorization", "x-team", "anthropic-beta", "x-api-key")
    assert [sent[name] for name in names] == [
        SECRET, f"Bearer {SECRET}-2", "the platform-team", "one", KEY]
    assert moved["x-other"] == origin.seen[0]["headers"]["x-corp-token"] == HIDDEN
    assert "authorization" not in moved
    # The server echoed them all. A name that the model may well write is not masked.
    assert SECRET not in done.stdout + done.stderr and '"x-team": "the platform-team"' in done.stdout
    assert SECRET not in world.ringfort("run", "--dry-run", "claude").stdout
    world.call(["grep", "-rF", SECRET, world.state], status=1)


@pytest.mark.root
@pytest.mark.unsanitized
def test_no_process_but_the_gateway_has_a_header_in_memory(world):
    fake_agent(world, "echo ready; read")
    world.env.update(ANTHROPIC_API_KEY=KEY, ANTHROPIC_CUSTOM_HEADERS=f"A: {'a' * 40}\nX-Corp: {SECRET}")
    process = world.start(None, "--in-place", "claude")
    wait_until(lambda: len(descendants(process.pid)) >= 5)  # with the watcher
    found = {SECRET: [], HIDDEN: []}
    for pid in descendants(process.pid):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # a short job has ended
            name, parts = process_name(pid), list(memory_of(pid))
            for text, names in found.items():
                names += [name] * any(text.encode() in part for part in parts)
    assert found[SECRET] == [] and found[HIDDEN]


def test_headers_follow_a_base_url_only_over_tls(world, origin):
    fake_agent(world, f"{SEND} send -o /dev/null $ANTHROPIC_BASE_URL/v1/messages")
    world.env.update(ANTHROPIC_API_KEY=KEY, ANTHROPIC_CUSTOM_HEADERS=f"X-Corp: {SECRET}")
    world.ringfort("run", "claude", env={"ANTHROPIC_BASE_URL": f"https://origin.test:{origin.port}/team"})
    assert origin.seen[0]["headers"]["x-corp"] == SECRET
    for address, name in (("192.0.2.1", "origin.test"), ("127.0.0.1", "localhost")):
        with Origin(address) as plain:
            env = {"ANTHROPIC_BASE_URL": f"http://{name}:{plain.port}"}
            assert "list it under env.pass" in world.ringfort("run", "claude", env=env).stderr
            passing = world.policy(env={"pass": ["ANTHROPIC_CUSTOM_HEADERS"]})
            world.ringfort("run", *passing, "claude", env=env)
            assert [seen["headers"].get("x-corp") for seen in plain.seen] == [None, SECRET]


def test_header_that_repeats_the_key_takes_a_binding(world, api):  # noqa: F811
    fake_agent(world, f"{SEND} send -o /dev/null {MESSAGES}")
    world.env["ANTHROPIC_CUSTOM_HEADERS"] = f"X-Proxy-Key: Bearer {KEY}"
    assert '"header: X-Proxy-Key"' in world.ringfort("run", "claude").stderr
    binding = {"env": "ANTHROPIC_API_KEY", "hosts": ["api.anthropic.com"], "header": "X-Proxy-Key"}
    assert "X-Proxy-Key" not in world.ringfort("run", *world.policy(keys=[binding]), "claude").stderr
    assert [seen["headers"]["x-proxy-key"] for seen in api.seen] == [f"Bearer {PLACEHOLDER}", f"Bearer {KEY}"]


@pytest.mark.parametrize("text, cause", [(f"X Corp: {SECRET}", "no header can carry"),
                                         (f"X-Corp: {SECRET}\x01", "no header can carry"),
                                         (f"X-Corp: {SECRET * 1000}", "longer than 16384")],
                         ids=["name", "value", "length"])
def test_headers_that_cannot_be_sent_stop_the_run(world, text, cause):
    fake_agent(world, "true")
    world.env["ANTHROPIC_API_KEY"] = KEY
    said = world.ringfort("run", "claude", env={"ANTHROPIC_CUSTOM_HEADERS": text}, status=125).stderr
    assert cause in said and SECRET not in said
    world.ringfort("run", "claude", env={"ANTHROPIC_CUSTOM_HEADERS": f"X-Corp: {SECRET * 700}"})


def test_codex_learns_its_version_behind_a_shim(world):
    fake_agent(world, '[ "$1" = --version ] && exec echo codex-cli 9.8.7; '
               'echo "$RINGFORT_CODEX_VERSION ${@: -1}"', "codex")
    world.env["OPENAI_API_KEY"] = KEY
    assert world.ringfort("run", "codex", "a 'b' $c").stdout == "9.8.7 a 'b' $c\n"
    write(world.home / "tools/codex-package.json", '{"version": "1.2.3"}')
    assert world.ringfort("run", "codex", "a").stdout == "1.2.3 a\n"
    assert not re.search(r"command.*/bin/sh", world.ringfort("run", "--dry-run", "codex").stdout)
