"""From `ringfort approve` to the answer of the call that was held."""
import json
import statistics
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from measure import RINGFORT, Bench

ROUNDS = 30
# Each call has a method of its own, so that none is folded into a wider request.
CLIENT = """
import http.client, sys
for method in sys.stdin:
    connection = http.client.HTTPConnection("origin.test", int(sys.argv[1]))
    connection.request(method.strip(), "/")
    print(connection.getresponse().status, flush=True)
"""


class Handler(BaseHTTPRequestHandler):
    def __getattr__(self, name: str) -> object:
        return lambda: self.wfile.write(b"HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n")


def measure(rules: int, port: int) -> tuple[float, float]:
    bench = Bench()
    bench.fill(20)
    hosts = [{"host": f"h{n}.test", "allow": [f"POST /v{n}/**"]} for n in range(rules)]
    policy, boundary = bench.home / "policy.json", bench.home / "boundary.json"
    policy.write_text(json.dumps({"version": 1, "unlisted": "ask", "hosts": hosts}))
    boundary.write_text(json.dumps({"version": 1, "unlisted": "ask", "hosts": [
        {"host": "*.test", "port": "any", "access": "full"}]}))
    approved, allowed = [], []
    with subprocess.Popen([RINGFORT, "run", "--quiet", "--policy", policy, "--boundary", boundary,
                           "--", "python3", "-c", CLIENT, str(port)], env=bench.env, text=True,
                          cwd=bench.project, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as run:
        assert run.stdin and run.stdout
        for turn in range(ROUNDS):
            method = f"M{chr(65 + turn // 26)}{chr(65 + turn % 26)}"
            print(method, file=run.stdin, flush=True)
            while not (held := json.loads(subprocess.check_output(
                    [RINGFORT, "requests", "--json"], env=bench.env, cwd=bench.project))):
                assert run.poll() is None
            start = time.perf_counter()
            bench.run(RINGFORT, "approve", held[0]["id"])
            assert run.stdout.readline() == "204\n"
            middle = time.perf_counter()
            print(method, file=run.stdin, flush=True)
            assert run.stdout.readline() == "204\n"
            approved.append(middle - start)
            allowed.append(time.perf_counter() - middle)
    return statistics.median(approved), statistics.median(allowed)


def approval() -> None:
    print(f"Start of `ringfort approve` to the held call's answer, under a boundary (median of {ROUNDS})")
    with ThreadingHTTPServer(("192.0.2.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for rules in (50, 1000):
            approved, allowed = measure(rules, server.server_port)
            print(f"  {f'{rules:,} rules':<44}{approved * 1000:>10.1f} ms"
                  f"{approved / allowed:>8.2f}x the same call once allowed", flush=True)
        server.shutdown()
