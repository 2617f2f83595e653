"""GRAPHQL rules, and the gateway's reading of a message before its verdict."""
import contextlib
import gzip
import hashlib
import json
import os
import shlex
import socket
import threading
from pathlib import Path

import pytest
from asking import Shell, request
from managed import KEY, PLACEHOLDER, Team
from origins import Origin, free_port, serving
from world import wait_until, write

MIB = 1 << 20
JSON = "-H Content-Type:application/json"
LINES = ["GRAPHQL /graphql query.*", "GRAPHQL /graphql mutation.addStar"]
VIEWER = '{"query": "{viewer {login}}"}'
DELETE = '{"query": "mutation {deleteRepository(input: {id: \\"an-argument\\"}) {id}}"}'
# For a script that writes HTTP/1.1 by hand.
RAW = """
import select, socket, ssl, threading
def begin(fields, body=b""):
    peer = ssl.create_default_context().wrap_socket(
        socket.create_connection(("origin.test", PORT)), server_hostname="origin.test")
    peer.sendall(b"POST /graphql HTTP/1.1\\r\\nHost: origin.test:%d\\r\\nConnection: close\\r\\n"
                 b"Content-Type: application/json\\r\\n%s\\r\\n\\r\\n%s" % (PORT, fields, body))
    return peer
def answer(peer):
    return b"".join(iter(lambda: peer.recv(65536), b"")).decode()
"""

both_versions = pytest.mark.parametrize("version", ["--http1.1", "--http2"])


def url(origin):
    return f"https://origin.test:{origin.port}/graphql"


def policy(world, origin, unlisted="deny", **rule):
    return world.policy(unlisted=unlisted,
                        hosts=[{"host": "origin.test", "port": origin.port, **(rule or {"allow": LINES})}])


def raw(origin, script):
    return f"PORT = {origin.port}\n{RAW}\n{script}"


def calls(world, flags, *lines):
    """The status and the body of each, in one sandbox."""
    out = world.inside("".join(f"curl -gsS -w '%{{http_code}}\f' {line}\n" for line in lines), *flags)
    return [(int(each[-3:]), json.loads(each[:-3])) for each in out.split("\f")[:-1]]


def post(origin, body):
    return f"{JSON} --data-binary {shlex.quote(body)} {url(origin)}"


def details(body):
    [error] = body["errors"]
    assert error["extensions"]["reason"] in error["message"]
    return error["extensions"]


def padded(size):
    start = '{"query": "{viewer}", "variables": {"pad": "'
    return (start + "x" * (size - len(start) - 3) + '"}}').encode()


def digest(data):
    return hashlib.sha256(data).hexdigest()


def operations(world):
    return [(entry["action"], entry.get("operation")) for entry in world.log() if entry["kind"] == "http"]


@both_versions
def test_root_fields_decide_and_only_their_names_are_logged(world, origin, version):
    two = {"query": "query A {viewer} mutation B {addStar: deleteRef}"}
    bodies = [VIEWER, DELETE, json.dumps({**two, "operationName": "A"}),
              json.dumps({**two, "operationName": "B"}), f"[{VIEWER}, {DELETE}]",
              f'[{VIEWER}, {{"query": "mutation {{...F}} fragment F on Mutation {{addStar}}"}}]']
    got = calls(world, policy(world, origin), *(f"{version} {post(origin, body)}" for body in bodies))
    assert [status for status, _ in got] == [200, 403, 200, 403, 403, 200]
    assert [seen["sha256"] for seen in origin.seen] == [
        digest(body.encode()) for body in (bodies[0], bodies[2], bodies[5])]
    refusal = details(got[1][1])
    assert (refusal["error"], refusal["operation"]) == ("policy_denied", "mutation.deleteRepository")
    assert "GRAPHQL /graphql mutation.deleteRepository" in refusal["missing_rule"]
    assert len(got[4][1]) == 2 and details(got[4][1][0]) == refusal
    assert operations(world) == [
        ("allow", "query.viewer"), ("deny", "mutation.deleteRepository"), ("allow", "query.viewer"),
        ("deny", "mutation.deleteRef"), ("deny", "mutation.deleteRepository"),
        ("allow", "mutation.addStar query.viewer")]
    assert "an-argument" not in json.dumps(world.log())


