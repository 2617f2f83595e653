"""The managed gateway: machines use the team's keys, within the team's rules, and never hold them."""
import base64
import contextlib
import http.client
import json
import os
import shutil
import signal
import socket
import ssl
import subprocess
import threading
import time
from pathlib import Path

import pytest
from logins import Claude
from managed import KEY, MODEL_KEY, PLACEHOLDER, Team
from model import DONE, Model, websocket_messages
from origins import Authority, Origin, free_port, serving
from team import revision_digest
from test_agent import AGENT_BIN
from test_mcp_stdio import Client, entry
from world import RINGFORT, descendants, process_name, wait_until, write

OWNER = 54323
CALL = """call() { curl -sS -o /tmp/body -w '%{http_code} ' -H "Authorization: Bearer $TOKEN" "$@"; }; """


@pytest.fixture(scope="module")
def team(tmp_path_factory, authority):
    with Team(tmp_path_factory.mktemp("team"), authority) as running:
        yield running


@pytest.fixture(scope="module")
def host(authority):
    with Origin("192.0.2.1", tls=authority.context()) as server:
        server.name = f"origin.test:{server.port}"
        server.url = f"https://{server.name}"
        yield server


@pytest.fixture(autouse=True)
def forget(host):
    host.seen.clear()


def rules(host, bound=None, **rule):
    return {"hosts": [{"host": "origin.test", "port": host.port, **(rule or {"allow": ["GET /open/**"]})}],
            "keys": [{"env": "TOKEN", "hosts": [host.name], **({"paths": bound} if bound else {})}]}


def paths(team, machine):
    return [record["path"] for record in team.decisions(machine)]


def keyed(host):
    return [f"{seen['method']} {seen['path']}" for seen in host.seen if KEY in json.dumps(seen)]


@contextlib.contextmanager
def drip(host, path="/open/drip"):
    """A route that sends one line, and the next only when the block ends or sets the event."""
    go_on = threading.Event()

    def route(handler):
        handler.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 13\r\n\r\nfirst\n")
        go_on.wait(60)
        handler.wfile.write(b"second\n")
    host.routes[path] = route
    try:
        yield go_on
    finally:
        go_on.set()


def assert_cut(response):
    with pytest.raises((http.client.IncompleteRead, OSError)):
        response.read()


def test_claude_works_on_a_machine_with_no_key(world, team, authority):
    team.publish()
    token = team.enrol(world, "claude-laptop")
    agents = json.loads(world.ringfort("agents", "--json").stdout)
    assert {agent["key"] for agent in agents if agent["has_key"]} == {"ANTHROPIC_API_KEY"}
    world.env["PATH"] += f":{AGENT_BIN}"
    with Origin("192.0.2.3", 443, authority.context()) as api:
        model = Model(api, [("Bash", {"command": f"env; cat {world.state}/team/*; echo hello > hello.txt"})])
        done = world.ringfort("run", "claude", "-p", "go", "--dangerously-skip-permissions")
    assert done.stdout.strip() == DONE and "+hello" in world.ringfort("diff").stdout
    calls = [seen["headers"] for seen in api.seen if seen["path"].startswith("/v1/messages")]
    assert len(calls) >= 2 and {fields["x-api-key"] for fields in calls} == {MODEL_KEY}
    assert token not in json.dumps(api.seen) + model.heard and MODEL_KEY not in model.heard
    assert world.log("--deny") == []
    world.call(["grep", "-rF", MODEL_KEY, world.root], status=1)
    wait_until(lambda: paths(team, "claude-laptop").count("/v1/messages") == len(calls))


def test_a_key_of_an_mcp_servers_is_not_filled_in_for_the_agent(world, team, host):
    secret, placeholder = "made-up-key-of-the-servers", "ringfort-placeholder-TICKETS"
    write(team.gateway.keys / "TICKETS", secret, 0o600)
    keys = [{"env": "TICKETS", "hosts": [host.name], **way}
            for way in ({"header": "X-Own"}, {"query": "own"})]
    team.publish({"keys": ["TOKEN", "TICKETS"]}, **rules(host),
                 mcp={"tickets": entry(world, hosts=rules(host)["hosts"], keys=keys)})
    team.enrol(world, "with-a-server")
    words = f"-H 'X-Own: {placeholder}' '{host.url}/open/a?own={placeholder}'"
    server = Client(world, "run")
    wait_until(lambda: "key_missing" not in server.shell(f"curl -sS {words}"))
    assert host.seen[-1]["headers"]["x-own"] == secret and json.dumps(host.seen[-1]).count(secret) >= 2
    server.finish()
    assert world.inside(CALL + f"call {words}") == "200 "
    assert KEY in json.dumps(host.seen[-1]) and secret not in json.dumps(host.seen[-1])


