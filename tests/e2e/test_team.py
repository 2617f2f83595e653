"""A machine in a team: enrolment, the signed policy, live changes, and what reaches the server."""
import contextlib
import fcntl
import json
import os
import select
import signal
import shutil
import socket
import subprocess
import threading
from pathlib import Path

import pytest

from asking import Shell, request, requests, slow_stream
from origins import Authority, Listener, Origin, free_port, serving
from team import Server, is_confined, revision_digest
from test_company import with_names
from world import DECOY, PREFIX, RINGFORT, World, helpers_of, wait_until, write


class Wire:
    """Stands between a machine and its server, keeps all that the machine sends, and can misbehave."""

    def __init__(self, server, authority):
        self.server, self.heard, self.up, self.bundle, self.lose_answers = server, [], True, None, False
        self.origin = Origin("192.0.2.1", tls=authority.context())
        self.origin.routes = self
        self.url = f"https://origin.test:{self.origin.port}"

    def get(self, _):
        return self.relay

    def relay(self, handler):
        handler.close_connection = True
        if not self.up:
            return
        self.heard.append(f"{handler.requestline}\n{handler.headers}".encode() + handler.body)
        answer = self.server.anonymous.raw(handler.command, handler.path, handler.body or None,
                                           {"Authorization": handler.headers["Authorization"]})
        if self.bundle and handler.path == "/v1/sync":
            answer.body = json.dumps({**json.loads(answer.body), "bundle": self.bundle}).encode()
        if not (self.lose_answers and handler.path == "/v1/decisions"):
            handler.reply(answer.body, answer.status)


def errands(world):
    found = []
    for line in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            words = line.read_bytes().split(b"\0")
            found += [line] if words[0] == b"ringfort-team" and os.fsencode(world.state) in words else []
    return found


class Team:
    def __init__(self, world, server, wire):
        self.world, self.server, self.wire, self.admin = world, server, wire, server.admin
        self.folder = world.state / "team"

    def __call__(self, *words, **options):
        return self.world.ringfort("team", *words, **options)

    def publish(self, boundary=None, **keys):
        """Behind the machine's back."""
        more = {"boundary": json.dumps({"version": 1, **boundary})} if boundary else {}
        return self.server.publish(json.dumps({"version": 1, **keys}), **more)

    def join(self, *flags, **keys):
        self.publish(**keys)
        self("login", self.wire.url, "--token-file", self.server.token_file, "--name", "laptop", *flags)

    def status(self):
        return json.loads(self("status", "--json").stdout)

    def settle(self):
        wait_until(lambda: not errands(self.world))

    def records(self, query=""):
        return self.admin.get(f"/v1/decisions?limit=5000&{query}")["records"][::-1]

    def drift(self):
        return {entry["kind"] for entry in self.admin.get("/v1/drift")["drift"]}

    def request(self, host):
        [found] = wait_until(
            lambda: [r for r in self.admin.get("/v1/requests")["requests"] if r["host"] == host])
        return found


@pytest.fixture
def team(world, authority, tmp_path):
    with Server(tmp_path / "data", "--poll", "1s") as server:
        wire = Wire(server, authority)
        with wire.origin:
            made = Team(world, server, wire)
            yield made
            world.close()
            made.settle()


def rule(origin, name="origin.test", **more):
    return {"host": name, "port": origin.port, **more}


def url(origin, path="/", name="origin.test"):
    return f"https://{name}:{origin.port}{path}"


def test_from_an_empty_server_to_the_logout(world, team, origin):
    assert json.loads(team("status", "--json", status=1).stdout) == {"enrolled": False}
    assert "team login" in team("sync", status=2).stderr
    assert "no policy yet" in team("login", team.server.url + "/", input=team.admin.token + "\n").stderr
    world.run("getent hosts other.test", "--allow-host", "other.test")
    text = f"version: 1  # ours\nhosts:\n  - {{host: origin.test, port: {origin.port}}}\n"
    bad = write(world.root / "bad.yaml", "version: 1\nhots: []\n")
    assert "bad.yaml:2:1" in team("publish", bad, status=2).stderr
    said = team("publish", write(world.root / "team.yaml", text), "--note", "first").stderr
    assert "published revision 1" in said and "origin.test" in said
    assert team("show").stdout == text and "revision 1" in team("status").stdout
    world.run(f"curl -fs {url(origin, '/read')}; refused 403 curl -fsS -X POST {url(origin, '/write')}")
    wait_until(lambda: team.records("action=deny"))  # with no command to send it
    team.settle()
    [refusal] = map(json.loads, team("log", "--deny", "--json", "--since", "1h").stdout.splitlines())
    assert {"path": "/write", "program": "/usr/bin/curl", "team_revision": 1}.items() <= refusal.items()
    assert "[team policy:3]" in team("log").stdout
    assert json.loads(team("log", "--deny", "--ocsf").stdout)["class_uid"] == 4002
    assert team.status()["unsent"] == 0 and not list(team.folder.glob("streams/*"))
    team("logout")
    assert not team.folder.exists() and "left" in team.drift()
    world.run("unresolved origin.test")


