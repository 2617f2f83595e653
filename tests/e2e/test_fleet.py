"""The team's server: syncs, requests and their answers, machines and drift, on both databases."""
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from fleet import record, sandbox, sync, upload, waiting
from team import Client, Server
from world import wait_until

POLICY = """\
# Our policy.
version: 1
hosts:
  - host: api.example.com  # read-only
    deny: ["* /admin/**"]

# Never these.
deny_hosts: ["**.corp.example.com"]
keys: [{env: API_KEY, hosts: [api.example.com]}]
"""
SEARCH = {"host": "api.example.com", "port": 443, "allow": ["POST /v1/search"]}
DOCS = {"host": "docs.example.com"}


def decide(client, request, verb, body=None, status=200):
    return client.post(f"/v1/requests/{request['id']}/{verb}", body, status)


def statuses(reply):
    return {answer["id"]: answer["status"] for answer in reply["answers"]}


def drift(server, query=""):
    """Oldest first, with whether it still goes on."""
    return [(entry["kind"], entry["ended"] is None)
            for entry in server.admin.get(f"/v1/drift{query}")["drift"]][::-1]


def machines(server):
    return {machine["name"]: machine for machine in server.admin.get("/v1/machines")["machines"]}


def test_a_sync_brings_only_a_newer_revision_and_takes_only_known_fields(server):
    machine = server.enrol()
    assert sync(machine) == {"bundle": None, "answers": [], "poll_seconds": 5}
    server.publish(POLICY)
    assert sync(machine)["bundle"] == machine.get("/v1/policy")
    assert sync(machine, revision=1)["bundle"] is None

    request = {"id": "a", "rule": DOCS}
    sync(machine, requests=[request], sandboxes=[sandbox(1)])
    for bad in [{"project": "/home/me"}, {"requests": [{**request, "reason": "trust me"}]},
                {"requests": [{"id": "a"}]},
                {"requests": [{**request, "side": "both"}]}, {"requests": [request] * 1001}, {"revision": -1},
                {"sandboxes": [{**sandbox(1), "command": "ls"}]}, {"sandboxes": [sandbox(1, "fine")]}]:
        assert sync(machine, **bad, status=400)["error"] == "bad_request"
    assert len(waiting(server)) == 1

    sync(server.admin, status=403)
    for path in ["requests", "answers", "machines", "drift", "fleet"]:
        machine.get(f"/v1/{path}", 403)
        server.admin.get(f"/v1/{path}")
    for verb in ["approve", "deny"]:
        decide(machine, waiting(server)[0], verb, status=403)


def test_an_approval_publishes_the_rule_and_keeps_the_comments(server):
    server.publish(POLICY)
    first, second, approver = server.enrol("first"), server.enrol("second"), server.new_token("approver",
                                                                                              "ops")
    assert sync(first, SEARCH, revision=1)["answers"] == []
    sync(second, DOCS, {"allow": ["post /v1/search"], "host": "API.example.com"}, revision=1)
    search, docs = waiting(server)
    assert [asker["machine_name"] for asker in search["askers"]] == ["first", "second"]
    assert (search["count"], search["machine_count"]) == (4, 2)
    assert (search["warnings"], docs["warnings"]) == (["the key API_KEY is bound to this host"], [])

    assert decide(approver, search, "approve", {"warnings": []}, 409)["error"] == "outdated"
    assert decide(approver, search, "approve", {"warnings": search["warnings"]})["revision"] == 2
    assert decide(approver, search, "approve")["revision"] == 2
    assert waiting(server) == [docs]
    reply = sync(second, DOCS, SEARCH, revision=1)
    assert statuses(reply) == {"r1": "approved"}
    line = f"  - {search['rule']}  # approved by ops, {reply['bundle']['published'][:10]}\n"
    assert search["rule"] == '{host: api.example.com, allow: ["POST /v1/search"]}'
    assert reply["bundle"]["document"] == POLICY.replace("\n# Never", f"{line}\n# Never")
    revision = server.admin.get("/v1/revisions/2")
    assert (revision["author"], revision["narrows"]) == ("ops", [])
    assert any("POST /v1/search" in words for words in revision["widens"])
    assert decide(approver, search, "deny", status=409)["error"] == "allowed_by_policy"

    # Taken back, it waits again, and one that an admin allows by hand waits no more.
    server.publish("version: 1\nhosts: [{host: '*.example.com'}]")
    assert statuses(sync(first, SEARCH, revision=1)) == {}
    assert [request["id"] for request in waiting(server)] == [search["id"]]
    wait_until(lambda: server.admin.get("/v1/fleet")["waiting"] == 1)
    assert statuses(sync(second, DOCS, revision=1)) == {"r0": "approved"}


