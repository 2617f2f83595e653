"""GRAPHQL, MCP and PUSH lines outside the gateway: files, `why`, boundaries, requests and the log."""
import json
import shlex

import pytest
from asking import Shell, request, requests
from test_mcp_http import Client, call
from test_push_lines import refs, served  # noqa: F401
from test_why import why
from world import write

RULES = """version: 1
defaults: false
hosts:
  - host: a.test
    allow: [GRAPHQL /graphql query.*, MCP /mcp *, PUSH /me/app.git refs/heads/agent/**]
  - {host: a.test, allow: [], deny: [MCP /mcp delete_*]}
"""


def policy(world, name="p.yaml", **rule):
    return write(world.root / name,
                 json.dumps({"version": 1, "defaults": False, "hosts": [{"host": "a.test", **rule}]}))


@pytest.fixture
def url(origin):
    return f"https://origin.test:{origin.port}"


@pytest.fixture
def listed(origin):
    return {"host": "origin.test", "port": origin.port, "allow": ["GRAPHQL /graphql query.*"],
            "deny": ["GRAPHQL /graphql mutation.drop"]}


def posting(url, document):
    return f"--json {shlex.quote(json.dumps({'query': document}))} {url}/graphql"


@pytest.mark.parametrize("question, line, missing", [
    ("GRAPHQL a.test/graphql query.viewer", 4, None),
    ("graphql a.test/graphql mutation.a query.b mutation.c", None,
     '["GRAPHQL /graphql mutation.a", "GRAPHQL /graphql mutation.c"]'),
    ("MCP a.test/mcp search", 4, None),
    ("MCP a.test/mcp --method GET", 4, None),
    ("MCP a.test/mcp search Delete_all", 6, None),
    ("MCP b.test/mcp search", None, '["MCP /mcp search"]'),
    ("PUSH a.test/me/app.git refs/heads/agent/x", 4, None),
    ("PUSH a.test/me/app.git refs/heads/main", None, '["PUSH /me/app.git refs/heads/main"]'),
    ("PUSH a.test/me/app.git :refs/heads/agent/x", None, None),
])
def test_why_answers_for_operations(world, question, line, missing):
    path = write(world.root / "p.yaml", RULES)
    found = why(world, *question.split(), "--policy", path, status=int(line != 4))
    assert found["line"] == line and bool(found["missing_rule"]) == bool(missing)
    if missing:
        assert missing in found["missing_rule"]
        why(world, *question.split(), "--policy", write(path, f"{RULES}  - {found['missing_rule']}\n"),
            status=0)


def test_why_says_what_a_question_lacks(world):
    flags = "--policy", write(world.root / "p.yaml", RULES)
    assert "why GRAPHQL URL OPERATION" in why(world, "POST", "a.test/graphql", *flags, status=1)["note"]
    for question, cause in (("GRAPHQL a.test/graphql", "needs an operation"),
                            ("GRAPHQL a.test viewer", "query.FIELD"),
                            ("PUSH a.test/r main", "named in full"),
                            ("MCP a.test/mcp *", "name one operation"),
                            ("POST a.test/graphql query.a", "only a question"),
                            ("read a.txt query.a", "only a question")):
        assert cause in world.ringfort("why", *question.split(), *flags, status=2).stderr


def test_lines_are_written_back_and_a_bad_one_is_named(world):
    lines = ["GRAPHQL /graphql query.*", "MCP /mcp a/b", "PUSH /me/app.git refs/heads/**"]
    compiled = world.ringfort("policy", "compile", "--json", "--policy",
                              policy(world, allow=lines, deny=lines[1:]))
    assert [(rule["allow"], rule["deny"])
            for rule in json.loads(compiled.stdout)["hosts"]] == [(lines, lines[1:])]
    for line, cause in ("PUSH /hooks", "three words"), ("MCP /mcp a b",
                                                        "three words"), ("POST /graphql query.*",
                                                                         "third word"):
        said = world.ringfort("policy", "compile", "--policy", policy(world, deny=[line]), status=2).stderr
        assert "p.yaml:1:" in said and line in said and cause in said
    keyed = world.policy(keys=[{"env": "TOKEN", "hosts": ["a.test"], "paths": lines[:1]}])
    assert "a key goes by method and path" in world.ringfort("policy", "compile", *keyed, status=2).stderr


