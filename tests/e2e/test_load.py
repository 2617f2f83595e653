"""Back-pressure and limits: what a slow or greedy peer can make the gateway hold."""
import contextlib
import json
import socket
from pathlib import Path

import pytest
from origins import Listener, free_port, serving
from world import RINGFORT, descendants, process_name, wait_until, write

STALL = """
import socket, sys
peer = socket.create_connection(("origin.test", {port}))
peer.sendall({opening!r})
peer.settimeout(1)
sent = 0
try:
    while {sends} and sent < 1 << 28:
        sent += peer.send(bytes(1 << 20))
except TimeoutError:
    pass
print(sent, flush=True)
input()
"""
HELD_MAX = 64 << 20  # the kernel's own buffers count too


def policy(world, server, access):
    return world.policy(hosts=[{"host": "origin.test", "port": server.port, "access": access}])


@pytest.mark.parametrize("access", ["full", "tcp"])
def test_reader_that_never_reads_stops_the_host(world, access):
    poured = []

    def pour(peer):
        peer.recv(999)
        peer.settimeout(1)
        sent = peer.send(b"HTTP/1.0 200 OK\r\n\r\n")
        with contextlib.suppress(socket.timeout):
            while sent < 1 << 28:
                sent += peer.send(bytes(1 << 20))
        poured.append(sent)
    with Listener(pour) as server:
        code = STALL.format(port=server.port, opening=b"GET / HTTP/1.0\r\n\r\n", sends=False)
        process = world.start("", *policy(world, server, access), "--", "python3", "-c", code)
        assert 1 << 16 < wait_until(lambda: poured)[0] < HELD_MAX
        world.finish(process)


@pytest.mark.parametrize("access", ["full", "tcp"])
def test_host_that_never_reads_stops_the_client(world, access):
    kept = []
    with Listener(lambda peer: kept.append(peer.dup())) as server:
        code = STALL.format(port=server.port, sends=True,
                            opening=b"PUT / HTTP/1.0\r\nContent-Length: 9999999999\r\n\r\n")
        process = world.start("", *policy(world, server, access), "--", "python3", "-c", code)
        assert 1 << 16 < int(process.first_line) < HELD_MAX
        world.finish(process)
    assert [peer.close() for peer in kept] == [None]


def test_connection_past_the_limit_is_told_so(world, origin):
    out = world.call(["prlimit", "--nofile=368", RINGFORT, "run", *policy(world, origin, "full"), "--",
                      "python3", "-c", f"""
import http.client, socket, time
def ask():
    peer = http.client.HTTPSConnection("origin.test", {origin.port})
    peer.request("GET", "/")
    answer = peer.getresponse()
    return answer.status, answer.read().decode().strip()
held = [socket.create_connection(("origin.test", {origin.port})) for _ in range(201)]
print(*ask())
held.clear()
while (found := ask())[0] != 200:
    time.sleep(0.05)
print(*found)
"""]).stdout
    (first, refusal), (second, _) = [line.split(" ", 1) for line in out.splitlines()]
    assert (first, json.loads(refusal)["error"], second) == ("503", "too_many_connections", "200")


def test_host_that_never_answers_holds_no_other_up(world, origin):
    with socket.create_server(("192.0.2.1", 0), backlog=0) as silent:
        out = world.python(f"""
import socket, urllib.request
held = [socket.create_connection(("origin.test", {silent.getsockname()[1]})) for _ in range(300)]
print(urllib.request.urlopen("https://other.test:{origin.port}/", timeout=20).status, flush=True)
for peer in held:
    peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, bytes([1, 0, 0, 0, 0, 0, 0, 0]))
""", *world.policy(hosts=[{"host": "origin.test", "port": "any", "access": "tcp"},
                          {"host": "other.test", "port": origin.port}]))
    assert out == "200\n"


@pytest.mark.unsanitized
def test_http2_windows_are_bounded_together(world, authority):
    write(world.root / "www/big", bytes(7 << 20))
    port = free_port()
    with serving(["nghttpd", "-d", world.root / "www", port, authority.leaf_key, authority.leaf],
                 "192.0.2.1", port):
        process = world.start("", "--allow-host", f"origin.test:{port}", "--", "python3", "-c", f"""
import http.client, ssl, time
peers, context = [], ssl.create_default_context()
for _ in range(60):
    peers.append(http.client.HTTPSConnection("origin.test", {port}, context=context))
    peers[-1].request("GET", "/big"); time.sleep(0.02)
print(flush=True); input(); print(len(peers[0].getresponse().read()))
""")
        [gateway] = [pid for pid in descendants(process.pid) if process_name(pid) == "ringfort-gatewa"]
        peak_kib = int(Path(f"/proc/{gateway}/status").read_text().split("VmHWM:")[1].split()[0])
        assert world.finish(process)[0] == f"{7 << 20}\n" and peak_kib < 160 << 10
