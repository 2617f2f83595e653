"""`run --acp` with the real agents and adapters, a scripted model, and the protocol's SDK as the editor."""
import json
import os
import shutil
from pathlib import Path

import jsonschema
import pytest
from model import DONE, GEMINI_MODEL, Model
from twin import Internet, Twin
from twin_agents import KEY, add_to_path
from world import DECOY, RINGFORT, snapshot, write

pytestmark = pytest.mark.unsanitized
NPM = Path(os.environ["TRIAL_NPM"])
COMMAND = "echo ran-$((6 * 7)) | tee ran.txt"
PATCH = "*** Begin Patch\n*** Update File: a.txt\n@@\n-a\n+edited\n*** End Patch"
# The key's variable, the command outside with its variables, and steps that read, edit and run.
AGENTS = {
    "claude": ("ANTHROPIC_API_KEY", "CLAUDE_CODE_EXECUTABLE={} DISABLE_TELEMETRY=1 claude-agent-acp", [
        ("Read", {"file_path": "a.txt"}),
        ("Edit", {"file_path": "a.txt", "old_string": "a", "new_string": "edited"}), COMMAND]),
    "codex": ("OPENAI_API_KEY", "CODEX_PATH={} INITIAL_AGENT_MODE=agent-full-access "
              'DEFAULT_AUTH_REQUEST={{"methodId":"api-key"}} codex-acp', [
                  "cat a.txt", ("exec", f"text(await tools.apply_patch({json.dumps(PATCH)}))"), COMMAND]),
    "gemini": ("GEMINI_API_KEY", "GEMINI_CLI_TRUST_WORKSPACE=true {} --acp", [
        ("read_file", {"file_path": "a.txt"}),
        ("replace", {"file_path": "a.txt", "old_string": "a", "new_string": "edited",
                     "instruction": "Edit."}), COMMAND]),
}


def pytest_generate_tests(metafunc):
    """Gemini CLI is slow to start, so it loads a conversation only with --long."""
    takes_all = metafunc.config.getoption("--long") or "loaded" not in metafunc.function.__name__
    metafunc.parametrize("name", AGENTS if takes_all else ["claude", "codex"])


@pytest.fixture
def twin(world, authority, tmp_path, name):
    add_to_path(world, name)
    world.env["PATH"] = (f"{NPM}/nodejs/bin:{world.env['PATH']}:{NPM}/claude-agent-acp/node_modules/.bin:"
                         f"{NPM}/codex-acp/node_modules/.bin")
    world.env.update({AGENTS[name][0]: KEY, "GEMINI_MODEL": GEMINI_MODEL, "ACP_SDK": str(NPM / "sdk")})
    write(world.home / ".codex/config.toml", "[features]\nplugins = false\napi_key_model_discovery = false\n")
    with Internet(authority, tmp_path) as internet:
        yield Twin(world, internet)


def converse(twin, command, steps, prompt="first-prompt", session=""):
    twin.server.routes, twin.server.patterns = {}, {}
    model = Model(twin.server, steps)
    twin.server.patterns["*"] = lambda handler: handler.reply(b"{}", 404)
    done = twin.call(["node", Path(__file__).with_name("acp_editor.mjs"), prompt, session, *command])
    return {**json.loads(done.stdout), "model": model, "said": done.stderr}


def text_of(seen, kind="agent_message_chunk"):
    return "".join(update["content"]["text"] for update in seen["updates"] if update["sessionUpdate"] == kind)


def tool_calls(seen, project):
    """As the editor shows each in the end. Outside, Claude Code's adapter leaves a path relative."""
    calls = {}
    for update in seen["asked"] + seen["updates"]:
        shown = calls.setdefault(update.get("toolCallId"), {"output": ""})
        shown.update({key: update[key] for key in ("title", "kind", "status") if key in update})
        shown["output"] += update.get("_meta", {}).get("terminal_output", {}).get("data", "")
        for key in ("locations", "content") if "toolCallId" in update else ():
            if key in update:
                shown[key] = [{**item, "_meta": None, "terminalId": None,
                               "path": project / item.get("path", "")} for item in update[key]]
    return [shown for name, shown in calls.items() if name]


def assert_valid(lines):
    schema = json.loads((NPM / "sdk/node_modules/@agentclientprotocol/sdk/schema/v1/schema.json").read_text())
    calls = {"session/update": "SessionNotification",
             "session/request_permission": "RequestPermissionRequest"}
    answers = iter(["InitializeResponse", "LoadSessionResponse", "PromptResponse"])
    for message in map(json.loads, lines):
        kind = calls[message["method"]] if "method" in message else next(answers)
        jsonschema.Draft202012Validator({"$defs": schema["$defs"], "$ref": f"#/$defs/{kind}"}).validate(
            message.get("params", message.get("result")))


def test_a_prompt_reads_edits_and_runs_as_outside(world, twin, name):
    _, bare, steps = AGENTS[name]
    before = snapshot(world.project)
    inside = converse(twin, [RINGFORT, "run", "--acp", name], steps)
    assert snapshot(world.project) == before and inside["requests"] == []
    assert (inside["status"], inside["stopped"]["stopReason"]) == (0, "end_turn"), inside["said"]
    assert DONE in text_of(inside) and "`ringfort apply default`" in text_of(inside)
    assert inside["initialized"]["authMethods"] == [] and world.log("--deny") == []
    assert "ignored files are left out of the copy: .env" in text_of(inside)
    assert_valid(inside["lines"])
    heard = inside["model"].heard
    assert "policy.local" in heard and KEY not in heard and DECOY not in heard
    assert "ran-42" in inside["model"].results[2]
    world.ringfort("apply", "--yes")
    applied = snapshot(world.project)
    assert (world.read("a.txt"), world.read("ran.txt")) == ("edited\n", "ran-42\n")

    world.host("git checkout -q . && git clean -qf")
    outside = converse(twin, ["env", *bare.format(shutil.which(name, path=world.env["PATH"])).split()], steps)
    assert snapshot(world.project) == applied
    calls = tool_calls(inside, world.project)
    assert len(calls) == 3 and calls == tool_calls(outside, world.project)
    assert len(inside["asked"]) == len(outside["asked"])
    offers = [("modes" in seen["opened"], [item["id"] for item in seen["opened"].get("configOptions", [])])
              for seen in (inside, outside)]
    assert offers[1][0] and offers[0] == (
        (False, [item for item in offers[1][1] if item != "mode"]) if name == "codex" else offers[1])
    assert outside["initialized"]["authMethods"] and ("write" in outside["requests"]) == (name == "gemini")


def test_a_conversation_is_loaded_in_a_later_run(twin, name):
    command = [RINGFORT, "run", "--acp", name]
    first = converse(twin, command, [])
    second = converse(twin, command, [], "second-prompt", first["session"])
    assert "first-prompt" in text_of(second, "user_message_chunk")
    assert "first-prompt" in second["model"].heard and "second-prompt" in second["model"].heard
    assert_valid(second["lines"])
