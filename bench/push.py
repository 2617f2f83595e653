"""A large git push, direct and through a PUSH rule. BENCH_PUSH_MIB gives another size."""
import json
import os
import shutil
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from gateway_routes import ADDRESS, HOST, Site, family
from measure import RINGFORT, compare

PORT = 8443
FILE_MIB = 16
GIT = "git -c core.compression=0 -c core.bigFileThreshold=1m"


class Receiver(BaseHTTPRequestHandler):
    """Streams each push into git's own receive-pack, for a new repository."""
    protocol_version = "HTTP/1.1"
    repository: Path

    def log_message(self, format: str, *args: object) -> None:
        pass

    def answer(self, kind: str, body: bytes) -> None:
        self.send_response(200)
        self.send_header("Content-Type", f"application/x-git-receive-pack-{kind}")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def receive_pack(self, *more: str) -> list[str]:
        return ["git", "-c", "receive.unpackLimit=1", "receive-pack", "--stateless-rpc", *more,
                str(self.repository)]

    def do_GET(self) -> None:
        self.answer("advertisement", b"001f# service=git-receive-pack\n0000" +
                    subprocess.check_output(self.receive_pack("--advertise-refs")))

    def do_POST(self) -> None:
        with subprocess.Popen(self.receive_pack(), stdin=subprocess.PIPE, stdout=subprocess.PIPE) as git:
            assert git.stdin
            git.stdin.write(self.rfile.read(int(self.headers.get("Content-Length", 0))))
            while self.headers.get("Transfer-Encoding") == "chunked":
                size = int(self.rfile.readline(), 16)
                git.stdin.write(self.rfile.read(size))
                self.rfile.readline()
                if size == 0:
                    break
            self.answer("result", git.communicate()[0])


def gateway_peak_mib(root: int) -> float:
    statuses = [Path(f"/proc/{pid}/status").read_text() for pid in family(root)]
    status, = [text for text in statuses if text.startswith("Name:\tringfort-gatewa")]
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def push() -> None:
    mib = int(os.environ.get("BENCH_PUSH_MIB", 1024))
    with Site() as site, ThreadingHTTPServer((ADDRESS, PORT), Receiver) as server:
        bench = site.bench
        Receiver.repository = bench.home / "app.git"
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(site.folder / "leaf.pem", site.folder / "leaf.key")
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        site.callback(server.shutdown)
        policy = site.folder / "push.json"
        policy.write_text(json.dumps({"version": 1, "defaults": False, "hosts": [
            {"host": HOST, "port": PORT, "allow": ["PUSH /app.git own:refs/heads/**"]}]}))
        bench.env["GIT_SSL_CAINFO"] = str(site.folder / "ca.pem")
        large = bench.home / "large"
        bench.run("sh", "-ec", f"""git init -q {large}; cd {large}
            git commit -q --allow-empty -m small; git branch small
            for n in $(seq {mib // FILE_MIB}); do head -c {FILE_MIB}M /dev/urandom > $n; done
            {GIT} add .; git commit -qm large; git branch large; rm [0-9]*; {GIT} repack -qad""")
        pushing = f"{GIT} -C {large} push -q https://{HOST}:{PORT}/app.git"

        def start_anew() -> None:
            shutil.rmtree(Receiver.repository, ignore_errors=True)
            bench.run("git", "init", "-q", "--bare", str(Receiver.repository))

        with subprocess.Popen([RINGFORT, "run", "--quiet", "--policy", policy, "--read", large, "--",
                               "sh", "-ec", f"while read b; do {pushing} $b; echo ok; done"],
                              env=bench.env, cwd=bench.project, text=True, stdin=subprocess.PIPE,
                              stdout=subprocess.PIPE) as run:
            def push_inside(branch: str) -> None:
                print(branch, file=run.stdin, flush=True)
                assert run.stdout and run.stdout.readline() == "ok\n"

            start_anew()
            push_inside("small")
            before = gateway_peak_mib(run.pid)
            compare(f"git push of {mib:,} MiB", {
                "direct": bench.action(*pushing.split(), "large"),
                "inside, through a PUSH rule": lambda: push_inside("large"),
            }, 3, before=start_anew, warm_up=False)
            for title, peak in (("a small push", before), ("these", gateway_peak_mib(run.pid))):
                print(f"  {f'peak memory of the gateway after {title}':<48}{peak:>6.1f} MiB")
        shutil.rmtree(large)
        shutil.rmtree(Receiver.repository)
