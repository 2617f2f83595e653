"""`ringfort policy import`: what the result allows when it is run."""
import json
import re
from pathlib import Path

import pytest
from origins import Origin
from verdicts import (FILE_CASES, file_verdicts, network_case, plant, save_settings, settings,
                      url_verdicts)
from world import RINGFORT, write

SAMPLES = Path(__file__).parent / "foreign"


class Imported:
    def __init__(self, world, source, *flags, port=None, **options):
        """With a port, that stands for 443 in the file and in each URL."""
        self.port = port
        if port or not isinstance(source, Path):
            text = source.read_text() if isinstance(source, Path) else json.dumps(source)
            source = write(world.root / "foreign", re.sub(r"\b443\b", str(port or 443), text))
        done = world.ringfort("policy", "import", source, *flags, **options)
        self.world, self.text, self.said = world, done.stdout, done.stderr
        self.file = write(world.root / "imported.yaml", done.stdout)
        self.shell = [RINGFORT, "run", "--quiet", "--policy", self.file, "--", "bash", "-c"]
        self.noted = {line.split(": ")[1] for line in done.stderr.splitlines() if ": " in line}

    def compiled(self):
        return json.loads(self.world.ringfort("policy", "compile", "--json", "--policy", self.file).stdout)

    def check_urls(self, expected):
        expected = {re.sub(r"https://[^/]+", rf"\g<0>:{self.port}", url): verdict
                    for url, verdict in expected.items()}
        assert url_verdicts(self.world, self.shell, expected) == expected

    def check_files(self, expected):
        assert file_verdicts(self.world, self.shell, expected) == expected


@pytest.fixture
def secure(authority):
    with Origin("0.0.0.0", tls=authority.context()) as server:
        yield server


# test_srt.py holds the real sandbox-runtime to these same cases.
@pytest.mark.parametrize("case", FILE_CASES)
def test_srt_file_verdicts(world, case):
    filesystem, expected = FILE_CASES[case]
    plant(world, expected)
    Imported(world, save_settings(world, {}, filesystem)).check_files(expected)


def test_srt_network_verdicts(world):
    with Origin("0.0.0.0") as first, Origin("0.0.0.0") as second:
        network, expected = network_case(first.port, second.port)
        Imported(world, save_settings(world, network)).check_urls(expected)


def test_a_denial_that_cannot_be_kept_narrows_its_grant(world):
    plant(world, ["~/out/sub/f", "~/keys/a.pem"])
    imported = Imported(world, settings({}, {
        "allowWrite": [".", "~/out", "~/keys"], "denyWrite": ["~/out/sub/absent", "absent"],
        "denyRead": ["~/keys/*.pem"]}))
    assert {"filesystem.denyWrite[0]", "filesystem.denyWrite[1]", "filesystem.denyRead[0]"} <= imported.noted
    imported.check_files({"~/out/f": "rw", "~/out/sub/f": "r", "~/keys/later.pem": "", "a.txt": "r"})
    world.call([*imported.shell, "touch absent new"])
    world.ringfort("apply", "--yes")
    assert (world.project / "new").exists() and not (world.project / "absent").exists()


def test_a_grant_over_ringforts_own_files_is_narrowed(world):
    imported = Imported(world, settings({}, {"allowWrite": ["~"]}))
    assert "filesystem.allowWrite[0]" in imported.noted
    imported.check_files({"~/notes": "r", "a.txt": "rw"})


@pytest.mark.parametrize("key, value, hosts", [
    ("strictAllowlist", True, ["a.example.com", "b.example.com"]),
    ("httpProxyPort", 8080, []),
    ("deniedResolvedAddresses", ["203.0.0.0/16"], []),
    ("denyWrite", ["a.example.com/admin/**"], ["b.example.com"]),
])
def test_srt_filters_that_cannot_be_kept_drop_their_hosts(world, key, value, hosts):
    imported = Imported(world, settings({"allowedDomains": ["a.example.com", "b.example.com"], key: value}))
    policy = imported.compiled()
    assert [rule["host"] for rule in policy["hosts"] if rule["host"] not in policy["deny_hosts"]] == hosts
    assert (f"network.{key}" in imported.said) == (len(hosts) < 2)