def test_deny_line_holds_on_an_open_host_and_leaves_its_other_routes_unread(world, origin):
    flags = policy(world, origin, access="full", deny=["GRAPHQL /graphql mutation.delete*"])
    got = calls(world, flags, post(origin, VIEWER), post(origin, DELETE), post(origin, DELETE) + "/",
                post(origin, DELETE) + ".json", f"-d query=x {url(origin)}", f"-d query=x {url(origin)}-not")
    assert [status for status, _ in got] == [200, 403, 403, 403, 400, 200]
    assert {details(body)["reason"] for _, body in got[1:4]} == {"a deny rule matches this operation"}
    assert origin.paths() == ["/graphql", "/graphql-not"]


@both_versions
def test_deny_line_reads_the_document_in_a_url(world, origin, version):
    flags = policy(world, origin, access="read-only", deny=["GRAPHQL /graphql query.secret"])
    get = f"{version} {url(origin)}?query="
    allowed, *refused = calls(world, flags, get + "query+%7Bnode%7D", get + "%7Ba:s%65cret%7D",
                              get + "mutation%7Bnode%7D", f"-X GET -d x {get}%7Bnode%7D")
    assert allowed[0] == 200 and origin.paths() == ["/graphql?query=query+%7Bnode%7D"]
    for (_, body), cause in zip(refused, ("a deny rule matches", "with POST", "no body"), strict=True):
        assert cause in details(body)["reason"]
    assert operations(world)[:2] == [("allow", "query.node"), ("deny", "query.secret")]


@both_versions
def test_request_that_can_be_read_in_two_ways_is_refused_with_the_cause(world, origin, version):
    write(world.project / "packed", gzip.compress(VIEWER.encode()))
    viewer, bare = post(origin, VIEWER), f"-d {shlex.quote(VIEWER)} {url(origin)}"
    causes = {
        f"{JSON} -H Content-Encoding:gzip --data-binary @packed {url(origin)}": "compressed",
        f"-H Content_Encoding:gzip {viewer}": "compressed",
        f"-H X-HTTP-Method-Override:GET {viewer}": "method override",
        f"{viewer}?query=mutation": "URL parameters",
        f"-F operations={shlex.quote(VIEWER)} {url(origin)}": "Content-Type",
        f"-H 'Content-Type: application/json; charset=utf-16' {bare}": "UTF-8",
        f"-H Content-Type:text/plain {viewer}": "Content-Type",
        post(origin, '{"query": "{a}", "query": "mutation {b}"}'): "repeats a key",
        post(origin, '{"query": "{a}", "id": "1"}'): "stored query",
        post(origin, '{"query": "{a"}'): "syntax error",
        f"--http1.1 -H Upgrade:websocket -H Connection:Upgrade {url(origin)}": "WebSocket",
    }
    *refused, allowed = calls(world, policy(world, origin), *(f"{version} {line}" for line in causes),
                              f"{version} -H 'Content-Type: application/json; charset=UTF-8' {bare}")
    for (status, body), cause in zip(refused, causes.values(), strict=True):
        assert status == 400 and cause in details(body)["reason"], body
    assert allowed[0] == 200 and len(origin.seen) == origin.connections == 1
    assert [entry["reason"] for entry in world.log() if entry["kind"] == "http"][:-1] == [
        details(body)["reason"] for _, body in refused]


@both_versions
def test_body_is_read_up_to_the_limit_however_it_is_framed(world, origin, version):
    write(world.root / "bodies/most", padded(16 * MIB))
    write(world.root / "bodies/more", padded(16 * MIB + 1))
    send = f"{version} {JSON} -X POST -H Expect:100-continue --expect100-timeout 600 {url(origin)}"
    got = calls(world, (*policy(world, origin), "--read", world.root / "bodies"), *(
        f"{send} -T {source}{world.root}/bodies/{name}"
        for source in ("", "- <") for name in ("most", "more")))
    assert [status for status, _ in got] == [200, 413, 200, 413]
    assert "longer than 16 MiB" in details(got[1][1])["reason"] == details(got[3][1])["reason"]
    assert [(seen["sha256"], seen["headers"]["content-length"], "expect" in seen["headers"])
            for seen in origin.seen] == [(digest(padded(16 * MIB)), str(16 * MIB), False)] * 2


def test_message_reaches_a_host_that_speaks_only_http2(world, authority):
    write(world.root / "www/graphql", "")
    write(world.project / "body", padded(300_000))
    nghttpd = type("Host", (), {"port": free_port()})
    with serving(["nghttpd", "-d", world.root / "www", "--echo-upload", nghttpd.port,
                  authority.leaf_key, authority.leaf], "192.0.2.1", nghttpd.port):
        out = world.inside(f"curl -sSf {JSON} -X POST -T - {url(nghttpd)} <body", *policy(world, nghttpd))
    assert out.encode() == padded(300_000)