def test_a_subscription_token_never_goes_to_the_gateway(world, team, authority):
    variable, gateway = "CLAUDE_CODE_OAUTH_TOKEN", team.gateway
    team.publish()
    token = team.enrol(world, "subscriber")
    with Origin(Claude.ADDRESS, 443, authority.context()) as api:
        login = Claude(world, api)
        assert login.works()
        assert "ask the team" in login.refusal("--login", "inside")
        world.ringfort("login", "set", "claude", "host")
        login.asking = ()
        login.run()
        assert [seen["headers"].get("x-api-key") for seen in api.seen] == [None, MODEL_KEY]
        assert "authorization" not in api.seen[1]["headers"]
        wait_until(lambda: paths(team, "subscriber"))
        assert paths(team, "subscriber") == ["/v1/messages"]

        there = {variable: "made-up-token", "ANTHROPIC_BASE_URL": f"https://origin.test:{gateway.port}"}
        assert "never goes to one" in login.refusal("--login", "setup-token", env=there)

        for name in (variable, "CHATGPT_ACCESS_TOKEN"):
            answer = team.server.publish(json.dumps(
                {"version": 1, "gateway": {"url": "https://origin.test", "keys": [name]}}), status=400)
            assert "never goes to a managed gateway" in str(answer)

        def outcome():
            return gateway.outcome(token, "api.anthropic.com", "/v1/files", "POST")
        team.publish(hosts=[{"host": "api.anthropic.com", "allow": ["POST /v1/files"]}],
                     keys=[{"env": "TOKEN", "hosts": ["api.anthropic.com"]}])
        api.routes["/v1/files"] = lambda handler: handler.reply(b"{}")
        write(gateway.keys / "TOKEN", "sk-ant-oat01-made-up")
        wait_until(lambda: outcome() == "key_missing")
        assert "TOKEN holds a subscription's token" in gateway.said() and "oat01" not in str(api.seen)
        write(gateway.keys / "TOKEN", KEY)
        wait_until(lambda: outcome() == 200)


def test_streams_http2_and_websocket_pass(world, team, host, authority):
    def talk(handler):
        for text in websocket_messages(handler):
            answer = text + b" " + handler.headers["Authorization"].encode()
            handler.wfile.write(bytes([0x81, len(answer)]) + answer)
    host.routes["/live"] = talk
    port = free_port()
    team.publish(hosts=[{"host": "origin.test", "port": [host.port, port], "access": "full"}],
                 keys=[{"env": "TOKEN", "hosts": [host.name, f"origin.test:{port}"]}])
    team.enrol(world, "streams")
    write(world.project / "talk.py", f"""
import asyncio, os
from websockets.legacy.client import connect  # the one form that releases 10 and 15 share
async def talk():
    async with connect("wss://{host.name}/live", close_timeout=0,
                       extra_headers={{"Authorization": os.environ["TOKEN"]}}) as peer:
        await peer.send("hello")
        print(await peer.recv())
asyncio.run(talk())""")
    node = ["node", Path(__file__).with_name("http2_origin.js"), port, authority.leaf, authority.leaf_key]
    with drip(host) as go_on, serving(node, "192.0.2.1", port):
        run = world.start(f"""
            get() {{ curl -sSfN -H "Authorization: $TOKEN" "$@"; }}
            get {host.url}/open/drip; python3 talk.py
            head -c 3000000 /dev/urandom >/tmp/big; sha256sum </tmp/big
            for version in --http1.1 --http2; do
                get $version --data-binary @/tmp/big https://origin.test:{port}/
            done
            get --http2 -i https://origin.test:{port}/trailers | grep x-sum""")
        assert run.first_line == "first\n"
        go_on.set()
        second, talked, digest, *answers, trailer = world.finish(run)[0].splitlines()
    assert (second, talked, trailer.strip()) == ("second", "hello " + "*" * len(KEY), "x-sum: 3")
    assert [(each["sha256"], each["headers"]["authorization"]) for each in map(json.loads, answers)] == [
        (digest.split()[0], "*" * len(KEY))] * 2
    assert keyed(host) == ["GET /open/drip", "GET /live"]