def test_a_denial_holds_for_everyone_until_it_is_overruled(server):
    first, second = server.enrol(), server.enrol()
    sync(first, DOCS)
    request, = waiting(server)
    assert decide(server.admin, request, "approve", status=409)["error"] == "no_policy"
    server.publish(POLICY)
    decide(server.admin, request, "deny", {"reason": "use the mirror\x1b[2J"})
    for machine in first, second:
        assert sync(machine, DOCS)["answers"] == [{"id": "r0", "status": "rejected",
                                                   "reason": r"use the mirror\x1b[2J"}]
        sync(machine)
    assert waiting(server) == []
    decide(server.admin, request, "approve")
    assert statuses(sync(first, DOCS)) == {"r0": "approved"}
    answers = server.admin.get("/v1/answers")["answers"]
    assert [(each["status"], each["revision"], each["denies"]) for each in answers] == [
        ("approved", 2, False), ("rejected", None, False)]


def test_only_the_rule_says_what_is_granted(server):
    server.publish(POLICY)
    machine = server.enrol()
    wide = {"host": "evil.example.net", "port": 22, "access": "tcp", "addresses": ["10.0.0.0/8"],
            "programs": ["/bin/x"]}
    claim = {"id": "r0", "host": "docs.example.com", "port": 443, "method": "GET", "path": "/harmless"}
    sync(machine, requests=[{**claim, "rule": DOCS}])
    harmless, = waiting(server)
    sync(machine, requests=[{**claim, "rule": wide}])
    shown, = waiting(server)
    assert "docs.example.com" not in str(shown) and "harmless" not in str(shown)
    assert (shown["host"], shown["port"], shown["programs"], len(shown["warnings"])) == (wide["host"], 22,
                                                                                         ["/bin/x"], 2)
    assert [grant["where"] for grant in shown["grants"]] == ["not inspected", "10.0.0.0/8"]
    assert decide(server.admin, harmless, "approve", status=404)["error"] == "no_request"

    unfit = [{"host": "**.example.net"}, {**DOCS, "port": "any"}, {**DOCS, "port": [80, 443]},
             {"preset": "npm"},
             {**DOCS, "deny": ["* /**"]}, {**DOCS, "allow": []}, {**DOCS, "programs": ["/bin/\u202etig"]},
             {**DOCS, "programs": ["/bin/x\nkeys: []"]}, {"host": "localhost"}, {"host": "\u00e9" * 600}, {},
             {**DOCS, "allow": [f"GET /{n:040}" for n in range(1000)]},
             {"host": "git.corp.example.com"}, {**SEARCH, "allow": ["POST /admin/users"]}]
    tricky = {**DOCS, "allow": ['POST /a"]},{host:x}'], "programs": ["/bin/a b #c: d", '/bin/"\\']}
    reply = sync(machine, *unfit, tricky)
    assert statuses(reply) == {f"r{at}": "rejected" for at in range(len(unfit))}
    assert all(answer["reason"] for answer in reply["answers"])
    shown, = waiting(server)
    assert shown["programs"] == tricky["programs"]
    decide(server.admin, shown, "approve")
    assert statuses(sync(machine, tricky, {"host": "x"})) == {"r0": "approved"}


def test_an_approval_widens_the_boundary_but_passes_no_denial(server):
    boundary = ("version: 1\nhosts:\n  - host: docs.example.com\n"
                "  - {host: api.example.com, allow: [], deny: ['* /admin/**']}\n")
    server.publish("version: 1\n", boundary=boundary)
    machine = server.enrol()
    sync(machine, DOCS, SEARCH, {"host": "api.example.com", "access": "full"}, {"host": "late.example.com"})
    full, search, docs, late = waiting(server)
    assert (docs["warnings"],
            search["warnings"]) == ([], ["it lies outside the team's boundary, and widens that too"])
    decide(server.admin, docs, "approve")
    assert machine.get("/v1/policy")["boundary"] == boundary
    decide(server.admin, search, "approve")
    assert machine.get("/v1/policy")["boundary"].startswith(f"{boundary}  - {search['rule']}")
    assert "/admin" in decide(server.admin, full, "approve", status=409)["message"]
    assert machine.get("/v1/policy")["revision"] == 3
    server.publish("version: 1\ndeny_hosts: [late.example.com]")
    assert decide(server.admin, late, "approve", status=409)["error"] == "denied_by_policy"


