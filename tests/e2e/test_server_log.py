"""ringfort-server's log of decisions, on both databases."""
import calendar
import collections
import http.client
import itertools
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

import pytest

from team import Server
from world import wait_until

START_MS = 1_900_000_000_000
BLOCK = 8192


def stamp(ms):
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(ms // 1000)) + f".{ms % 1000:03}Z"


def record(**fields):
    return {"time": stamp(START_MS), "action": "allow", "kind": "http", **fields}


def numbered(first, end):
    return [record(path=f"/{number}") for number in range(first, end)]


def send(machine, first, records, stream="ab", status=200, **more):
    batch = {"stream": stream, "first": first, "records": records, **more}
    return machine.post("/v1/decisions", batch, status)


def everything(client, cursor="before", **query):
    found, query = [], {"limit": 5000, **query}
    while True:
        page = client.get("/v1/decisions?" + urlencode(query))
        found += page["records"]
        if page["next"] is None:
            return found
        query[cursor] = page["next"]


def paths(server):
    return [found["path"] for found in everything(server.admin, "after", after=0)]


def test_a_record_is_stored_once_and_a_loss_is_a_gap(server):
    one, other = server.enrol("one"), server.enrol("other")
    assert send(one, 0, numbered(0, 3)) == send(one, 0, numbered(0, 3)) == {"next": 3}
    assert send(one, 1, numbered(1, 2), end=True) == {"next": 3}  # late, so it ends nothing
    assert send(one, 2, numbered(2, 4)) == {"next": 4}
    assert send(one, 9, numbered(9, 10)) == {"next": 10}
    assert send(one, 4, numbered(4, 9)) == {"next": 10}
    assert send(one, 11, [], end=True) == send(one, 11, [], end=True) == {"next": 11}
    assert send(one, 11, numbered(11, 12), status=409)["error"] == "stream_ended"
    assert send(other, 0, numbered(0, 1)) == send(one, 0, numbered(0, 1), "cd") == {"next": 1}
    assert paths(server) == ["/0", "/1", "/2", "/3", None, "/9", None, "/0", "/0"]
    gaps = everything(server.admin, kind="gap")
    assert [(gap["count"], gap["machine_name"], gap["reason"]) for gap in gaps] == [
        (1, "one", "1 record never arrived"), (5, "one", "5 records never arrived")]

    full = record(sandbox="s'); --", side="commands", action="deny", program="/usr/bin/curl",
                  host="é.test", port=443, method="POST", path="/a\x1b[2J\n", rule="p:1", reason="$1",
                  revision="0123", team_revision=7)
    send(other, 1, [{**full, "version": 1}, record(host="é" * 999)])
    long, back = server.admin.get("/v1/decisions?limit=2")["records"]
    assert back == {**full, "id": 10, "machine": other.machine, "machine_name": "other",
                    "received": back["received"]}
    assert long["host"] == "é" * 254 + "…"
    event, = everything(server.admin, sandbox=full["sandbox"], host="é.test", format="ocsf")
    assert (event["class_uid"], event["action"], event["time"]) == (4002, "Denied", START_MS)
    assert event["device"] == {"uid": other.machine, "name": "other", "type_id": 0}
    assert (event["metadata"]["uid"], event["unmapped"]["team_revision"]) == ("10", 7)
    assert [event["class_uid"] for event in everything(server.admin, kind="gap", format="ocsf")] == [0, 0]


def test_bad_batches_and_queries_are_refused_whole(tmp_path):
    with Server(tmp_path / "data") as server:
        machine = server.enrol()
        for bad, words in [({"query": "a=b"}, '"query"'), ({"action": "maybe"}, "allow or deny"),
                           ({"time": "2030-02-30T00:00:00Z"}, '"time"'), ({"time": None}, '"time"'),
                           ({"port": 65536}, "65535"), ({"port": -1}, '"port"'), ({"host": {}}, '"host"'),
                           ({"path": "a\0b"}, "JSON"), ({"version": 2}, '"version"')]:
            assert words in send(machine, 0, [record(), record(**bad)], status=400)["message"]
        send(machine, -1, [], status=400)
        send(machine, 0, [], "not hex", 400)
        send(machine, 0, [7], status=400)
        send(machine, 0, [], status=400, source="x")
        send(machine, 0, [{}] * 5001, status=413)
        assert "values" in send(machine, 0, [[{}] * 150_000], status=400)["message"]
        send(server.admin, 0, [record()], status=403)
        assert paths(server) == []
        send(machine, 0, [record(time="2030-03-17T19:46:40.5+02:00")])
        assert everything(server.admin, since="2030-03-17")[0]["time"] == "2030-03-17T17:46:40.500Z"
        for query, words in [("?hots=a", '"host"'), ("?limit=5001", "5000"), ("?since=noon", "24h"),
                             ("?action=no", "deny"), ("?format=csv", "ocsf"), ("?host=%ff", "UTF-8"),
                             ("?host=a&host=b", "twice"), ("/series?since=1d&step=1", "buckets"),
                             ("/series?since=1h&until=2h", "before")]:
            assert words in server.admin.get("/v1/decisions" + query, 400)["message"]
        assert len(server.admin.get("/v1/decisions/series")["buckets"]) in (96, 97)


def make_history(server):
    """Three full blocks, whose times need one, two and four bytes, and a part of a fourth."""
    choose, history = random.Random(1), []
    machines = [server.enrol(f"m{number}") for number in range(3)]
    for stream, size in enumerate([3000, 5000, 191, 1, 4000, 4191, 4000, 4192, 300]):
        machine = machines[stream % 3]
        batch = []
        for number in range(len(history) + 1, len(history) + size + 1):
            late = choose.randrange(10**8) if number > 2 * BLOCK and number % 50 == 0 else 0
            ms = START_MS + number * 20 + max(number - BLOCK, 0) * 100 - late
            fields = {"action": "deny" if choose.random() < 0.1 else "allow",
                      "kind": "dns" if number % 7 else "http"}
            if number % 3 == 0:
                fields.update(host=f"h{int(choose.paretovariate(1))}", sandbox=f"s{number // 5000}")
            batch.append({"time": stamp(ms), **fields})
            history.append({"id": number, "ms": ms, "machine": machine.machine, **fields})
        send(machine, 0, batch, f"{stream:x}")
    return history


def check_against(history, client, fields, since, until):
    query = {**fields, "since": stamp(since), "until": stamp(until)}
    alike = [found for found in history if fields.items() <= found.items()]
    ids = [found["id"] for found in alike if since <= found["ms"] < until]
    middle = ids[len(ids) // 2] if ids else BLOCK
    for more, wanted in (({}, ids[::-1]), ({"before": middle}, [n for n in ids[::-1] if n < middle]),
                         ({"after": middle}, [n for n in ids if n > middle])):
        page = client.get("/v1/decisions?" + urlencode({**query, **more, "limit": 20}))
        assert [found["id"] for found in page["records"]] == wanted[:20], (query, more)
        assert page["next"] == (wanted[19] if len(wanted) > 20 else None)

    series = client.get("/v1/decisions/series?" + urlencode(query))
    step = series["step"]
    counted = [found for found in alike if since // 1000 <= found["ms"] // 1000 <= (until - 1) // 1000]
    assert collections.Counter({
        (calendar.timegm(time.strptime(bucket["time"], "%Y-%m-%dT%H:%M:%S.000Z")) // step, action): count
        for bucket in series["buckets"] for action in ("allow", "deny") if (count := bucket[action])
    }) == collections.Counter((found["ms"] // 1000 // step, found["action"]) for found in counted), query
    refused = collections.Counter(found["host"] for found in counted
                                  if found["action"] == "deny" and "host" in found)
    assert [(top["host"], top["deny"]) for top in series["top_hosts"]] == sorted(
        refused.items(), key=lambda pair: (-pair[1], pair[0]))[:10]


def test_queries_agree_with_a_plain_search_before_and_after_pruning(server):
    history = make_history(server)
    samples = [history[n - 1] for n in (300, 9000, 17001, 24699)]
    names = ["action", "kind", "machine", "host", "sandbox"]
    ranges = itertools.cycle([(0, START_MS * 2), (START_MS + 100_250, START_MS + 900_750),
                              (START_MS - 10**7, START_MS + 2_150_001)])
    mixes = [{name: sample[name] for name in chosen} for sample, chosen in zip(itertools.cycle(samples), [
        *itertools.combinations(names, 1), *itertools.combinations(names, 3), names])]
    for fields in [{}, {}, {}, {"action": "deny"}, {"host": "h9"}, {"host": "none"}, *mixes]:
        check_against(history, server.admin, fields, *next(ranges))
    assert [found["id"] for found in everything(server.admin, action="deny", limit=900)] == [
        found["id"] for found in history[::-1] if found["action"] == "deny"]

    server.sql(f"UPDATE decisions SET received_ms = 1 WHERE id < {BLOCK + 99}")
    with server.beside("--retention", "30d"):
        wait_until(lambda: server.admin.get("/v1/decisions?after=0&limit=1")["next"] == BLOCK + 99)
    assert server.sql("SELECT COUNT(*) FROM decision_terms WHERE block = 0 OR term = 'sandbox=s0'") == [["0"]]
    for fields in [{}, {}, {"action": "deny"}]:
        check_against(history[BLOCK + 98:], server.admin, fields, *next(ranges))


def test_numbers_and_streams_outlive_retention(server):
    machine = server.enrol()
    send(machine, 0, numbered(0, 2))
    with server.beside("--retention", "1d"):
        assert paths(server) == ["/0", "/1"]
    server.sql("UPDATE decisions SET received_ms = 1")
    with server.beside("--retention", "1d"):
        wait_until(lambda: not paths(server))
    send(machine, 0, numbered(0, 3))
    assert [(found["id"], found["path"]) for found in everything(server.admin)] == [(3, "/2")]


def test_two_servers_store_a_racing_stream_once(server):
    machine = server.enrol()
    with server.beside() as second, ThreadPoolExecutor() as pool:
        def run(client, size):
            for first in range(0, 120, size):
                assert send(client, first, numbered(first, first + size))["next"] >= first + size

        list(pool.map(run, [machine, machine.at(second)] * 2, [4, 5, 6, 8]))
    assert [(found["id"], found["path"]) for found in everything(server.admin, "after", after=0)] == [
        (number + 1, f"/{number}") for number in range(120)]


@pytest.mark.twice
def test_a_killed_server_loses_no_acknowledged_record(server):
    machines = [server.enrol(f"m{number}") for number in range(6)]
    acknowledged = [0] * len(machines)

    def load(number):
        with pytest.raises((OSError, http.client.HTTPException)):
            while True:
                first = acknowledged[number]
                acknowledged[number] = send(machines[number], first, numbered(first, first + 10))["next"]

    for _ in range(2):
        goal = min(acknowledged) + 50
        threads = [threading.Thread(target=load, args=(number,)) for number in range(len(machines))]
        for thread in threads:
            thread.start()
        wait_until(lambda: min(acknowledged) >= goal)
        server.kill()
        for thread in threads:
            thread.join()
        server.start()
        for machine, count in zip(machines, acknowledged):
            stored = [found["path"] for found in everything(server.admin, "after", after=0,
                                                            machine=machine.machine)]
            assert len(stored) in (count, count + 10) and stored == [f"/{n}" for n in range(len(stored))]