def test_an_operation_is_logged_asked_for_and_approved_by_name(world, team, origin):
    team.join(hosts=[rule(origin, allow=["GRAPHQL /g query.*"], deny=["GRAPHQL /g mutation.drop"])])
    call = f"""curl -s --json '{{"query": "mutation {{ a }}"}}' {url(origin, '/g')}"""
    shell = Shell(world)
    shell(call)
    asked = team.request("origin.test")
    assert asked["grants"] == [{"what": "GRAPHQL", "where": "/g",
                                "operation": "mutation.a"}] and not origin.seen
    team.admin.post(f"/v1/requests/{asked['id']}/approve")
    shell.finish()
    team("sync")
    world.run(call)
    assert len(origin.seen) == 1
    team("sync")
    assert [(each["action"], each["protocol"], each["operation"]) for each in team.records("kind=http")] == [
        (action, "GRAPHQL", "mutation.a") for action in ("deny", "allow")]
    assert "/g mutation.a" in team("log", "--deny").stdout
    lifted = world.policy(hosts=[rule(origin, allow=["GRAPHQL /g query.*"],
                                      deny=["GRAPHQL /g mutation.other"])])[1]
    assert "GRAPHQL /g mutation.drop on origin.test" in team("publish", lifted).stderr


def test_tokens_have_roles_and_a_revoked_machine_keeps_its_revision(world, team, origin):
    team.join(hosts=[rule(origin)])
    token = write(world.root / "token", team("token", "create", "laptops").stdout)
    [made] = [t for t in json.loads(team("token", "list", "--json").stdout) if t["name"] == "laptops"]
    other = World(world.root / "other")
    other.env["SSL_CERT_FILE"] = world.env["SSL_CERT_FILE"]
    other.ringfort("team", "login", team.wire.url, "--token-file", token, "--name", "second")
    assert token.read_text().strip() not in (other.state / "team/tokens.json").read_text()
    assert "that role" in other.ringfort("team", "publish", world.policy()[1], status=1).stderr
    team("token", "revoke", made["id"])
    other.ringfort("team", "sync")
    team("token", "revoke", made["id"], "--machines")
    [own] = [line for line in team("token", "list").stdout.splitlines() if "second" in line]
    assert own.endswith("(revoked)")
    assert "revision 1 holds" in other.ringfort("team", "sync", status=1).stderr
    other.run(f"curl -fs {url(origin)}")
    other.ringfort("team", "login", team.wire.url, "--token-file", token, status=1)
    other.ringfort("team", "login", team.wire.url, "--token-file", team.server.token_file)
    assert "/" in [record["path"] for record in team.records()]
    wait_until(lambda: not errands(other))


def test_a_second_login_neither_doubles_records_nor_makes_a_gap(world, team):
    def hosts():
        team("sync")
        return [(record["host"], record["machine"]) for record in team.records()]

    team.join()
    first = team.status()["machine"]
    login = ["login", team.wire.url, "--token-file", team.server.token_file]
    shell = Shell(world)

    def look_up(name):
        shell(f"getent ahostsv4 {name}")
        wait_until(lambda: world.log() and world.log()[-1]["host"] == name)

    team.wire.lose_answers = True
    look_up("one.test")
    team("sync", status=2)
    assert "enrolled as laptop" in team(*login, "--name", "other", status=2).stderr
    team.wire.lose_answers = False
    assert "lies in this project" not in team(*login).stderr
    assert hosts() == [("one.test", first)] and len(team.admin.get("/v1/machines")["machines"]) == 1
    [own] = [each["id"] for each in team.admin.get("/v1/tokens")["tokens"] if each["machine"] == first]
    team.admin.delete(f"/v1/tokens/{own}")
    look_up("two.test")
    write(world.project / "token", team.admin.token)
    assert "token lies in this project" in team(*login[:-1], "token").stderr
    shell.finish()
    second = team.status()["machine"]
    assert hosts() == [("one.test", first), ("two.test", second)] and second != first


