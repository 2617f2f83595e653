"""--json on every command: real output against the shipped schema, and what it says."""
import json
import os
import re
from pathlib import Path

import jsonschema
import pytest

from asking import Shell, request
from origins import free_port
from outputs import SCHEMA, answer, checked, failure, validator
from team import Server
from test_team import errands
from world import PREFIX, wait_until, write

WITHOUT = {
    "attach": "its output is the run's",
    "exec": "its output is the command's",
    "shell": "its output is the shell's",
    "srt": "it has the options of its namesake",
    "ssh-proxy": "its output is sshd's",
    "team gateway": "it is a server",
}


def paths(changes):
    return [change["path"] for change in changes]


def test_every_command_has_json_and_a_shape_or_a_reason(world):
    commands = answer(world, "help")
    lacking = {command["name"] for command in commands
               if "--json" not in [option["name"] for option in command["options"]]}
    assert lacking <= set(WITHOUT)
    tests = "".join(file.read_text() for file in Path(__file__).parent.glob("test_*.py"))
    for name in {command["name"] for command in commands} - lacking - {"run"}:
        shape = name.replace(" ", "-")
        assert {"$ref": f"#/$defs/{shape}"} in SCHEMA["anyOf"], name
        assert re.search(rf'(answer\(\w+, "{name}"|checked\("{shape}")', tests), f"{name} is never checked"
        said = failure(world, name, "--no-such-option", "--json")
        assert said["kind"] == "invalid" and "--no-such-option" in said["message"]


def objects(schema):
    if isinstance(schema, dict) and "properties" in schema:
        yield schema
    for inner in schema.values() if isinstance(schema, dict) else schema if isinstance(schema, list) else []:
        yield from objects(inner)


def test_the_schema_is_installed_describes_each_field_and_takes_no_other(world):
    assert json.loads((PREFIX / "share/ringfort/output.schema.json").read_text()) == SCHEMA
    jsonschema.Draft202012Validator.check_schema(SCHEMA)
    extended = [SCHEMA["$defs"][name] for name in ("Work", "Request", "CallRequest", "Record")]
    for shape in objects(SCHEMA):
        assert all("description" in field for field in shape["properties"].values()), shape
        assert shape in extended or False in (shape.get("additionalProperties"),
                                              shape.get("unevaluatedProperties")), shape
    world.run("echo b > b.txt")
    status = answer(world, "status")
    assert validator(None).is_valid(status)
    for wrong in ({**status, "more": 1}, {**status, "changes": [{**status["changes"][0], "more": 1}]},
                  {**status, "running": "no"}, {key: status[key] for key in status if key != "tags"}):
        assert not validator("status").is_valid(wrong) and not validator(None).is_valid(wrong)


def test_failures_have_one_form_and_keep_their_exit_codes(world):
    assert "did you mean" in failure(world, "statsu")["message"]
    assert failure(world, "rm")["remedy"].startswith("usage:")
    assert checked("error", world.ringfort("status", "--bad", "--json", status=2).stdout)
    assert world.ringfort("status", "--bad", status=2).stdout == ""
    for command, words, status, kind in [
        ("status", ["nope"], 2, "not_found"), ("undo", [], 1, "not_found"), ("restore", [], 1, "not_found"),
        ("rewind", [], 1, "not_found"), ("stop", [], 1, "not_running"), ("publish", ["80"], 1, "not_running"),
        ("policy reload", [], 1, "not_running"), ("key remove", ["K"], 1, "not_found"),
        ("login forget", ["claude"], 1, "not_found"), ("approve", ["abcdef"], 2, "not_found"),
        ("policy compile", ["--policy", "nope"], 2, "not_found"), ("team sync", [], 2, "not_found"),
        ("run", ["--", "true"], 125, "invalid"),
        ("run", ["--dry-run", "--read", "/a/*", "true"], 125, "invalid"),
    ]:
        assert failure(world, command, *words, status=status)["kind"] == kind, command
    world.run("echo b > b.txt")
    for command in "apply", "discard":
        assert failure(world, command)["kind"] == "needs_yes"
    assert world.ringfort("run", "--", "echo", "--json").stdout == "--json\n"
    assert world.ringfort("run", "--bad", "echo", "--json", status=125).stdout == ""