def test_srt_denied_addresses_are_cut_out(world):
    policy = Imported(world, settings({"allowedDomains": ["a.example.com"], "deniedResolvedAddresses": [
        "10.64.0.0/10", "172.16.0.0/12", "fc00::/7", "169.254.0.0/16", "203.0.113.6/31"]})).compiled()
    assert policy["hosts"][0]["addresses"] == [
        "10.0.0.0/10", "10.128.0.0/9", "192.168.0.0/16", "100.64.0.0/10"]
    assert policy["deny_hosts"] == ["203.0.113.6", "203.0.113.7"]


def test_boundlane(world, secure):
    imported = Imported(world, SAMPLES / "boundlane.yaml", port=secure.port)
    assert imported.noted == {"paths.read_only[1]"}
    imported.check_urls({
        "https://web.test/": True, "-d x https://web.test/": False,
        "-d x https://api.github.com/repos/acme/app/issues": True,
        "https://api.github.com/repos/acme/app": True, "https://api.github.com/repos/acme": False,
        "https://api.github.com/user": False})


def test_boundlanes_default_hosts(world):
    def readable(source, *flags):
        hosts = Imported(world, source, *flags).compiled()["hosts"]
        return {rule["host"] for rule in hosts if rule.get("access") == "read-only"}

    others = {"pypi.org", "files.pythonhosted.org", "mirror.test"}
    assert readable({"version": 1}, "--from", "boundlane") == others | {"api.github.com"}
    assert readable(SAMPLES / "boundlane.yaml") == others | {"web.test"}
    assert readable({"version": 1, "name": "base"}) == set()


def test_openshell(world, secure):
    imported = Imported(world, SAMPLES / "openshell.yaml", port=secure.port)
    assert imported.noted == {
        "landlock", "filesystem_policy.read_only[4]", "network_policies.forge.endpoints[0].deny_rules[1]",
        "network_policies.forge.endpoints[1].rules[1]", "network_policies.watched.endpoints[0]",
        "network_policies.nobody.endpoints[0]"}
    imported.check_urls({
        "-X PUT https://api.github.com/x": True, "-X DELETE https://api.github.com/x": False,
        "-d x https://api.github.com/admin": True, "-d x https://api.github.com/admin/x": False,
        "https://api.github.com/search?scope=private": False,
        "https://a.wild.test/repos/x": True, "https://a.wild.test/repos": False,
        "https://b.a.wild.test/repos/x": False, "https://a.wild.test/find?q=b": False,
        "-X DELETE https://web.test/": True, "https://other.test/": False, "https://pypi.org/": False})
    fetch = f"import urllib.request as r; r.urlopen('https://api.github.com:{secure.port}/')"
    world.call([*imported.shell, f'python3 -c "{fetch}"'], status=1)


def openshell(*endpoints, **rest):
    listed = [{"host": "web.test", "port": 443, **endpoint} for endpoint in endpoints]
    return {"version": 1, "network_policies": {"p": {"endpoints": listed, "binaries": [{"path": "/**"}]}},
            **rest}


def test_openshell_endpoints_that_limit_each_other(world, secure):
    rest = {"protocol": "rest", "enforcement": "enforce"}
    get, post, delete = "https://web.test/a/x", "-d x https://web.test/a/x", "-X DELETE https://web.test/a/x"
    beside = "-d x https://web.test/b"
    for policy, allowed in (
        (openshell({**rest, "access": "full"}), [get, post, delete, beside]),
        (openshell({}, {**rest, "access": "read-only"}), [get]),
        (openshell({"protocol": "rest", "access": "read-only", "path": "/a/**"}), [get, post, delete]),
        (openshell({**rest, "access": "read-write"}, {**rest, "access": "read-only", "path": "/a/**"}),
         [get]),
        (openshell({**rest, "access": "full"}, {**rest, "protocol": "graphql", "path": "/a/x"}), [beside]),
        (openshell({**rest, "access": "full"}, {**rest, "host": "w*.web.test", "access": "full"},
                   {**rest, "deny_rules": [{"method": "POST", "path": "/a/[xy]"}]}), [get, delete, beside]),
        (openshell({**rest, "access": "full", "allowed_ips": ["10.0.0.0/8"]}), []),
        (openshell({**rest, "access": "full"},
                   network_middlewares={"m": {"endpoints": {"include": ["*.test"]}}}), []),
    ):
        Imported(world, policy, port=secure.port).check_urls(
            {url: url in allowed for url in (get, post, delete, beside)})