def test_login_needs_a_verified_server_and_heeds_the_proxy(world, team, authority):
    def login(address, *flags, **options):
        return team("login", address, "--token-file", team.server.token_file, *flags, **options).stderr

    def connect(peer):
        while not peer.recv(4096).endswith(b"\r\n\r\n"):
            pass
        with socket.create_connection(("192.0.2.1", team.wire.origin.port)) as far:
            peer.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            while True:
                for ready in select.select([peer, far], [], [])[0]:
                    if not (data := ready.recv(65536)):
                        return
                    (far if ready is peer else peer).sendall(data)

    del world.env["SSL_CERT_FILE"]
    assert "use https" in login(team.wire.url.replace("https", "http"), status=2)
    assert "not a server's address" in login("origin.test", status=2)
    assert "--ca FILE" in login(team.wire.url, status=2)
    ca = ["--ca", authority.certificate]
    assert "cannot verify" in login(team.wire.url.replace("origin", "misnamed"), *ca, status=2)
    assert "does not hold a token" in team("login", team.wire.url, status=2).stderr
    assert not team.wire.heard and not list(world.state.glob("team*"))
    with Listener(connect) as proxy:
        login(team.wire.url, *ca, env={"https_proxy": f"http://192.0.2.1:{proxy.port}"})
        assert proxy.connections == len(team.wire.heard) > 0
    team("sync")
    assert "team logout" in login(team.server.url, status=2)


def test_given_roots_are_the_only_ones(world, team, authority, tmp_path):
    (tmp_path / "other").mkdir()
    other = Authority(tmp_path / "other").certificate
    login = ["login", team.wire.url, "--token-file", team.server.token_file]
    assert "cannot verify origin.test" in team(*login, "--ca", other, status=2).stderr
    assert "cannot verify origin.test" in team(*login, env={"SSL_CERT_FILE": str(other)}, status=2).stderr
    assert not team.wire.heard
    hashed = world.root / "hashed"
    hashed.mkdir()
    (hashed / "root.pem").symlink_to(authority.certificate)
    subprocess.run(["openssl", "rehash", hashed], check=True)
    team(*login, env={"SSL_CERT_FILE": str(other), "SSL_CERT_DIR": os.path.relpath(hashed, world.project)})


def test_ca_that_is_named_to_node_counts_unless_roots_are_given(world, team, authority, tmp_path):
    (tmp_path / "other").mkdir()
    other = Authority(tmp_path / "other").certificate
    login = ["login", team.wire.url, "--token-file", team.server.token_file]
    env = {"SSL_CERT_FILE": str(other), "NODE_EXTRA_CA_CERTS": str(authority.certificate)}
    assert "cannot verify origin.test" in team(*login, "--ca", other, env=env, status=2).stderr
    team(*login, env=env)


@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_a_proxy_gets_its_password_and_a_refusal_names_it(world, team, scheme):
    team.join()
    port = free_port()
    settings = write(world.root / "tinyproxy.conf", f"Listen 192.0.2.1\nPort {port}\nBasicAuth me pass-1\n")
    proxy = {"http": ["tinyproxy", "-d", "-c", settings],
             "socks5": ["microsocks", "-i", "192.0.2.1", "-p", port, "-u", "me", "-P", "pass-1"]}[scheme]
    wrong = {"https_proxy": f"{scheme}://me:{DECOY}@192.0.2.1:{port}"}
    with serving(proxy, "192.0.2.1", port, stdout=subprocess.DEVNULL):
        said = team("sync", env=wrong, status=2).stderr
        assert "through the proxy in https_proxy" in said and DECOY not in said
        team("sync", env={**wrong, "no_proxy": "origin.test"})
        team("sync", env={"https_proxy": f"{scheme}://me:pass%2D1@192.0.2.1:{port}"})


def test_the_servers_name_is_looked_up_in_dns(world, team):
    def answer():
        with contextlib.suppress(OSError):
            while True:
                query, peer = names.recvfrom(512)
                question = query[12:query.index(0, 12) + 5]
                found = question == b"\6origin\4test\0\0\1\0\1"
                record = b"\xc0\x0c\0\1\0\1\0\0\0\x3c\0\4" + socket.inet_aton("192.0.2.1")
                names.sendto(query[:2] + b"\x81\x80\0\1\0" + bytes([found]) + bytes(4) + question
                             + record * found, peer)

    team.join()
    nameless = with_names(world.root / "desk", "")
    assert "resolve host" in world.call([*nameless, RINGFORT, "team", "sync"], status=2).stderr
    with socket.socket(type=socket.SOCK_DGRAM) as names:
        names.bind(("192.0.2.75", 53))
        threading.Thread(target=answer, daemon=True).start()
        world.call([*with_names(world.root / "desk", "", "192.0.2.75"), RINGFORT, "team", "sync"])