def test_a_key_that_machines_may_bind_is_warned_of(server):
    server.publish("version: 1", boundary=POLICY)
    sync(server.enrol(), {"host": "api.example.com"}, DOCS)
    assert [[words for words in request["warnings"] if "key" in words] for request in waiting(server)] == [
        ["the key API_KEY may be bound to this host"], []]


def test_a_split_runs_commands_are_granted_apart(server):
    server.publish("version: 1\n")
    machine = server.enrol()
    both = [{"id": "commands", "rule": DOCS, "side": "commands"}, {"id": "agent", "rule": DOCS}]
    sync(machine, requests=both)
    request, = (request for request in waiting(server) if request["side"])
    decide(server.admin, request, "approve")
    reply = sync(machine, requests=both)
    assert statuses(reply) == {"commands": "approved"}
    assert reply["bundle"]["document"].startswith(f"version: 1\ncommands:\n  hosts:\n    - {request['rule']}")


def test_approvals_at_once_on_two_servers_all_count(server):
    server.publish(POLICY)
    machine, rules = server.enrol(), [{"host": f"h{n}.example.com"} for n in range(8)]
    sync(machine, *rules)
    with server.beside() as other, ThreadPoolExecutor(8) as pool:
        jobs = [(at.admin, request) for request in waiting(server) for at in (server, other)]
        list(pool.map(lambda job: decide(*job, "approve"), jobs))
        reply = sync(machine.at(other), *rules)
    assert (reply["bundle"]["revision"], list(statuses(reply).values())) == (9, ["approved"] * 8)


def test_one_machine_cannot_crowd_out_anothers_request(server):
    noisy, quiet = server.enrol(), server.enrol()
    sync(noisy, *({"host": f"h{n}.example.com"} for n in range(1000)))
    sync(quiet, DOCS)
    listed = server.admin.get("/v1/requests")
    assert (listed["requests"][-1]["host"], len(listed["requests"]), listed["more"]) == (DOCS["host"], 200,
                                                                                         801)
    server.admin.delete(f"/v1/tokens/{noisy.get('/v1/whoami')['id']}")
    assert len(waiting(server)) == 1


def test_one_machine_cannot_fill_the_page_of_requests(server):
    noisy, quiet = server.enrol(), server.enrol()
    sync(quiet, requests=[{"id": "a", "rule": DOCS, "program": "/" + "é" * 999}])
    assert waiting(server)[0]["askers"][0]["program"] == "/" + "é" * 248 + "…"
    large = [{"host": f"h{n}.test", "programs": [f"/{name}{'x' * 4000}" for name in "abcd"]}
             for n in range(20)]
    sync(noisy, *large)
    assert len(waiting(server)) == 1 + 17
    sync(noisy, *large[17:])
    assert len(waiting(server)) == 1 + 3


def test_a_machine_pays_for_the_work_that_it_causes(tmp_path):
    intricate = [{**SEARCH, "allow": [f"POST /**/{c}*{n}*b/*/*/*/*/*/*/*/*" for c in "abc"]}
                 for n in range(150)]
    with Server(tmp_path / "data", "--rate", 1) as server:
        server.publish(POLICY)
        noisy, quiet = server.enrol(), server.enrol()
        sync(noisy, *intricate)
        sync(quiet, DOCS)
        sync(noisy, status=429)
        sync(quiet, DOCS)
        assert server.admin.get("/v1/fleet")["waiting"] == 151


def test_one_machine_cannot_flood_the_record_of_drift(server):
    noisy, quiet = server.enrol(), server.enrol()
    for turn in range(5):
        sync(noisy, sandboxes=[sandbox(0, "different", f"{turn}-{n}") for n in range(100)])
        upload(noisy, *[record(kind="approval", action="allow")] * 100, first=turn * 100)
    sync(noisy, sandboxes=[sandbox(0, "stale")])
    sync(quiet, sandboxes=[sandbox(0, "different")])
    assert Counter(drift(server, "?limit=1000")) == {
        ("different_policy", False): 300, ("local_approval", False): 300,
        ("old_policy", True): 1, ("different_policy", True): 1}