def imported_answers(world, endpoints, questions):
    """Which of the questions to `why` are allowed, and the keys that the import remarked on."""
    imported = Imported(world, openshell(*({"enforcement": "enforce", **endpoint} for endpoint in endpoints)))
    answers = {question: world.ringfort("why", *question.replace(" /", " web.test/").split(), "--policy",
                                        imported.file,
                                        status=None).returncode for question in questions}
    assert answers == {question: int(not allowed) for question, allowed in questions.items()}, imported.text
    return {key.removeprefix("network_policies.p.endpoints") for key in imported.noted}


def test_openshell_graphql(world):
    rules = [{"operation_type": "query"}, {"operation_type": "Mutation", "fields": ["create*", "a?"]},
             {"operation_type": "*", "operation_name": "Named", "fields": ["named"]}]
    graphql = {"protocol": "graphql", "path": "/g", "rules": [{"allow": rule} for rule in rules],
               "deny_rules": [{"operation_type": "*", "fields": ["createKey"]}]}
    always = {"GRAPHQL /g query.a": True, "GRAPHQL /g query.createKey": False,
              "GRAPHQL /g mutation.createKey": False,
              "GRAPHQL /g mutation.ab": False, "GRAPHQL /g mutation.named": False,
              "GRAPHQL /g subscription.a": False,
              "GRAPHQL /g mutation.other --method GET": False, "POST /g": False}
    lost = {"[0].rules[1]", "[0].rules[2]"}
    assert imported_answers(world, [graphql], {**always, "GRAPHQL /g mutation.createIssue": True,
                                               "GRAPHQL /x query.a": False}) == lost
    assert imported_answers(world, [graphql, {"protocol": "rest", "access": "read-only"}],
                            {**always, "GRAPHQL /g mutation.createIssue": True, "GET /x": True}) == lost
    assert imported_answers(world, [graphql, {"protocol": "rest", "access": "full"}],
                            {**always, "GRAPHQL /g mutation.createIssue": False,
                             "POST /x": True}) == {*lost, "[0]"}
    widened = {"protocol": "graphql", "access": "read-write", "deny_rules": [
        {"operation_type": "mutation", "operation_name": "Admin*", "fields": ["a"]},
        {"operation_type": "query", "fields": ["[ab]"]}]}
    assert imported_answers(world, [widened], {
        "GRAPHQL /x mutation.b": True, "GRAPHQL /x mutation.a": False, "GRAPHQL /x query.a": False,
        "GRAPHQL /x subscription.a": False}) == {"[0].deny_rules[0]", "[0].deny_rules[1]"}


def test_openshell_mcp(world):
    def call(**more):
        return {"method": "tools/call", **more}

    rules = [{"method": "initialize"}, {"method": "resources/list"}, call(tool="search_*"),
             call(tool={"any": ["a", "b"]}),
             call(params={"name": "c"}), call(params={"name": "d", "arguments.x": "1"})]
    mcp = {"protocol": "mcp", "path": "/m", "rules": [{"allow": rule} for rule in rules],
           "deny_rules": [call(tool="search_keys")]}
    allowed = ["search_web", "a", "b", "c", "method:resources/list"]
    refused = ["search_keys", "search_a.b", "d", "other", "method:resources/read", "method:prompts/get"]
    assert imported_answers(world, [mcp], {f"MCP /m {name}": name in allowed
                                           for name in allowed + refused}) == {"[0]", "[0].rules[5]"}
    profile = {"protocol": "mcp", "path": "/m", "mcp": {"allow_all_known_mcp_methods": True},
               "deny_rules": [{"tool": "drop"}]}
    assert imported_answers(world, [profile], {"MCP /m a.b": True, "MCP /m method:resources/read": True,
                                               "MCP /m drop": False}) == set()
    assert imported_answers(world, [{**profile, "deny_rules": []}],
                            {"MCP /m drop": True, "MCP /m method:other": False}) == set()
    assert imported_answers(world, [{**profile, "rules": [{"allow": {"tool": "a"}}]}],
                            {"MCP /m a": True, "MCP /m b": False}) == set()
    assert imported_answers(world, [{**profile, "deny_rules": [{"method": "tools/list"}]}],
                            {"MCP /m a": False}) == {"[0]"}
    assert imported_answers(world, [mcp, {"protocol": "rest", "access": "full"}],
                            {"MCP /m other": False, "POST /m": False, "POST /x": True}) == {"[0]"}
    rest = {"protocol": "rest", "rules": [{"allow": {"method": "MCP", "path": "/m a"}}]}
    assert imported_answers(world, [rest], {"MCP /m a": False}) == {"[0].rules[0]"}