def test_a_silent_server_is_given_up(team):
    with Listener(lambda peer: peer.makefile("rb").read(), "127.0.0.1") as silent:
        said = team("login", f"http://127.0.0.1:{silent.port}", input="token\n", status=2).stderr
    assert "no answer came in time" in said


def test_no_redirection_is_followed_and_no_answer_is_endless(team, authority):
    def redirect(peer):
        peer.recv(65536)
        peer.sendall(f"HTTP/1.1 307 There\r\nLocation: {team.wire.url}/v1/enrol\r\n"
                     "Content-Length: 0\r\n\r\n".encode())

    def flood(peer):
        peer.recv(65536)
        peer.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        while True:
            peer.sendall(b" " * 65536)

    for talk, status in ((redirect, 307), (flood, 200)):
        with Listener(talk, "127.0.0.1") as other:
            said = team("login", f"http://127.0.0.1:{other.port}", input="token\n", status=2).stderr
        assert f"answered {status}, and not as ringfort-server does" in said
    assert not team.wire.heard


def test_the_helper_is_confined_before_it_connects(world, team, authority):
    seen = []

    def look(_):
        seen.extend(is_confined(line.parent.name) for line in errands(world))

    with Listener(look, "127.0.0.1") as other:
        team("login", f"http://127.0.0.1:{other.port}", input="token\n", status=2)
    team.wire.origin.observe = look
    team.join("--ca", authority.certificate)
    team("sync")
    team("token", "list")
    assert len(seen) >= 4 and all(seen)
    # The same roots, by a link that leads elsewhere in the state folder and then by one that does not.
    for folder, status in ((world.state, 2), (team.folder, 0)):
        (team.folder / "ca.pem").unlink()
        (team.folder / "ca.pem").symlink_to(shutil.copy(authority.certificate, folder / "roots.pem"))
        assert ("cannot load the certificates" in team("sync", status=status).stderr) == bool(status)
    seen.clear()
    team("logout")
    assert seen and all(seen) and not list(world.state.glob("team*"))


def test_the_policy_is_a_layer_and_the_boundary(world, team, origin):
    write(world.home / "data/file", "data\n")
    team.join(hosts=[rule(origin), rule(origin, "other.test")], defaults=False,
              files={"read": ["~/data", "~/not-on-this-machine"]}, env={"set": {"TEAM": "ours"}})
    script = f"curl -fso /dev/null {url(origin)}; cat ~/data/file; echo $TEAM; unresolved pypi.org"
    assert world.inside(script, *world.policy(deny_hosts=["other.test"])) == "data\nours\n"
    world.run("unresolved other.test", *world.policy(deny_hosts=["other.test"], defaults=False))
    for flags in (["--allow-host", "wild.test"], ["--read", world.home / "other-repository"], ["--in-place"],
                  ["--dry-run", "--host-port", "5432"],
                  ["--split", *world.policy(commands={"hosts": [{"host": "wild.test"}]})]):
        assert "exceeds the boundary of the team (revision 1)" in world.run("true", *flags, status=125).stderr
    world.run(f'"$SHELL" -c "curl -fs {url(origin)}"', "--split",
              *world.policy(commands={"hosts": [rule(origin)]}))
    assert "in a team" in world.ringfort("srt", "true", status=1).stderr
    assert "team policy:1" in world.ringfort("policy", "compile").stdout
    assert "within the boundary of the team" in world.ringfort("policy", "check").stdout
    assert "team policy:1" in world.ringfort("why", "GET", url(origin)).stdout
    assert "only the team" in world.ringfort("why", "POST", url(origin), status=1).stdout
    assert "only the team" in world.ringfort("why", "read", world.home / ".ssh", status=1).stdout
    wider = world.policy(hosts=[{"host": "wild.test"}])
    assert "nothing runs" in world.ringfort("why", "GET", "https://wild.test/", *wider, status=1).stdout
    assert "exceeds" in world.ringfort("policy", "compile", *wider, status=1).stderr
    world.run("true", *world.policy(preflight="off"))
    team.publish(preflight="once-per-version")
    team("sync")
    assert "once-per-version" in world.ringfort("policy", "compile").stdout
    assert "that the team asks for" in world.run("true", *world.policy(preflight="off"), status=125).stderr