def test_message_that_a_host_turns_away_is_sent_again_whole(world, authority):
    bodies, context = {}, authority.context()
    context.set_alpn_protocols(["h2"])
    write(world.project / "body", padded(30_000))

    def frame(kind, flags, stream, payload=b""):
        return len(payload).to_bytes(3, "big") + bytes([kind, flags]) + stream.to_bytes(4, "big") + payload

    def serve():
        """Ends the first request with REFUSED_STREAM, and the second with the status 200."""
        peer = context.wrap_socket(listener.accept()[0], server_side=True)
        with contextlib.suppress(OSError), peer, peer.makefile("rb") as sent:
            sent.read(24)
            peer.sendall(frame(4, 0, 0) + frame(4, 1, 0))
            while len(head := sent.read(9)) == 9:
                stream = int.from_bytes(head[5:], "big")
                payload = sent.read(int.from_bytes(head[:3], "big"))
                if head[3] == 0:
                    bodies[stream] = bodies.get(stream, b"") + payload
                    last = frame(3, 0, 1, b"\0\0\0\7") if stream == 1 else frame(1, 5, stream, b"\x88")
                    peer.sendall(last * (head[4] & 1))
                elif head[3:5] == b"\6\0":
                    peer.sendall(frame(6, 1, 0, payload))

    with socket.create_server(("192.0.2.1", 0)) as listener:
        host = type("Host", (), {"port": listener.getsockname()[1]})
        threading.Thread(target=serve, daemon=True).start()
        world.inside(f"curl -sSf {JSON} --data-binary @body {url(host)}", *policy(world, host))
    assert list(bodies.values()) == [padded(30_000)] * 2 and operations(world) == [("allow", "query.viewer")]


def test_host_hears_nothing_of_a_message_that_has_trailers_or_does_not_end(world, origin):
    out = world.python(raw(origin, f"""
body = {VIEWER!r}.encode()
chunks = b"".join(b"1\\r\\n%c\\r\\n" % c for c in body) + b"0\\r\\n"
with begin(b"Content-Length: %d\\r\\nExpect: 100-continue" % (len(body) + 1), body) as unfinished:
    assert b" 100 " in unfinished.recv(100)
print(repr(answer(begin(b"Transfer-Encoding: chunked", chunks + b"X-More: 1\\r\\n\\r\\n"))))
print(repr(answer(begin(b"Content-Length: 17000000\\r\\nExpect: 100-continue"))))
print(repr(answer(begin(b"Transfer-Encoding: chunked", chunks + b"\\r\\n"))))
"""), *policy(world, origin)).splitlines()
    assert "400 Bad" in out[0] and "trailer fields" in out[0]
    assert out[1].startswith("'HTTP/1.1 413") and out[2].startswith("'HTTP/1.1 200")
    assert origin.connections == 1 and [seen["sha256"] for seen in origin.seen] == [digest(VIEWER.encode())]
    assert any("ended before its message" in entry["reason"] for entry in world.log())


def test_message_is_judged_at_the_proxy_listener(world):
    with Origin("192.0.2.1") as plain:
        through = f"-x 127.0.0.1:917 {JSON} http://origin.test:{plain.port}/graphql -d"
        got = calls(world, policy(world, plain), *(f"{tunnel} {through} {shlex.quote(body)}"
                                                   for tunnel in ("", "-p") for body in (VIEWER, DELETE)))
    assert [status for status, _ in got] == [200, 403] * 2 and len(plain.seen) == 2
    assert details(got[1][1])["operation"] == details(got[3][1])["operation"] == "mutation.deleteRepository"


@both_versions
def test_held_message_goes_on_whole_once_its_operation_is_approved(world, origin, version):
    body = padded(300_000).replace(b"{viewer}", b"mutation {merge}")
    write(world.project / "body", body)
    shell = Shell(world, *policy(world, origin, "ask"))
    shell.send(f"curl -s {version} {JSON} --data-binary @body {url(origin)}")
    asked = request(world, held=1)
    assert "GRAPHQL /graphql mutation.merge" in asked["rule"] and origin.connections == 0
    world.ringfort("approve", asked["id"])
    assert json.loads(shell.output())["sha256"] == digest(body)
    shell.send(f"curl -s {version} {post(origin, DELETE)}")
    world.ringfort("deny", request(world, held=1)["id"], "--reason", "keep it")
    assert "keep it" in details(json.loads(shell.output()))["reason"] and len(origin.seen) == 1


