"""Memory and descriptors stay flat under mixed load. `./dev faults` keeps it up for ten minutes."""
import re
import socket
import time
from pathlib import Path

import pytest

from world import descendants, process_name, write

# One round for each line that it reads. No name or path comes twice.
CLIENT = """
import http.client, socket, ssl, subprocess, sys
from concurrent.futures import ThreadPoolExecutor
port, context = int(sys.argv[1]), ssl.create_default_context()

def visit(tag):
    peer = http.client.HTTPSConnection("origin.test", port, context=context)
    for number in range(20):
        for method, status in ("GET", 200), ("PUT", 200), ("POST", 403):
            peer.request(method, f"/{tag}/{number}", b"x" * 20000 if method == "PUT" else None)
            answer = peer.getresponse()
            assert (answer.status, bool(answer.read())) == (status, True)
    peer.request("GET", f"/{tag}/abandoned")
    peer.close()
    socket.create_connection(("origin.test", port)).close()
    try:
        socket.getaddrinfo(f"{tag}.unlisted.test", 443)
        sys.exit("resolved")
    except socket.gaierror:
        pass
    subprocess.run(["curl", "-fsS", "--http2", "-o", "/dev/null", f"https://origin.test:{port}/{tag}"],
                   check=True)

print("ready", flush=True)
for line in sys.stdin:
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(visit, [f"r{line.strip()}-{n}" for n in range(4)]))
    print("done", flush=True)
"""


def measure(supervisor):
    """The private memory, in KiB, and the descriptors of all of ringfort's processes."""
    ours = [Path(f"/proc/{pid}") for pid in [supervisor, *descendants(supervisor)]
            if (process_name(pid) or "").startswith("ringfort")]
    assert len(ours) >= 3
    return (sum(int(re.search(r"RssAnon:\s+(\d+)", (path / "status").read_text())[1]) for path in ours),
            sum(len(list((path / "fd").iterdir())) for path in ours))


# Only root may count the descriptors of a process that cannot be dumped.
@pytest.mark.root
@pytest.mark.unsanitized
def test_soak(world, origin, long):
    origin.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    write(world.project / "client.py", CLIENT)
    run = world.start(f"exec python3 client.py {origin.port}", "--quiet", *world.policy(
        hosts=[{"host": "origin.test", "port": origin.port, "allow": ["GET /**", "PUT /**"]}]))
    samples, end = [], time.monotonic() + (600 if long else 0)
    while len(samples) < 12 or time.monotonic() < end:
        print(len(samples), file=run.stdin, flush=True)
        assert run.stdout.readline() == "done\n", run.communicate()
        assert {request["method"] for request in origin.seen} == {"GET", "PUT"}
        origin.seen.clear()
        samples.append(measure(run.pid))
    third = len(samples) // 3
    (memory, descriptors), (later_memory, later_descriptors) = (
        map(min, zip(*part)) for part in (samples[third // 2:third], samples[-third // 2:]))
    print(f"{len(samples) * 248} requests; KiB {memory} to {later_memory}; "
          f"descriptors {descriptors} to {later_descriptors}")
    assert later_memory <= memory + 1024 and later_descriptors <= descriptors + 8
    world.kill(run)