def test_a_wider_boundary_is_room_for_approvals_and_the_team_sees_them(world, team):
    team.join(boundary={"hosts": [{"host": "*.wild.test"}, {"host": "origin.test"}]})
    shell = Shell(world, *world.policy())
    shell("getent hosts a.wild.test other.test origin.test")
    beyond = request(world, host="other.test")["id"]
    assert "boundary of the team" in world.ringfort("approve", beyond, status=1).stderr
    world.policy(hosts=[{"host": "other.test"}])
    assert "boundary of the team" in world.ringfort("policy", "reload", status=1).stderr
    world.policy()
    team("sync")
    assert "local_approval" not in team.drift()
    world.ringfort("approve", request(world, host="a.wild.test")["id"])
    assert shell("getent hosts a.wild.test") and not shell("getent hosts other.test")
    shell.finish()
    world.ringfort("approve", request(world, host="origin.test")["id"])
    wait_until(lambda: [r["host"] for r in team.records("kind=approval&action=allow")]
               == ["a.wild.test", "origin.test"])
    assert "local_approval" in team.drift()


def test_only_newer_revisions_with_the_pinned_signature_are_taken(world, team, tmp_path):
    old = team.publish(hosts=[{"host": "other.test"}])
    team.join(hosts=[{"host": "origin.test"}])
    with Server(tmp_path / "strangers") as strangers:
        theirs = [strangers.publish(old["document"]) for _ in range(3)][-1]
        for team.wire.bundle, cause in (
            (old, "no newer than revision 2"), ({**old, "revision": 3}, "signature"),
            (theirs, "another team's"),
            ({**theirs, "team": old["team"]}, "signature"), ({"revision": 9}, "not a signed revision"),
            ({**team.admin.get("/v1/policy"), "boundary": old["document"]}, "signature"),
        ):
            said = team("sync", status=1).stderr
            assert cause in said and "revision 2 holds" in said
        assert "refused revision" in team.status()["failure"]
        world.run("getent hosts origin.test; unresolved other.test")
        team.settle()
        team.wire.server, team.wire.bundle = strangers, None
        assert "pinned" in team("login", team.wire.url, "--token-file", strangers.token_file, status=1).stderr
    team.wire.server = team.server
    team.publish(hosts=[{"host": "other.test"}])
    assert "took revision 3" in team("sync").stderr
    world.run("getent hosts other.test")


def test_a_running_sandbox_follows_the_team_by_itself(world, team, origin):
    go_on = slow_stream(origin, "/stream")
    team.join(hosts=[rule(origin)])
    shell = Shell(world)
    shell(f"(curl -sN {url(origin, '/stream')} || echo cut) > /tmp/out &"
          "until [ -s /tmp/out ]; do sleep 0.01; done")
    write(world.project / "ringfort.yaml", "not read again: [")
    team.publish(hosts=[rule(origin, "other.test")])
    assert shell("wait; cat /tmp/out") == "first\ncut"
    assert shell.status(url(origin, name="other.test")) == "200"
    go_on.set()
    wait_until(lambda: [r for r in team.records("host=other.test") if r["team_revision"] == 2])
    assert not team.drift()


def test_a_narrower_revision_takes_what_it_can_and_names_the_rest(world, team, origin):
    write(world.home / "data/file", "data\n")
    world.env["TOKEN"] = "made-up-key"
    with Origin("127.0.0.1") as local:
        key = {"env": "TOKEN", "hosts": [f"other.test:{origin.port}"]}
        held = {"hosts": [rule(origin, "other.test")], "keys": [key], "files": {"read": ["~/data"]},
                "ports": {"host": [local.port]}}
        wild = [{"host": "**.wild.test"}, {"host": "wild.test"}]
        room = {**held, "hosts": [*held["hosts"], rule(origin), *wild]}
        team.join(boundary=room, **held)
        shell = Shell(world, "--allow-host", f"origin.test:{origin.port}", "--allow-host", "wild.test")
        shell("getent hosts a.wild.test")
        world.ringfort("approve", request(world, host="a.wild.test")["id"])

        def reach():
            return [shell.status(url(origin)), shell.status(url(origin, name="other.test")),
                    shell.status(f"http://localhost:{local.port}/"),
                    bool(shell("getent hosts a.wild.test")), bool(shell("getent hosts wild.test"))]

        assert reach() == ["200", "200", "200", True, True]
        team.publish(hosts=held["hosts"], boundary={"hosts": [*held["hosts"], {"host": "wild.test"}]})
        said = team("sync").stderr
        assert reach() == ["000", "000", "000", False, True]
        assert "--allow-host" in said and "the key TOKEN" in said and "next run: files.read" in said
        assert f"still allows reading {world.home}/data" in said and "different_policy" in team.drift()
        assert request(world, host="a.wild.test")
        team.publish(boundary=room, **held)
        team("sync")
        assert reach() == ["200", "200", "000", False, True]
        assert team.status()["sandboxes"][0]["state"] != "different"
        team.publish(boundary={**room, "env": {"pass": ["A"]}}, **held, env={"pass": ["A"]})
        assert "next run: env.pass" in team("sync").stderr and "old_policy" in team.drift()
        assert "next run: env.pass" in shell.finish()