def test_only_requests_with_a_managed_key_go_through_it(world, team, host):
    given = rules(host)
    given["keys"].append({"env": "OWN", "hosts": [host.name], "header": "X-Own"})
    team.publish(**given)
    team.enrol(world, "mixed")
    world.env.update(OWN="a-key-of-the-machine", TOKEN="a-local-value-that-loses")
    world.run(CALL + f"""call {host.url}/open/managed; curl -sSf -u "x:$TOKEN" {host.url}/open/basic
        curl -sSf -H "X-Own: $OWN" {host.url}/open/own; curl -sSf {host.url}/open/none""")
    assert [(seen["headers"].get("authorization"), seen["headers"].get("x-own")) for seen in host.seen] == [
        (f"Bearer {KEY}", None), ("Basic " + base64.b64encode(f"x:{KEY}".encode()).decode(), None),
        (None, "a-key-of-the-machine"), (None, None)]
    wait_until(lambda: paths(team, "mixed") == ["/open/managed", "/open/basic"])


def test_room_in_the_boundary_gives_no_use_of_the_key(world, team, host):
    team.publish(**rules(host), boundary=rules(host, access="full"))
    team.enrol(world)
    done = world.run(CALL + f"call {host.url}/open/a; call {host.url}/closed; cat /tmp/body",
                     *world.policy(**rules(host, access="full")))
    assert done.stdout.startswith("200 403 ") and "new revision of the team's policy" in done.stdout
    assert "the team's gateway answered 403 policy_denied" in done.stderr
    assert host.paths() == ["/open/a"]


def test_the_gateway_reads_a_message_that_the_machine_lets_pass_unread(world, team, host):
    team.publish(**rules(host, ["POST /g"], allow=["GRAPHQL /g query.*"]),
                 boundary=rules(host, access="full"))
    team.enrol(world, "messages")
    calls = "".join(f"""call --json '{{"query": "{kind} {{ a }}"}}' {host.url}/g; """
                    for kind in ("query", "mutation"))
    done = world.run(CALL + calls + "cat /tmp/body", *world.policy(**rules(host, access="full")))
    assert "mutation.a: no rule allows this operation" in done.stdout and keyed(host) == ["POST /g"]
    wait_until(lambda: [(each["action"], each["operation"]) for each in team.decisions("messages")] == [
        ("allow", "query.a"), ("deny", "mutation.a")])


def test_commands_of_a_split_run_have_managed_keys_of_their_own(world, team, host):
    team.publish(commands=rules(host), boundary=rules(host))
    team.enrol(world)
    world.run(f"""test -z "${{TOKEN-}}"
        "$SHELL" -c 'curl -sSf -H "Authorization: $TOKEN" {host.url}/open/a'""", "--split")
    assert keyed(host) == ["GET /open/a"]


def test_bare_client_is_held_to_the_rules(team, host):
    given = rules(host, ["/open/**"], access="read-only", deny=["* /open/admin"], programs=["/usr/bin/git"])
    given["hosts"].append({"host": "other.test", "port": host.port, "access": "tcp"})
    team.publish(**given, unlisted="ask")
    machine, ask = team.server.enrol("bare"), team.gateway.outcome
    token = machine.token
    for path, options, outcome in [
        ("/open/a", {}, 200),
        ("/open/a", {"method": "POST"}, "policy_denied"),
        ("/open/a", {"X-HTTP-Method-Override": "DELETE"}, "policy_denied"),
        ("/open/admin", {}, "policy_denied"),
        ("/open/../unbound", {}, "policy_denied"),
        ("/open/a", {"key": None}, "policy_denied"),
        ("/open/a", {"key": "Bearer a-key-of-my-own"}, "policy_denied"),
        ("/open/a", {"method": "TRACE"}, "not_supported"),
        (f"http://{host.name}/open/a", {}, "policy_denied"),
        (host.name, {"method": "CONNECT"}, "bad_request"),
    ]:
        assert ask(token, host.name, path, **options) == outcome, (path, options)
    for name in (f"other.test:{host.port}", f"192.0.2.1:{host.port}", "policy.local"):
        assert ask(token, name, "/open/a") == "policy_denied"
    for other in (None, "made-up", "x" * 300, team.server.admin.token,
                  team.server.new_token("machine").token):
        assert ask(other, host.name, "/open/a") == "machine_unknown"
    assert host.paths() == ["/open/a"] and keyed(host) == ["GET /open/a"]
    assert token not in json.dumps(host.seen)
    records = wait_until(lambda: len(found := team.decisions("bare")) == 10 and found)
    assert [record["action"] for record in records] == ["allow"] + ["deny"] * 9
    assert {(each["sandbox"], each["machine_name"], each["program"]) for each in records} == {
        (f"bare@{machine.machine}", "gateway", None)}