def test_nono(world, secure, authority):
    files = {"~/data/f": "r", "~/data/private/f": "", "~/data/private/inner/f": "", "~/out/f": "rw",
             "~/drop/f": "", "~/mac/f": "", "~/.aws/config": "", "~/notes": "", "a.txt": "rw"}
    plant(world, files)
    imported = Imported(world, SAMPLES / "nono.json", port=secure.port)
    assert imported.noted == {"session_hooks", "filesystem.read[2]", "filesystem.write[0]",
                              "network.allow_domain[2]", "environment.allow_vars[3]"}
    imported.check_files(files)
    imported.check_urls({
        f"--cacert <(echo '{authority.certificate.read_text()}') -d x https://b.a.wild.test/": True,
        "-k https://wild.test/": False, "https://api.github.com/repos": True,
        "-k https://api.github.com/user": False})
    assert imported.compiled()["env"] == {"pass": ["KEPT"], "set": {"CI": "1"}}


def test_nono_bases_and_keys(world):
    plant(world, ["~/data/private/f"])
    profile = {"extends": ["base"], "filesystem": {"read": ["~/data"]}, "workdir": {"access": "read"},
               "network": {"credentials": ["anthropic"]}}
    unknown = Imported(world, profile)
    assert "extends" in unknown.noted and unknown.compiled()["files"]["read"] == []
    base = write(world.home / ".config/nono/profiles/base.json",
                 json.dumps({"filesystem": {"deny": ["~/data/private"]}}))
    imported = Imported(world, profile)
    policy = imported.compiled()
    assert "network" in imported.noted
    assert (policy["files"]["read"], policy["files"]["deny"]) == ([f"{world.home}/data"],
                                                                  [f"{world.home}/data/private"])
    assert [(key["env"], key["hosts"], key["header"]) for key in policy["keys"]] == [
        ("ANTHROPIC_API_KEY", ["api.anthropic.com"], "x-api-key")]
    write(base, json.dumps({"network": {"block": True}}))
    assert Imported(world, profile).compiled()["hosts"] == []
    write(base, json.dumps({"extends": "base2"}))
    write(base.with_name("base2.json"), json.dumps({"extends": "base"}))
    assert "circle" in Imported(world, profile, status=2).said


@pytest.mark.parametrize("sample", sorted(path.name for path in SAMPLES.iterdir()))
def test_files_as_people_save_them(world, sample):
    text = (SAMPLES / sample).read_text()
    results = {Imported(world, write(world.root / "saved", saved)).text for saved in (
        text, text.encode("utf-8-sig"), text.replace("\n", "\r\n").encode("utf-16"),
        b"\xfe\xff" + text.encode("utf-16-be"), text.replace("github.com", "GitHub.com"))}
    assert len(results) == 1 and "github.com" in results.pop()
    legacy = write(world.root / "saved", ("#é\n" + text).encode("cp1252"))
    assert "UTF-8" in Imported(world, legacy, status=2).said


@pytest.mark.parametrize("text, cause", [
    ("", "is empty"),
    ("version: 1\n", "--from"),
    ("version: 1\nfiles: {read: [/]}\n", "ringfort policy already"),
    ('{"meta": {}, "filesystem": {"denny": []}}', 'filesystem.denny: unknown key; did you mean "deny"'),
    ('{"meta": {}, "meta": {}}', "duplicate"),
    ("version: 1\nhosts: [{host: 'https://a.test/', access: read-only}]\n", "hosts[0]"),
    ("version: 1\nnetwork_policies: {a: {endpoints: [{host: a.test}]}}\n", "needs a port"),
    ('{"meta": ' + "[" * 100000, "nested more than"),
    ('{"meta": [' + "{}," * 1000000 + "{}]}", "values"),
    ('{"meta": ' + "/* " * 1000000, "values"),
    (" " * (5 << 20), "larger than"),
], ids=lambda value: value[:20])
def test_a_bad_file_is_refused_with_its_cause(world, text, cause):
    imported = Imported(world, write(world.root / "bad", text), status=2)
    assert cause in imported.said and imported.text == ""


def test_a_files_text_stays_text(world):
    imported = Imported(world, {**settings(), "x\nhosts: [{host: evil.test}]\x1b[2J\u2028y: 1": 1})
    assert imported.compiled()["hosts"] == [] and "\x1b" not in imported.text + imported.said
