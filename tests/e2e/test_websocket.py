"""WebSocket: an upgrade that a rule allows, and nothing else, turns a connection into raw bytes."""
import asyncio
import threading

import pytest
import websockets
from test_http import canned, send_raw

CLIENT = """
import asyncio, websockets
async def talk():
    try:
        async with websockets.connect("{url}", max_size=None) as peer:
            print(await peer.recv())
            for word in ("a", b"b" * 2000000):
                await peer.send(word)
                print(await peer.recv() == word)
        print(peer.close_code)
    except websockets.InvalidHandshake as error:
        print(getattr(error, "response", error).status_code)
asyncio.run(talk())
"""
UPGRADE = b"GET / HTTP/1.1\r\nHost: origin.test\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
TALKED = ["hello", "True", "True", "1000"]


@pytest.fixture(scope="module")
def ports(authority):
    async def echo(peer):
        await peer.send("hello")
        async for word in peer:
            await peer.send(word)

    async def listen(tls):
        return await websockets.serve(echo, "192.0.2.1", 0, ssl=tls, max_size=None)
    loop = asyncio.new_event_loop()
    servers = {"wss": loop.run_until_complete(listen(authority.context())),
               "ws": loop.run_until_complete(listen(None))}
    threading.Thread(target=loop.run_forever, daemon=True).start()
    yield {scheme: server.sockets[0].getsockname()[1] for scheme, server in servers.items()}
    loop.call_soon_threadsafe(loop.stop)


@pytest.mark.parametrize("scheme, keys, seen", [
    ("wss", {"access": "full"}, TALKED),
    ("ws", {"access": "full"}, TALKED),
    ("wss", {"allow": ["WEBSOCKET /live"]}, TALKED),
    ("wss", {"access": "read-only"}, ["403"]),
    ("wss", {"allow": ["GET /live", "WEBSOCKET /other"]}, ["403"]),
    ("wss", {"access": "full", "deny": ["GET /live"]}, ["403"]),
])
def test_upgrade_needs_a_rule(world, ports, scheme, keys, seen):
    out = world.python(CLIENT.format(url=f"{scheme}://origin.test:{ports[scheme]}/live"),
                       *world.policy(hosts=[{"host": "origin.test", "port": ports[scheme], **keys}]))
    assert out.split() == seen
    [entry] = [entry for entry in world.log() if entry["kind"] == "http"]
    assert (entry["method"], entry["action"]) == ("WEBSOCKET", "allow" if seen == TALKED else "deny")


def test_upgrade_that_the_host_declines_opens_nothing(world, origin):
    policy = world.policy(hosts=[{"host": "origin.test", "port": origin.port, "allow": ["WEBSOCKET /"]}])
    out = send_raw(world, origin, UPGRADE + b"GET /hidden HTTP/1.0\r\n\r\n", policy)
    assert [part[:3] for part in out.split("HTTP/1.1 ")[1:]] == ["200", "403"]
    assert origin.paths() == ["/"]


def test_host_cannot_switch_unasked_or_to_anything_else(world, origin):
    switch = b"HTTP/1.1 101 Switching\r\nConnection: Upgrade\r\nUpgrade: %s\r\n\r\nraw"
    for request, protocol, status in ((b"GET / HTTP/1.0\r\n\r\n", b"websocket", "502"),
                                      (UPGRADE + b"GET / HTTP/1.0\r\n\r\n", b"h2c", "502"),
                                      (UPGRADE, b"websocket", "101")):
        origin.routes["/"] = canned(switch % protocol)
        out = send_raw(world, origin, request)
        assert out.split()[1] == status and out.endswith("raw") == (status == "101")