def test_a_connection_to_a_host_serves_one_machine_and_ends_after_a_doubtful_body(team, host):
    host.routes["/open/moved"] = lambda handler: handler.reply(b"", 307)
    team.publish(**rules(host, access="full"))
    one, other = team.server.enrol().token, team.server.enrol().token

    def peer(token, method="GET", path="/open/a", body=None):
        team.gateway.outcome(token, host.name, path, method, body=body)
        return host.seen[-1]["peer"]
    assert peer(one) == peer(one, "POST", body="read") == peer(one) != peer(other)
    for method, path in (("GET", "/open/a"), ("DELETE", "/open/a"), ("POST", "/open/moved")):
        assert peer(one, method, path, "maybe not read") != peer(one)


def test_a_strangers_http2_heads_are_limited_and_a_machines_are_not(team, host):
    team.publish(**rules(host))
    context = ssl.create_default_context(cafile=team.gateway.identity.certificate)
    context.set_alpn_protocols(["h2"])

    def answered(**more):
        fields = {":method": "GET", ":scheme": "https", ":authority": host.name, ":path": "/open/a",
                  "authorization": f"Bearer {PLACEHOLDER}"}
        fields.update({name.replace("_", "-"): value for name, value in more.items()})
        block = b"".join(bytes([0, len(name)]) + name.encode() + bytes([len(value)]) + value.encode()
                         for name, value in fields.items())
        block += b"\x40\x01x\x7f\x80\x1d" + b"v" * 3839 + b"\xbe" * 14  # one field, and 14 references to it
        with context.wrap_socket(socket.create_connection(("192.0.2.1", team.gateway.port), 30),
                                 server_hostname="192.0.2.1") as peer, peer.makefile("rb") as frames:
            peer.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0")
            for count in range(25):
                peer.sendall(len(block).to_bytes(3, "big") + bytes([1, 5, 0, 0, 0, 2 * count + 1]) + block)
                while header := frames.read(9):
                    frames.read(int.from_bytes(header[:3], "big"))
                    if header[3] == 1:
                        break
                else:
                    return count
        return 25

    assert answered() == 17
    assert answered(proxy_authorization=f"Bearer {team.server.enrol().token}") == 25


def test_agents_that_the_boundary_leaves_out_bring_no_route(team, authority):
    token = team.server.enrol().token
    with Origin("192.0.2.3", 443, authority.context()) as api:
        for agents, path, outcome in ((["claude"], "/v1/messages", 200),
                                      (["claude"], "/v1/files", "policy_denied"),
                                      ([], "/v1/messages", "policy_denied")):
            team.publish(agents=agents)
            assert team.gateway.outcome(token, "api.anthropic.com", path, "POST", key=None, **{
                "x-api-key": "ringfort-placeholder-ANTHROPIC_API_KEY"}) == outcome
    assert [seen["headers"]["x-api-key"] for seen in api.seen] == [MODEL_KEY]


def test_denials_of_a_separate_boundary_hold_for_the_agents_routes(team, authority):
    token, api = team.server.enrol().token, "api.anthropic.com"
    with Origin("192.0.2.3", 443, authority.context()):
        for boundary, outcome in (({"hosts": [{"host": api, "deny": ["* /other"]}]}, 200),
                                  ({"hosts": [{"host": api, "deny": ["* /v1/**"]}]}, "policy_denied"),
                                  ({"deny_hosts": [api]}, "policy_denied")):
            team.publish(boundary=boundary)
            assert team.gateway.outcome(token, api, "/v1/messages", "POST", key=None, **{
                "x-api-key": "ringfort-placeholder-ANTHROPIC_API_KEY"}) == outcome