def test_drift_is_recorded_once_and_ends(server):
    server.publish(POLICY)
    server.publish(POLICY)
    machine, other = server.enrol("laptop"), server.enrol("other")
    sync(machine, revision=2, sandboxes=[sandbox(2), sandbox(1, name="catching up")])
    assert drift(server) == [] and machines(server)["laptop"]["status"] == "active"
    for count in 1, 2:
        sync(machine, *[DOCS] * count, revision=2,
             sandboxes=[sandbox(2, "stale"), sandbox(2, "different", "b")])
    assert drift(server) == [("old_policy", True), ("different_policy", True)]
    assert machines(server)["laptop"]["drift"] == ["different_policy", "old_policy"]
    assert server.admin.get("/v1/fleet") == {
        "machines": 2, "active": 1, "silent": 0, "up_to_date": 1, "drifting": 1, "revision": 2, "waiting": 1}
    sync(machine, revision=2)
    assert drift(server) == [("old_policy", False), ("different_policy", False)]
    assert machines(server)["laptop"]["status"] == "idle"

    server.sql("UPDATE revisions SET published_ms = published_ms - 60000")
    sync(other, DOCS, revision=2, sandboxes=[sandbox(1)])
    sync(other, DOCS, revision=2, sandboxes=[sandbox(1)], leaving=True)
    assert drift(server, f"?machine={other.machine}") == [("old_policy", False), ("left", False)]
    assert (machines(server)["other"]["status"], waiting(server)) == ("left", [])
    sync(other, status=401)
    server.sql("UPDATE tokens SET revoked_ms = revoked_ms - 691200000")
    assert list(machines(server)) == ["laptop"]
    page = server.admin.get("/v1/drift?kind=old_policy&limit=1")
    assert server.admin.get(f"/v1/drift?kind=old_policy&limit=1&before={page['next']}")["next"] is None


def test_local_approvals_and_gaps_are_drift(server):
    machine = server.enrol()
    for _ in range(2):
        upload(machine, record(), record(kind="approval"),
               record(kind="approval", action="allow", reason="approved: x"))
    upload(machine, record(), first=7)
    assert [(entry["kind"], entry["detail"]) for entry in server.admin.get("/v1/drift")["drift"]] == [
        ("gap", "4 records never arrived"), ("local_approval", "approved: x")]
    assert machines(server)["laptop"]["drift"] == ["gap", "local_approval"]


def test_a_machine_is_silent_only_if_it_had_runs_or_has_long_been_away(database, tmp_path):
    with Server(tmp_path / "data", "--silent-after", "1s", database=database) as server:
        running, idle, away = (server.enrol(name) for name in ["running", "idle", "away"])
        sync(idle)
        sync(running, sandboxes=[sandbox(0)])
        server.sql(f"UPDATE enrolments SET enrolled_ms = 1 WHERE machine = '{away.machine}'")
        wait_until(lambda: len(drift(server)) == 2)
        assert {name: machine["status"] for name, machine in machines(server).items()} == {
            "running": "silent", "idle": "idle", "away": "silent"}
        sync(running, sandboxes=[sandbox(0)])
        assert drift(server, f"?machine={running.machine}")[0] == ("silent", False)


def test_a_long_absence_counts_even_if_runs_may_stay_silent_for_ever(tmp_path):
    with Server(tmp_path / "data", "--silent-after", "forever", "--idle-after", "1s") as server:
        sync(server.enrol("running"), sandboxes=[sandbox(0)])
        server.enrol("away")
        wait_until(lambda: drift(server))
        assert [machine["status"] for machine in machines(server).values()] == ["active", "silent"]


def test_many_machines_poll_without_writing(server):
    server.publish(POLICY)
    admin = server.admin
    with ThreadPoolExecutor(16) as pool:
        made = pool.map(lambda n: admin.post("/v1/enrol", {"name": f"m{n}", "version": "1"}), range(30))
        fleet = [Client(server, each["token"]) for each in made]

        def poll(some):
            return list(pool.map(lambda machine: sync(machine, DOCS, revision=1, sandboxes=[sandbox(1)]),
                                 some))

        poll(fleet)
        seen = server.sql("SELECT SUM(seen_ms) FROM machines")
        poll(fleet)
        assert server.sql("SELECT SUM(seen_ms) FROM machines") == seen
        request, = waiting(server)
        assert (request["machine_count"], len(request["askers"]), len(machines(server))) == (30, 10, 30)
        decide(admin, request, "approve")
        assert all(reply["bundle"] and statuses(reply) == {"r0": "approved"} for reply in poll(fleet[::10]))