def test_held_request_is_read_once_a_line_for_its_path_comes(world, origin):
    shell = Shell(world, *policy(world, origin, "ask", allow=["GET /other"]))
    shell.send(f"curl -s {post(origin, VIEWER)}")
    request(world, held=1)
    policy(world, origin, "ask")
    world.ringfort("policy", "reload")
    assert json.loads(shell.output())["sha256"] == digest(VIEWER.encode())
    shell.finish()
    assert operations(world)[-1] == ("allow", "query.viewer")


@pytest.mark.parametrize("before, after, outcome", [
    ({"allow": LINES}, {"allow": LINES[:1]}, "200 OK"),
    ({"allow": LINES}, {"access": "full"}, "200 OK"),
    ({"allow": LINES}, {"allow": LINES[1:]}, "no rule allows this operation"),
    ({"allow": LINES}, {"allow": ["GET /other"]}, "no rule allows this method"),
    ({"access": "full"}, {"access": "full", "deny": ["GRAPHQL /graphql mutation.*"]}, "cannot be read")])
def test_new_rules_hold_for_a_message_that_is_arriving(world, origin, before, after, outcome):
    write(world.project / "send.py", raw(origin, f"""
peer = begin(b"Content-Length: {len(VIEWER)}\\r\\nExpect: 100-continue")
print(peer.recv(100).split()[1].decode(), flush=True)
input()
if not select.select([peer], [], [], 0)[0]:
    peer.sendall({VIEWER!r}.encode())
print(answer(peer))
"""))
    process = world.start("python3 send.py", *policy(world, origin, **before))
    assert process.first_line == "100\n"
    policy(world, origin, **after)
    world.ringfort("policy", "reload")
    assert outcome in world.finish(process)[0]