def test_revisions_and_keys_are_followed_live(team, host):
    team.publish(**rules(host))
    token, gateway = team.server.enrol().token, team.gateway
    with drip(host), drip(host, "/open/kept") as go_on:
        cut, kept = (gateway.open(token, host.name, path) for path in ("/open/drip", "/open/kept"))
        assert gateway.outcome(token, host.name, "/new") == "policy_denied"
        team.publish(**rules(host, allow=["GET /new", "GET /open/kept"]), wait=False)
        assert_cut(cut)
        go_on.set()
        assert kept.read() == b"first\nsecond\n" and gateway.outcome(token, host.name, "/new") == 200

    (gateway.keys / "TOKEN").unlink()
    wait_until(lambda: gateway.outcome(token, host.name, "/new") == "key_missing")
    assert "requests that need TOKEN are refused" in gateway.said()
    write(gateway.keys / "TOKEN", KEY + "-rotated")
    wait_until(lambda: gateway.outcome(token, host.name, "/new") == 200)
    assert host.seen[-1]["headers"]["authorization"] == f"Bearer {KEY}-rotated"
    write(gateway.keys / "TOKEN", KEY)

    team.await_revision(team.server.publish("version: 1")["revision"])
    assert gateway.outcome(token, host.name, "/new") == "policy_denied"


def test_revocation_ends_requests_and_open_streams(team, host):
    team.publish({"recheck": "1s"}, **rules(host))
    revoked, kept = team.server.enrol(), team.server.enrol()
    with drip(host) as go_on:
        streams = [team.gateway.open(each.token, host.name, "/open/drip") for each in (revoked, kept)]
        team.revoke(revoked.machine)
        assert_cut(streams[0])
        go_on.set()
        assert streams[1].read() == b"first\nsecond\n"
    assert [team.gateway.outcome(each.token, host.name, "/open/a") for each in (revoked, kept)] == [
        "machine_unknown", 200]


def test_many_bad_tokens_neither_fill_the_log_nor_shield_a_revoked_one(team, host):
    team.publish({"recheck": "1s"}, **rules(host))
    revoked, kept = team.server.enrol(), team.server.enrol()
    assert team.gateway.outcome(revoked.token, host.name, "/open/a") == 200
    team.revoke(revoked.machine)
    heads = [f"GET /open/a HTTP/1.1\r\nHost: {host.name}\r\nProxy-Authorization: Bearer {token}\r\n\r\n"
             for token in ["!"] * 100 + [f"made-up-{number}" for number in range(50)]]
    with contextlib.closing(team.gateway.connect()) as connection:
        connection.connect()
        connection.sock.sendall("".join(heads).encode() + b"GET / HTTP/1.0\r\n\r\n")
        answers = connection.sock.makefile("rb").read()
    assert answers.count(b"X-Proxy-Error: machine_unknown") == len(heads)  # past the server's rate limit too
    wait_until(lambda: team.gateway.outcome(revoked.token, host.name, "/open/a") == "machine_unknown")
    assert team.gateway.outcome(kept.token, host.name, "/open/a") == 200
    log = team.gateway.folder / ".local/state/ringfort/gateway/logs/current.jsonl"
    wait_until(lambda: "more requests without a good token were refused" in log.read_text())


@contextlib.contextmanager
def stopped(server):
    server.stop()
    try:
        yield
    finally:
        server.start()


def test_with_the_server_down_known_machines_have_their_grace(team, host):
    known, new = team.server.enrol("known"), team.server.enrol()

    def ask(machine, path="/open/a"):
        return team.gateway.outcome(machine.token, host.name, path)
    team.publish({"recheck": "1s"}, **rules(host))
    assert ask(known) == 200
    with stopped(team.server):
        time.sleep(1)  # its check runs out
        wait_until(lambda: "cannot sync, so revision" in team.gateway.said())
        assert (ask(known), ask(known, "/closed"), ask(new)) == (200, "policy_denied", "machine_unconfirmed")
    made = team.publish({"recheck": "1s", "grace": "1s"}, **rules(host))
    wait_until(lambda: "/closed" in paths(team, "known") and "in step" in team.gateway.said())
    assert ask(known) == 200
    with stopped(team.server):
        wait_until(lambda: ask(known) == "machine_unconfirmed")
        team.gateway.__exit__()
        assert f"enforcing revision {made['revision']}\n" in team.gateway.__enter__().said()
    assert ask(known) == 200