@pytest.mark.parametrize("inner, outer, wider, operation", [
    ({"allow": ["GRAPHQL /g mutation.a"]}, {"allow": ["GRAPHQL /g query.*"]}, {"allow": ["POST /g"]},
     "mutation.a"),
    ({"allow": ["PUSH /r refs/heads/**"]}, {"access": "full", "deny": ["PUSH /r.git refs/heads/main"]},
     {"access": "full", "deny": ["PUSH /r.git refs/tags/*"]}, "refs/heads/main"),
    ({"allow": ["MCP /m a"]}, {"allow": ["POST /m"]}, {"allow": ["* /m"]}, None),
    ({"access": "read-only"}, {"access": "full", "deny": ["GRAPHQL /g mutation.a"]},
     {"access": "full", "deny": ["PUSH /r **"]}, "mutation.a"),
])
def test_why_confirms_a_counterexample(world, inner, outer, wider, operation):
    path, boundary = policy(world, **inner), policy(world, "b.yaml", **outer)
    found = json.loads(world.ringfort("policy", "check", path, "--boundary", boundary, "--json",
                                      status=1).stdout)
    assert found["counterexample"]["operation"] == operation
    why(world, *shlex.split(found["why"]), "--policy", path, status=0)
    why(world, *shlex.split(found["why"]), "--boundary", boundary, status=1)
    world.ringfort("policy", "check", path, "--boundary", policy(world, "b.yaml", **wider))


def test_a_project_needs_trust_for_another_operation_or_a_lost_denial(world):
    def use(allow, deny):
        write(world.project / "ringfort.yaml", json.dumps({"version": 1, "hosts": [
            {"host": "a.test", "allow": [f"MCP /mcp {allow}"], "deny": [f"MCP /mcp {deny}"]}]}))

    use("get_*", "get_key")
    assert "MCP /mcp get_*" in world.run("true", status=125).stderr
    world.ringfort("trust", "--yes")
    world.run("true")
    use("get_*", "get_other")
    assert "the denial of MCP /mcp get_key" in world.ringfort("trust", status=1).stdout


def test_a_refused_message_is_asked_for_whole_and_logged_without_arguments(world, origin, url, listed):
    both = posting(url, 'mutation { a(text: "an-argument") b }')
    shell = Shell(world, *world.policy(hosts=[listed]))
    assert shell.status(posting(url, "{ viewer }")) == "200"
    for words in both, both, posting(url, "mutation { a drop }"):
        shell.status(words)
    asked = request(world, count=2)
    assert asked["rule"].endswith('allow: ["GRAPHQL /graphql mutation.a", "GRAPHQL /graphql mutation.b"]}')
    assert (asked["method"], asked["path"], asked["operation"]) == ("GRAPHQL", "/graphql", "mutation.a")
    assert len(origin.seen) == 1 and shell.local("/v1/denials")["denials"][-1]["operation"] == \
        "mutation.a mutation.b"
    world.ringfort("approve", asked["id"])
    for words in both, posting(url, "mutation { c }"):
        shell.status(words)
    assert len(origin.seen) == 2
    said = shell.finish()
    assert "/graphql mutation.c" in said and [each["operation"] for each in requests(world)] == ["mutation.c"]

    records = [each for each in world.log() if each["kind"] == "http"]
    assert [(each["action"], each["protocol"], each["operation"]) for each in records] == [
        ("allow", "GRAPHQL", "query.viewer"), *[("deny", "GRAPHQL", "mutation.a mutation.b")] * 2,
        ("deny", "GRAPHQL", "mutation.drop"), ("allow", "GRAPHQL", "mutation.a mutation.b"),
        ("deny", "GRAPHQL", "mutation.c")]
    assert "/graphql mutation.drop by /usr/bin/curl: a deny rule matches this operation" in \
        world.ringfort("log").stdout
    last = json.loads(world.ringfort("log", "--deny", "--ocsf").stdout.splitlines()[-1])
    assert last["http_request"]["http_method"] == "POST" and last["unmapped"]["operation"] == "mutation.c"
    assert '"mutation.drop"' in world.ringfort("events").stdout
    suggested = json.loads(world.ringfort("policy", "suggest", "--json",
                                          *world.policy(hosts=[listed])).stdout)
    assert [each["rule"]["allow"] for each in suggested["suggestions"]] == [
        [f"GRAPHQL /graphql mutation.{name}" for name in "abc"]]
    world.call(["grep", "-r", "an-argument", world.sandbox() / "logs"], status=1)