def test_a_sandbox_s_life(world):
    assert answer(world, "sync")["sandbox"] is None and not answer(world, "discard")["removed"]
    world.run("echo b > b.txt; git add b.txt; git commit -qm b; git tag v1; echo x >> a.txt; echo s > .env")
    status = answer(world, "status")
    assert paths(status["changes"]) == ["a.txt", "b.txt"] and status["ignored"] == [".env"]
    assert answer(world, "diff", "--exit-code", status=1)["commits"][0]["subject"] == "b"
    assert answer(world, "ps")[0]["work"]["files"] == 2
    assert Path(answer(world, "path")["path"], "b.txt").read_text() == "b\n"
    assert answer(world, "fork", "default", "two") == {
        "sandbox": "two", "from": "default", "checkpoint": None}
    assert answer(world, "status")["others"]

    first = answer(world, "checkpoints", "default")[0]["id"]
    rewound = answer(world, "rewind", "default", "--to", first, "--yes")
    assert rewound["complete"] and rewound["checkpoint"]["id"] == first
    assert "b.txt" in paths(rewound["checkpoint"]["changes"])
    assert answer(world, "diff", "default", "--exit-code")["changes"] == []
    answer(world, "rewind", "default", "--to", rewound["undo"], "--yes")

    assert answer(world, "apply", "default", "--yes")["applied"]
    undone = answer(world, "undo")
    assert (undone["undone"], undone["sandbox"], undone["file_count"]) == (True, "default", 2)
    world.host("echo c > c.txt")
    assert answer(world, "sync", "default")["file_count"] == 1

    assert answer(world, "discard", "default", "--yes", "--path", "a.txt")["what"] == "a.txt in default"
    assert answer(world, "discard", "default", "--yes")["restorable"]
    assert answer(world, "rm", "two", "--yes")["removed"]
    assert [item["kind"] for item in answer(world, "restore", "--list")] == ["sandbox", "copy", "paths"]
    restored = answer(world, "restore", "two")
    assert restored["sandbox"] == "two" and restored["removal"]["kind"] == "sandbox"
    world.run("true", "--name", "default-2")
    world.run("touch new", "--name", "default-3")
    collected = answer(world, "gc", "--purge")
    assert {item["sandbox"]: item["outcome"] for item in collected["sandboxes"]} == {
        "default-2": "discarded", "default-3": "kept"}
    assert (collected["purged"], collected["restorable"]) == (2, 0)
    assert not answer(world, "rm", "two", "--yes", "--purge")["restorable"]


def test_conflicts_are_answers_and_not_failures(world):
    world.run("echo inside > a.txt")
    world.host("echo outside > a.txt")
    refused = answer(world, "apply", "--yes", status=1)
    assert (refused["applied"], refused["refusal"], refused["left"]) == (False, "conflict", ["a.txt"])
    world.host("git checkout a.txt")
    answer(world, "apply", "--yes")
    world.host("echo later > a.txt")
    undone = answer(world, "undo", status=1)
    assert (undone["undone"], undone["conflicts"], undone["file_count"]) == (False, ["a.txt"], 0)
    world.run("echo inside > src/lines.txt")
    world.host("echo outside > src/lines.txt")
    synced = answer(world, "sync", status=1)
    assert not synced["synced"] and synced["problems"][0].startswith("src/lines.txt")


def name_of(text):
    """As the manual says to read one."""
    if not text.startswith('"'):
        return text.encode()
    return text[1:-1].encode().decode("unicode_escape").encode("latin-1")