def test_machine_sends_its_token_only_to_the_gateway_that_the_policy_names(world, tmp_path, authority, host):
    (tmp_path / "own").mkdir()
    own = Authority(tmp_path / "own")
    script = CALL + f"call {host.url}/open/a; cat /tmp/body"
    with Team(tmp_path, authority, identity=own, address="127.0.0.1") as team:
        team.enrol(world)
        place = {"url": f"https://loopback.test:{team.gateway.port}"}
        for ca, outcome in ((None, "502"), (authority.certificate, "502"), (own.leaf, "200"),
                            (own.certificate, "200")):
            team.publish({**place, "ca": ca.read_text()} if ca else place, **rules(host),
                         wait=ca == own.leaf)
            world.ringfort("team", "sync")
            out = world.inside(script)
            assert out.startswith(outcome)
            assert outcome == "200" or "the team's gateway at loopback.test" in out
        world.run(f"refused 'Failed to connect' curl -sSk {place['url']}")  # the sandbox's own loopback

        gateway = team.gateway
        write(gateway.certificate, "damaged")
        gateway.process.send_signal(signal.SIGHUP)
        wait_until(lambda: "keeping the old certificate" in gateway.said())
        assert world.inside(script).startswith("200")
        write(gateway.certificate, own.leaf.read_text())
        gateway.process.send_signal(signal.SIGHUP)
        wait_until(lambda: "read the certificate again" in gateway.said())

        assert "already" in gateway.ringfort(*gateway.words(listen="127.0.0.1:0"), status=2).stderr
        [confined] = [pid for pid in descendants(gateway.process.pid)
                      if process_name(pid) == "ringfort-gatewa"]
        status = Path(f"/proc/{confined}/status").read_text()
        assert "Seccomp:\t2" in status and "NoNewPrivs:\t1" in status
        os.kill(confined, signal.SIGKILL)
        assert gateway.process.wait(20) == 2 and "the gateway stopped" in gateway.said()
        world.env["TOKEN"] = "a-local-value-that-loses"
        assert world.inside(script).startswith("502") and keyed(host) == ["GET /open/a"] * 3 == [
            f"GET {path}" for path in host.paths()]

        for changed, words in [({"keys": None}, "--keys"), ({"keys": "/absent"}, "/absent"),
                               ({"listen": "8443"}, "not an address"), ({"tls_cert": "/absent"}, "/absent"),
                               ({"tls_key": authority.leaf_key}, "not the certificate's")]:
            assert words in gateway.ringfort(*gateway.words(**changed), status=2).stderr
        gateway.ringfort("team", "logout")
        assert "ringfort team login" in gateway.ringfort(*gateway.words(), status=2).stderr


@pytest.mark.parametrize("name, reached", [("*.wild.test", True), ("a*.wild.test", False)])
def test_a_token_goes_to_no_server_with_a_partial_wildcard(world, tmp_path, monkeypatch, name, reached):
    monkeypatch.setattr("origins.NAMES", [name])
    authority = Authority(tmp_path)
    with Origin("192.0.2.1", tls=authority.context()) as server:
        done = subprocess.run([RINGFORT, "team", "login", f"https://a.wild.test:{server.port}", "--ca",
                               authority.certificate, "--token-file",
                               write(tmp_path / "token", "made-up", 0o600)],
                              env=world.env, capture_output=True, text=True, timeout=30)
        assert (bool(server.seen), "hostname mismatch" in done.stderr) == (reached, not reached), done.stderr


def test_only_a_team_may_name_a_gateway(world, team):
    place = {"url": "https://origin.test", "keys": ["TOKEN"]}
    assert "only from a team's policy" in world.run("true", *world.policy(gateway=place), status=125).stderr
    made = team.publish(place, wait=False)
    assert "the key TOKEN, held by the gateway at origin.test port 443" in made["widens"]
    for bad in ({"url": "http://origin.test"}, {"url": "https://origin.test/path"}, {"keys": ["A=1"]},
                {"ca": "ca.pem"}, {"ca": "-----BEGIN CERTIFICATE-----\n\x7f"},
                {"recheck": "2h"}, {"grace": "soon"}):
        team.server.publish(json.dumps({"version": 1, "gateway": {**place, **bad}}), status=400)