def test_new_denial_cuts_a_forwarded_message_that_it_names(world, origin):
    origin.routes["/graphql"] = lambda handler: handler.wfile.write(
        b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\nfirst\n")
    shell = Shell(world, *policy(world, origin))
    for name in ("kept", "cut"):
        body = json.dumps({"query": "{%s}" % name})
        shell(f"(curl -sN {post(origin, body)} || echo broken) > /tmp/{name} &"
              f"until [ -s /tmp/{name} ]; do sleep 0.01; done")
    policy(world, origin, allow=LINES, deny=["GRAPHQL /graphql query.cut"])
    world.ringfort("policy", "reload")
    shell("until grep -q broken /tmp/cut; do sleep 0.01; done")
    assert shell("cat /tmp/kept") == "first"
    denied = wait_until(lambda: [name for action, name in operations(world) if action == "deny"])
    assert denied == ["query.cut"]


# Sixteen bodies that may each come to 16 MiB take all the memory that there is for long ones.
CROWD = """
start = b'{"query": "{viewer}"}' + b" " * 20000
def begin_long():
    peer = begin(b"Transfer-Encoding: chunked\\r\\nExpect: 100-continue",
                 b"%x\\r\\n%s\\r\\n" % (len(start), start))
    assert b" 100 " in peer.recv(100)
    return peer
def short():
    return answer(begin(b"Content-Length: 21", start[:21]))
crowd = [begin_long() for _ in range(16)]
assert "200 OK" in short()
"""


def test_long_bodies_wait_for_memory_and_short_ones_do_not(world, origin, long):
    out = world.python(raw(origin, CROWD + """
late, rest = begin_long(), b" " * (15 << 20)
sender = threading.Thread(target=late.sendall, args=(b"%x\\r\\n%s\\r\\n0\\r\\n\\r\\n" % (len(rest), rest),))
sender.start()
sender.join(1)
print(sender.is_alive(), "200 OK" in short())
crowd[0].close()
sender.join()
print("200 OK" in answer(late))
""" + 'print("too slowly" in answer(crowd[1]))' * long), *policy(world, origin))  # which takes 30 seconds
    assert out.split() == ["True"] * (3 + long)


def test_managed_gateway_judges_the_message_itself(world, origin, authority, tmp_path):
    name = f"origin.test:{origin.port}"
    with Team(tmp_path, authority) as team:
        team.publish(hosts=[{"host": "origin.test", "port": origin.port, "allow": LINES}],
                     keys=[{"env": "TOKEN", "hosts": [name], "paths": ["POST /graphql"]}])
        token = team.enrol(world)
        outcomes = [team.gateway.outcome(token, name, "/graphql", "POST", body=body,
                                         **{"Content-Type": "application/json"})
                    for body in (padded(300_000), DELETE, "{")]
        world.inside(f'curl -sSf -H "Authorization: Bearer $TOKEN" {post(origin, VIEWER)}')
        assert outcomes == [200, "policy_denied", "bad_request"]
        wait_until(lambda: len(team.decisions("laptop")) == 4)
        assert [record.get("operation") for record in team.decisions("laptop")] == [
            "query.viewer", "mutation.deleteRepository", None, "query.viewer"]
    assert [(seen["sha256"], seen["headers"]["authorization"]) for seen in origin.seen] == [
        (digest(body), f"Bearer {KEY}") for body in (padded(300_000), VIEWER.encode())]


def test_at_a_managed_gateway_one_machine_has_half_of_the_memory(origin, authority, tmp_path, long):
    name, start = f"origin.test:{origin.port}", VIEWER.encode() + b" " * 20000

    def begin(token):
        peer = team.gateway.connect()
        peer.putrequest("POST", "/graphql", skip_host=True)
        for field in {"Host": name, "Proxy-Authorization": f"Bearer {token}", "Transfer-Encoding": "chunked",
                      "Authorization": f"Bearer {PLACEHOLDER}", "Content-Type": "application/json"}.items():
            peer.putheader(*field)
        peer.endheaders(b"%x\r\n%s\r\n" % (len(start), start))
        return peer

    def outcome(token, body):
        return team.gateway.outcome(token, name, "/graphql", "POST", body=body,
                                    **{"Content-Type": "application/json"})

    with Team(tmp_path, authority) as team:
        team.publish(hosts=[{"host": "origin.test", "port": origin.port, "allow": LINES}],
                     keys=[{"env": "TOKEN", "hosts": [name]}])
        greedy, other = (team.server.enrol(machine).token for machine in ("greedy", "other"))
        assert outcome(greedy, VIEWER) == 200
        crowd = [begin(greedy) for _ in range(8)]
        assert outcome(greedy, VIEWER) == 200
        late, rest = begin(greedy), b" " * (15 << 20)
        sender = threading.Thread(target=late.send, args=(b"%x\r\n%s\r\n0\r\n\r\n" % (len(rest), rest),))
        sender.start()
        assert outcome(other, padded(15 << 20)) == 200 and sender.is_alive()
        if long:  # which takes 30 seconds
            for peer in crowd:
                peer.send(b"%x\r\n%s\r\n" % (2 * MIB, rest[:2 * MIB]))
        else:
            crowd[0].close()
        sender.join()
        answer = late.getresponse()
        assert (answer.status, b"too many long bodies" in answer.read()) == (503 if long else 200, long)


def test_real_gh_gets_its_answer_or_prints_the_reason(world, authority):
    with Origin("192.0.2.2", 443, authority.context()) as github:
        github.routes["/graphql"] = lambda handler: handler.reply(b'{"data": {"viewer": {"login": "me"}}}')
        flags = world.policy(hosts=[{"host": "api.github.com", "allow": ["GRAPHQL /graphql query.viewer"]}])
        done = world.run("""export GH_TOKEN=made-up GH_NO_UPDATE_NOTIFIER=1
            gh api graphql -f query='query($n: Int) {viewer {login}}' -F n=1 --jq .data.viewer.login
            gh api graphql -f query='mutation {deleteRepository(input: {}) {id}}' >/dev/null && exit 9
            gh issue list -R me/app && exit 9
            gh release list -R me/app && exit 9
            true""", *flags)
    assert done.stdout == "me\n" and len(github.seen) == 1
    assert "gh: ringfort refused mutation.deleteRepository: no rule allows this operation." in done.stderr
    assert done.stderr.count("ringfort refused query.repository: no rule allows this operation.") == 2


def test_root_fields_are_those_that_the_reference_parser_finds(world, long):
    reference = Path(os.environ["TRIAL_NPM"], "graphql/node_modules/graphql").resolve()
    write(world.project / "compare.js", Path(__file__).with_name("graphql_reference.js").read_text())
    count = 300_000 if long else 4000
    with Origin("192.0.2.1") as plain:
        flags = policy(world, plain, access="full", deny=["GRAPHQL /graphql *"])
        found = json.loads(world.inside(
            f"node compare.js {reference} http://origin.test:{plain.port}/graphql {1 + long} {count}",
            *flags, "--read", reference, timeout=1800 if long else 120))
    assert found["differences"] == [] and plain.connections == 0
    assert min(found["same"], found["refused"]) > count / 5 > found["stricter"] > 0