def test_any_file_name_comes_through_whole(world):
    names = [b"bad\xff", b"bad\\xff", b'"bad\\377"', b"line\nbreak", b"esc\x1b[2J\x7f", "é\u202e😀".encode(),
             b"half\xc3\\\n", b"surrogate\xed\xa0\x80"]
    world.python(f"for name in {names!r}:\n open(name, 'w').write('x'); open(name + b'.env', 'w').write('x')",
                 *world.policy(workspace={"hide": ["*.env"]}))
    for command, words in ("diff", []), ("apply", ["--yes", "--allow-flagged"]):
        printed = world.ringfort(command, "--json", *words).stdout
        assert not re.search("[\x00-\x09\x0b-\x1f]", printed)
        said = checked(command, printed)
        assert sorted(map(name_of, paths(said["changes"]))) == sorted(names)
        assert sorted(map(name_of, said["ignored"])) == sorted(name + b".env" for name in names)
    assert set(names) <= set(os.listdir(os.fsencode(world.project)))


def test_a_running_sandbox(world, origin):
    policy, port = world.policy(hosts=[{"host": "origin.test", "port": origin.port}]), free_port()
    shell = Shell(world, *policy)
    url = f"https://origin.test:{origin.port}/"
    assert shell.status(f"-d x {url}") == "403"
    asked = request(world, host="origin.test")["id"]
    assert answer(world, "requests")[0]["id"] == answer(world, "status")["requests"][0]["id"] == asked
    assert answer(world, "policy suggest")["suggestions"][0]["rule"]["host"] == "origin.test"
    assert answer(world, "approve", asked, "--save")["status"] == "saved"
    assert [each["status"] for each in answer(world, "requests", "--all")].count("saved") >= 1
    denied = answer(world, "deny", asked, "--reason", "no")
    assert (denied["id"], denied["status"], denied["answer"]) == (asked, "denied", "no")
    assert answer(world, "publish", f"{port}:3000") == {"sandbox": "default", "host": port, "inside": 3000}
    assert answer(world, "ps")[0]["published"] == [{"host": port, "inside": 3000}]
    world.policy(env={"set": {"A": "b"}})
    assert answer(world, "policy reload")["next_run"]
    assert failure(world, "rm", "default", "--yes")["kind"] == "busy"
    assert answer(world, "stop") == {"sandbox": "default"}
    lines = world.ringfort("log", "--json").stdout.splitlines()
    assert "deny" in [checked("log", line)["action"] for line in lines]


def test_policies(world):
    assert not answer(world, "init", "--print")["written"] and not (world.project / "ringfort.yaml").exists()
    assert answer(world, "init")["text"] == world.read("ringfort.yaml")
    assert failure(world, "init", status=1)["kind"] == "exists"
    write(world.project / "ringfort.yaml", "version: 1\nhosts: [{host: a.test}]\n")
    asked = answer(world, "trust", status=1)
    assert not asked["trusted"] and "a.test" in asked["adds"][0]
    assert failure(world, "policy compile", status=1)["kind"] == "refused"
    assert answer(world, "trust", "--yes")["trusted"]
    compiled = answer(world, "policy compile", "--agent", "claude")
    jsonschema.validate(compiled, json.loads((PREFIX / "share/ringfort/policy.schema.json").read_text()))
    assert "a.test" in [rule["host"] for rule in compiled["hosts"]]
    assert answer(world, "why", "GET", "https://a.test/")["line"] == 2
    assert answer(world, "why", "POST", "https://b.test/", status=1)["missing_rule"]
    boundary = write(world.root / "boundary.yaml", "version: 1\n")
    exceeding = answer(world, "policy check", "--boundary", boundary, status=1)
    assert exceeding["counterexample"]["host"] == "a.test"
    assert answer(world, "policy check", "--boundary", "ringfort.yaml")["result"] == "within"
    printed = world.ringfort("run", "--dry-run", "--json", "ls", "a b").stdout
    [planned] = checked("run-dry-run", printed)["sandboxes"]
    assert planned["command"] == ["ls", "a b"] and "RINGFORT_SANDBOX=default" in planned["environment"]
    assert {"kind": "read", "path": "/usr", "source": None} in planned["mounts"]
    assert not answer(world, "trust", "--revoke")["trusted"]
    imported = answer(world, "policy import", Path(__file__).parent / "foreign/openshell.yaml")
    assert imported["format"] == "openshell" and imported["notes"] and "version: 1" in imported["text"]


