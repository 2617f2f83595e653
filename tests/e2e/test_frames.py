"""HTTP/2 frames that no ordinary client would write, toward a host that speaks HTTP/1.1."""
import pytest

CLIENT = """
import socket, ssl
def frame(kind, flags, stream, payload):
    return len(payload).to_bytes(3, "big") + bytes([kind, flags, 0, 0, 0, stream]) + payload
context = ssl.create_default_context()
context.set_alpn_protocols(["h2"])
peer = context.wrap_socket(socket.create_connection(("origin.test", {port})),
                           server_hostname="origin.test")
fields = {{":method": "POST", ":scheme": "https", ":authority": "origin.test:{port}",
          ":path": "/open", "content-length": {length!r}}}
block = b"".join(bytes([0, len(name)]) + name.encode() + bytes([len(value)]) + value.encode()
                 for name, value in fields.items())
peer.sendall(b"PRI * HTTP/2.0\\r\\n\\r\\nSM\\r\\n\\r\\n" + frame(4, 0, 0, b"") + frame(1, 4, 1, block)
             + frame(0, 1, 1, {body!r}))
frames = peer.makefile("rb")
while (header := frames.read(9))[3] not in (1, 3):
    frames.read(int.from_bytes(header[:3], "big"))
print("answered" if header[3] == 1 else "reset")
"""
BODY = b"xDELETE /secret HTTP/1.1\r\nHost: origin.test\r\n\r\n"


@pytest.mark.parametrize("length, outcome, paths", [
    (str(len(BODY)), "answered", ["/open"]),
    ("1", "reset", []),
    ("1 ", "reset", []),
    ("\t1", "reset", []),
])
def test_a_body_cannot_outrun_its_length(world, origin, length, outcome, paths):
    policy = world.policy(hosts=[{"host": "origin.test", "port": origin.port,
                                  "allow": ["POST /open"]}])
    result = world.python(CLIENT.format(port=origin.port, length=length, body=BODY), *policy)
    assert result.strip() == outcome
    assert origin.paths() == paths