@contextlib.contextmanager
def held_at_its_start(world):
    """A run that has found the machine in no team, and waits for its policy file until the block ends."""
    os.mkfifo(pipe := world.root / "pipe")
    script = "until getent hosts origin.test >/dev/null; do sleep 0.02; done; echo joined"
    run = subprocess.Popen([RINGFORT, "run", "--policy", pipe, "--", "timeout", "15", "sh", "-c", script],
                           env=world.env, cwd=world.project, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
    with pipe.open("w") as policy:
        yield run
        policy.write("version: 1")


def test_a_run_from_before_the_login_joins_and_a_suspended_one_follows(world, team):
    shell, asleep = (Shell(world, "--allow-host", "other.test") for _ in range(2))
    assert shell("getent hosts other.test") and asleep("getent hosts other.test")
    asleep.process.send_signal(signal.SIGSTOP)
    with held_at_its_start(world) as late:
        team.join(hosts=[{"host": "origin.test"}])
    asleep.process.send_signal(signal.SIGCONT)
    wait_until(lambda: not asleep("getent hosts other.test"))
    asleep.finish()
    assert late.communicate(timeout=20)[0] == b"joined\n"
    assert shell("getent hosts origin.test") and not shell("getent hosts other.test")
    shell.process.send_signal(signal.SIGSTOP)
    team.publish()
    assert "it is on revision 2" in team("sync").stderr
    shell.process.send_signal(signal.SIGCONT)
    assert not shell("getent hosts origin.test")
    team("logout")
    assert not shell("getent hosts other.test")
    shell.finish()
    assert not team.folder.exists()


def test_a_run_in_a_team_ends_if_its_broker_dies(world, team):
    team.join(hosts=[{"host": "origin.test"}])
    shell = Shell(world)
    assert shell("getent hosts origin.test")
    [broker] = wait_until(lambda: helpers_of(shell.process, "files") and helpers_of(shell.process, "broker"))
    os.kill(broker, signal.SIGKILL)
    shell.process.wait(timeout=20)
    assert "could not follow the team's policy" in world.finish(shell.process, status=137)[1]


@pytest.mark.parametrize("split", [False, True])
def test_the_consoles_answers_reach_the_held_call_and_the_agent(world, team, origin, split):
    team.join(unlisted="ask")
    shell = Shell(world, *(["--split"] if split else []))
    curl = '"$SHELL" -c "curl -s {}"' if split else "curl -s {}"
    shell.send(curl.format(url(origin, "/wanted")))
    team.admin.post(f"/v1/requests/{team.request('origin.test')['id']}/approve")
    if split:
        team("sync")  # the other case waits for the run's own
    assert json.loads(shell.output())["path"] == "/wanted"
    if not split:
        shell.send(curl.format(url(origin, "/unwanted", "other.test")))
        request(world, host="other.test")
        team("sync")
        team.admin.post(f"/v1/requests/{team.request('other.test')['id']}/deny", {"reason": "use the mirror"})
        team("sync")
        assert "for the team: use the mirror" in shell.output()
    team("sync")
    assert not requests(world) and not team.admin.get("/v1/requests")["requests"] and not team.drift()


def test_long_requests_of_many_runs_do_not_keep_a_revision_out(team):
    team.join()
    team.publish()
    with contextlib.ExitStack() as runs:
        for number in range(40):
            stream = team.folder / f"streams/{number:032x}"
            asked = [{"id": f"{number:04x}{at:04x}", "path": (path := f"/{at}/" + "x" * 2900),
                      "rule": {"host": f"{number}.wild.test", "allow": [f"GET {path}"]}} for at in range(24)]
            write(stream / "run.json", json.dumps({"version": 1, "sandbox": "s", "team_revision": 1,
                                                   "state": "current", "requests": asked}))
            fcntl.lockf(runs.enter_context((stream / "lock").open("w")), fcntl.LOCK_EX)
        assert "took revision 2" in team("sync").stderr
        assert team.admin.get("/v1/requests")["requests"]


def test_offline_the_revision_holds_and_each_record_arrives_once(world, team, origin):
    team.join(hosts=[rule(origin)])
    team.wire.up = False
    world.run(f"curl -fs '{url(origin, '/[1-20]')}'; unresolved other.test")
    assert "revision 1 holds" in team("sync", status=2).stderr and team.status()["unsent"] == len(world.log())
    team.settle()
    team.wire.up = team.wire.lose_answers = True
    team("sync", status=2)
    team.wire.lose_answers = False
    team("sync")
    fields = ("time", "action", "kind", "host", "path", "revision")
    assert [[r[f] for f in fields] for r in team.records()] == [[r[f] for f in fields] for r in world.log()]


def test_a_silent_server_keeps_nobody_waiting_and_at_most_two_helpers(world, team):
    team.join()
    team.server.process.send_signal(signal.SIGSTOP)
    try:
        for _ in range(4):
            world.run("unresolved other.test", timeout=8)  # a call to the server takes 10 s to fail
        wait_until(lambda: len(errands(world)) == 2)
    finally:
        team.server.process.send_signal(signal.SIGCONT)
    team.settle()
    assert len({record["time"] for record in team.records()}) >= 4 and team.status()["unsent"] == 0


def test_losses_show_as_gaps(world, team, origin):
    team.join("--spool-mib", "1", hosts=[rule(origin, deny=["POST /**"])])
    team.wire.up = False
    total = 0
    many = f"curl -sX POST '{url(origin, '/' + 'x' * 1000 + '[1-430]')}'"
    for script in ("unresolved first.test", many, many):
        world.run(script)
        total += len(world.log())
    team("sync", status=2)
    team.settle()
    assert sum(path.stat().st_size for path in team.folder.glob("streams/*/*")) <= 1 << 20
    segment = sorted(team.folder.glob("streams/*/*.jsonl"))[-1]
    segment.write_bytes(b"?" + segment.read_bytes()[1:])
    team.wire.up = True
    team("sync")
    records = team.records()
    assert sum(record.get("count") or 1 for record in records) == total > len(records) > 500
    assert not team.records("host=first.test") and "lost" in team("log", "--since", "1h").stdout
    assert [r["reason"] for r in records].count("a damaged record") == 1 and "gap" in team.drift()

    shell = Shell(world)
    shell("getent hosts last.test")
    wait_until(lambda: team.records("host=last.test"))
    world.kill(shell.process)
    for _ in range(2):
        team("sync")
    assert ["killed" in (r["reason"] or "") for r in team.records("kind=gap")].count(True) == 1


def test_a_damaged_enrolment_stops_runs_and_names_the_way_out(world, team):
    team.join(hosts=[{"host": "origin.test"}])
    policy = team.folder / "policy.json"
    for damage in (lambda: policy.write_text(policy.read_text().replace("origin.test", "other.test")),
                   policy.unlink):
        damage()
        assert "team sync" in world.run("true", status=125).stderr
        team("sync")
    world.run("getent hosts origin.test")
    team.settle()
    (team.folder / "enrolment.json").write_text("{")
    assert "team login" in world.run("true", status=125).stderr
    team("login", team.wire.url, "--token-file", team.server.token_file)
    assert team.status()["revision"] == 1
    (team.folder / "enrolment.json").write_text('{"version": 2}')
    assert "upgrade" in world.run("true", status=125).stderr
    assert "could not be told" in team("logout").stderr
    world.run("true")


def test_a_revision_edited_by_the_owner_is_reported_and_replaced(world, team):
    def edit(document):
        stored = json.loads((team.folder / "policy.json").read_text())
        stored["bundle"]["document"], stored["digest"] = document, revision_digest(1, document)
        write(team.folder / "policy.json", json.dumps(stored))

    team.join()
    team.wire.up = False
    edit("{version: 1, hosts: [{host: other.test}]}")
    shell = Shell(world)
    assert shell("getent hosts other.test") and shell("getent hosts pypi.org")
    edit("{version: 1, key_of_a_later_release: 1}")
    assert "upgrade" in world.run("true", status=125).stderr
    assert "the network is cut" in team("status").stdout and not shell("getent hosts pypi.org")
    team.wire.up = True
    team("sync")
    assert "different_policy" in team.drift()
    assert shell("getent hosts pypi.org") and not shell("getent hosts other.test")


def test_no_sandbox_sees_the_teams_folder(world, team):
    team.join(defaults=False, boundary={"files": {"write": ["~"]}})
    world.run(f"cat {world.home}/.npmrc; refused 'No such file' cat {team.folder}/tokens.json;"
              f"refused 'No such file' ls {team.folder}", "--read", world.home)
    for flags in (["--read", team.folder], ["--write", team.folder], ["--write", world.home]):
        assert "ringfort's own" in world.run("true", *flags, status=125).stderr
    assert "libssl" not in world.host(f"ldd {PREFIX}/bin/ringfort")
    assert {path.stat().st_mode & 0o077 for path in [team.folder, *team.folder.glob("*.json")]} == {0}


def test_the_server_hears_decisions_and_nothing_else(world, team, origin):
    """Each canary is shown to have been in play: at the origin, in the local log, or on the screen."""
    world.project = world.project.rename(world.home / "canary-project")
    write(world.project / "canary-name.c", "canary-source")
    world.host("cp /usr/bin/curl canary-tool; git add .; git commit -qm canary-commit")
    world.env["TOKEN"] = "canary-key-0123456789"
    door = world.root / "canary.sock"
    common = {"hosts": [rule(origin, allow=["POST /v1/**"])], "unlisted": "ask",
              "keys": [{"env": "TOKEN", "hosts": [f"origin.test:{origin.port}"]}]}
    team.join(**common, boundary={**common, "hosts": [*common["hosts"], rule(origin, "*.wild.test")],
                                  "workspace": {"mode": "in-place"},
                                  "files": {"sockets": [f"{world.root}/link.sock"]}})
    (world.root / "link.sock").symlink_to(door)
    policy = write(world.root / "canary-policy.yaml", json.dumps({
        "version": 1, "hosts": [rule(origin, "a.wild.test")], "files": {"sockets": [str(door)]}}))
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(door))
        listener.listen()
        shell = Shell(world, "--in-place", "--policy", policy)
        assert shell("echo canary-terminal") == "canary-terminal"
        shell(f"./canary-tool -s '{url(origin, '/v1/chat?q=canary-query')}' -H \"Authorization: $TOKEN\" "
              "-H 'X-Note: canary-header' -d @canary-name.c -d canary-conversation")
        shell(f"cp canary-tool /tmp/canary-copy; /tmp/canary-copy -s {url(origin, name='a.wild.test')}")
        shell(f"curl -sm 0.1 --unix-socket {door} http://localhost/")
        shell(f"curl -s --request-target '/v1/a#canary-fragment' -X POST {url(origin)}")
        proposal = shell.local("/v1/proposals", {
            "intent_summary": "canary-reason",
            "operations": [{"addRule": {"rule": {"binaries": [{"path": "/usr/bin/canary-program"}],
                                                 "endpoints": [{"host": "wild.test", "access": "full"}]}}}]})
        assert request(world, reason="canary-reason")
        shell.send(f"./canary-tool -s '{url(origin, '/held?canary-held', 'other.test')}'")
        held = request(world, host="other.test")
        team("sync")
        assert team.request("other.test") and team.request("wild.test")
        world.ringfort("approve", proposal["accepted_chunk_ids"][0], status=1)
        world.ringfort("deny", proposal["accepted_chunk_ids"][0])
        world.ringfort("deny", held["id"], "--reason", "canary-denial")
        assert "canary-denial" in shell.output()
        policy.write_text("canary-broken: 1")
        world.ringfort("policy", "reload", status=2)
        shell.finish()
    team("sync")
    assert all(word in str(origin.seen) for word in ("canary-key", "canary-query", "canary-header"))
    local = json.dumps(world.log())
    for word in ("project", "tool", "copy", "policy", "denial", "program", "broken"):
        assert f"canary-{word}" in local
    assert "canary.sock" in local and len(team.records()) == len(world.log())
    heard = b"\n".join(team.wire.heard).decode()
    assert "/v1/chat" in heard and "/held" in heard
    for secret in ("canary", DECOY, str(world.root), "/sandbox/"):
        assert secret not in heard, heard[heard.index(secret) - 200:][:400]