def test_this_machine(world):
    stored = answer(world, "key set", "--file", "TOKEN", input="made-up-value\n")
    assert stored == {"name": "TOKEN", "in": "file", "shadowed": False}
    assert [key["name"] for key in answer(world, "key list")] == ["TOKEN"]
    assert answer(world, "key remove", "TOKEN") == {"name": "TOKEN"}
    assert answer(world, "login set", "claude", "inside") in answer(world, "login list")
    assert "claude" in [agent["name"] for agent in answer(world, "agents") if agent["remembered"] == "inside"]
    assert answer(world, "login forget", "claude") == {"agent": "claude"}
    assert "env" in [item["item"] for item in answer(world, "setup", "--yes")["items"]]
    examined = answer(world, "doctor")
    assert examined["ready"] and "kernel" in [finding["layer"] for finding in examined["findings"]]
    assert answer(world, "verify", "--check")["verdict"] == "runnable"


@pytest.fixture
def own_server(world, tmp_path):
    with Server(tmp_path / "data") as server:
        yield server
        world.close()
        wait_until(lambda: not errands(world))


def test_a_team(world, own_server):
    assert answer(world, "team status", status=1) == {"enrolled": False}
    joined = answer(world, "team login", own_server.url, "--token-file", own_server.token_file)
    assert joined["role"] == "admin"
    assert failure(world, "team show", status=1)["kind"] == "not_found"
    file = write(world.root / "team.yaml", "version: 1\nhosts: [{host: a.test}]\n")
    published = answer(world, "team publish", file)
    assert published["revision"] == 1 and published["synced"]
    assert answer(world, "team show") == {"revision": 1, "policy": file.read_text(), "boundary": None}
    shell = Shell(world)
    shell("getent hosts unlisted.test")
    assert answer(world, "team status")["sandboxes"][0]["team_revision"] == 1
    shell.finish()
    assert answer(world, "team sync")["revision"] == 1
    lines = wait_until(lambda: world.ringfort("team", "log", "--json").stdout.splitlines())
    assert "unlisted.test" in [checked("team-log", line)["host"] for line in lines]
    made = answer(world, "team token create", "ci")
    assert answer(world, "team token revoke", made["id"]) == {"id": made["id"], "count": 1}
    assert [token["name"] for token in answer(world, "team token list") if token["revoked"]] == ["ci"]
    assert answer(world, "team logout")["was_enrolled"] and not answer(world, "team logout")["was_enrolled"]


def test_apply_lists_only_what_has_landed(world):
    world.run("git switch -qc topic; echo b > b.txt; git add b.txt; git commit -qm b; echo unsaved > a.txt")
    applied = answer(world, "apply", "--yes")
    assert applied["applied"] and (paths(applied["changes"]), applied["left"]) == (["b.txt"], ["a.txt"])
    assert paths(answer(world, "diff")["changes"]) == ["a.txt"] and world.read("a.txt") == "a\n"
    world.ringfort("rm", "default", "--yes")

    world.run(r"printf '\0inside' > blob; echo c > c.txt; echo d > d.txt")
    applied = answer(world, "apply", "--yes", "--path", "d.txt")
    assert (paths(applied["changes"]), applied["left"]) == (["d.txt"], ["blob", "c.txt"])
    write(world.project / "blob", b"\0outside")
    applied = answer(world, "apply", "--yes", "--markers", status=1)
    assert applied["applied"] and (paths(applied["changes"]), applied["left"]) == (["c.txt"], ["blob"])
    assert paths(answer(world, "diff")["changes"]) == ["blob"]