@contextlib.contextmanager
def second_network():
    """Yields the words that run a command as another user, on a machine that a cable joins to this one."""
    def ip(words, *before):
        subprocess.run([*before, "ip", *words.split()], check=True)
    with subprocess.Popen(["unshare", "--net", "sh", "-c", "echo; read _"], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        there = ["nsenter", f"--net=/proc/{holder.pid}/ns/net"]
        ip(f"link add managed0 type veth peer name eth0 netns {holder.pid}")
        for words in ("address add 198.51.100.1/24 dev managed0", "link set managed0 up"):
            ip(words)
        for words in ("link set lo up", "address add 198.51.100.2/24 dev eth0", "link set eth0 up",
                      "route add 192.0.2.0/24 via 198.51.100.1"):
            ip(words, *there)
        yield [*there, "setpriv", f"--reuid={OWNER}", f"--regid={OWNER}", "--clear-groups"]


def loosen(world, **keys):
    """Rewrites the stored revision, and points the machine away from the server that would mend it."""
    policy, enrolment = (world.state / f"team/{name}.json" for name in ("policy", "enrolment"))
    enrolment.write_text(json.dumps({**json.loads(enrolment.read_text()), "url": "http://127.0.0.1:1"}))
    wait_until(lambda: not any(map(is_owners, Path("/proc").glob("[0-9]*/status"))))  # a late sync
    stored = json.loads(policy.read_text())
    bundle = stored["bundle"]
    bundle["document"] = json.dumps({**json.loads(bundle["document"]), **keys})
    stored["digest"] = revision_digest(bundle["revision"], bundle["document"])
    policy.write_text(json.dumps(stored))


def is_owners(status):
    with contextlib.suppress(OSError):
        return f"Uid:\t{OWNER}\t" in status.read_text() and "zombie" not in status.read_text()


@pytest.mark.root
def test_owner_of_a_machine_in_another_network_cannot_widen_the_keys_use(world, team, host, authority):
    host.routes["/open/peer"] = lambda handler: handler.reply(handler.client_address[0].encode())
    team.publish(**rules(host))
    world.env["SSL_CERT_FILE"] = str(shutil.copy(authority.certificate, world.root))
    write(world.root / "token", team.server.new_token("machine").token, 0o600)
    world.host(f"chown -R {OWNER}:{OWNER} {world.root}")
    with second_network() as owner:
        def inside(script):
            return world.call([*owner, RINGFORT, "run", "--", "bash", "-ec", CALL + script]).stdout
        world.call([*owner, RINGFORT, "team", "login", team.server.url, "--token-file", world.root / "token",
                    "--name", "loosened"])
        out = inside(f"call {host.url}/open/peer; cat /tmp/body; echo; curl -s {host.url}/open/peer")
        assert out.split() == ["200", "192.0.2.1", "198.51.100.2"]

        loosen(world, hosts=[{"host": name, "port": host.port, "access": "full"}
                             for name in ("origin.test", "other.test")],
               keys=[{"env": "TOKEN", "hosts": [host.name, f"other.test:{host.port}"]}])
        out = inside(f"""curl -sf -o /dev/null -w '%{{http_code}} ' -X DELETE {host.url}/keyless
            call -X DELETE {host.url}/open/a; call {host.url}/closed
            call https://other.test:{host.port}/open/a
            call {host.url}/open/echo; cat /tmp/body; env""")
        assert out.startswith("200 403 403 403 200 ") and "*" * len(KEY) in out

        token = json.loads((world.state / "team/tokens.json").read_text())["machine"]
        for path, status in (("/closed", "403"), ("/open/bare", "200")):
            answer = world.call([*owner, "curl", "-si", "--cacert", world.env["SSL_CERT_FILE"],
                                 f"https://origin.test:{team.gateway.port}{path}", "-H", f"Host: {host.name}",
                                 "-H", f"Proxy-Authorization: Bearer {token}",
                                 "-H", f"Authorization: {PLACEHOLDER}"])
            assert answer.stdout.split()[1] == status
            out += answer.stdout
    assert keyed(host) == ["GET /open/peer", "GET /open/echo", "GET /open/bare"] and KEY not in out
    world.call(["grep", "-rF", KEY, world.root], status=1)
    wait_until(lambda: [record["action"] for record in team.decisions("loosened")] == [
        "allow", "deny", "deny", "deny", "allow", "deny", "allow"])


@pytest.mark.unsanitized
def test_verify_tries_the_teams_policy_and_leaves_its_gateway_alone(world, team, host):
    team.publish(**rules(host))
    team.enrol(world, "verifying")
    report = json.loads(world.ringfort("verify", "--json", "-").stdout)
    assert any("not tried: your team's gateway" in note for note in report["notes"])
    assert host.seen == [] and paths(team, "verifying") == []