def test_a_held_message_goes_on_with_its_key_once_approved(world, origin, url, listed):
    world.env["TOKEN"] = "made-up-token-value"
    key = {"env": "TOKEN", "hosts": [f"origin.test:{origin.port}"], "paths": ["POST /graphql"]}
    shell = Shell(world, *world.policy(hosts=[listed], keys=[key], unlisted="ask"))
    requests(world)
    shell.send(f"curl -s -o /dev/null -w '%{{http_code}}' -H \"Authorization: Bearer $TOKEN\" "
               f"{posting(url, 'mutation { a b }')}")
    asked = request(world, held=1)
    assert asked["key"] == "TOKEN" and not origin.seen
    world.ringfort("approve", asked["id"])
    assert shell.output() == "200" and origin.seen[0]["headers"]["authorization"] == \
        "Bearer made-up-token-value"


def test_a_push_waits_and_a_part_of_a_denied_one_is_asked_for_by_itself(world, origin, served):  # noqa: F811
    rule = {"host": "origin.test", "port": origin.port, "allow": ["PUSH /git/app.git refs/heads/agent/**"]}
    shell = Shell(world, *world.policy(hosts=[rule], unlisted="ask"))
    requests(world)
    shell.send("git commit -q --allow-empty -m one; git push origin HEAD:main HEAD:new 2>&1")
    world.ringfort("deny", request(world, held=1)["id"], "--reason", "not main")
    assert "not main" in shell.output()
    shell.send("git push -q origin HEAD:new && echo pushed")
    asked = request(world, held=1)
    assert asked["rule"].endswith('allow: ["PUSH /git/app.git refs/heads/new"]}')
    world.ringfort("approve", asked["id"])
    assert shell.output() == "pushed" and refs(world, served) == ["main=first", "new=one", "theirs=first"]


def test_an_approved_tool_brings_no_other_and_the_person_is_told_what_it_does_bring(world, origin):
    client = Client(world, origin, {"deny": ["MCP /mcp erase"]})
    origin.routes["/mcp"] = lambda handler: handler.reply(b"{}")
    assert client.ask(call("create"))[1]["result"]["isError"]
    asked = request(world, operation="create")
    assert "resources and prompts" in world.ringfort("requests").stdout and not origin.seen
    world.ringfort("approve", asked["id"])
    assert client.ask(call("create")) == (200, {})
    assert client.ask(call("create_more"))[1]["result"]["isError"] and len(origin.seen) == 1


def test_the_agent_proposes_operations(world, origin, url, listed):
    shell = Shell(world, *world.policy(hosts=[listed]))

    def propose(**words):
        return shell.local("/v1/proposals", {"host": "origin.test", "port": origin.port, **words})

    for line, cause in (("GRAPHQL /graphql mutation.drop", "a deny rule matches this operation"),
                        ("GRAPHQL /graphql query.a", "would add nothing"),
                        ("MCP /graphql a", "cannot be read as"),
                        ("MCP /mcp", "three words")):
        assert cause in propose(allow=[line])["rejection_reasons"][0]
    [first] = propose(method="GRAPHQL", path="/graphql", operation="mutation.a")["accepted_chunk_ids"]
    [second] = propose(allow=["GRAPHQL /graphql mutation.*"])["accepted_chunk_ids"]
    assert first != second
    world.ringfort("approve", second)
    for name in "b", "drop":
        shell.status(posting(url, f"mutation {{ {name} }}"))
    assert len(origin.seen) == 1
