"""One origin, and the ways to it: direct, through nginx, inside ringfort, inside sandbox-runtime.

The proxy under test has the last processor to itself. The client and the origin share the rest.
Each gets a session of its own, as sandboxes do, since the scheduler shares time out by session."""
import contextlib
import json
import os
import resource
import shutil
import socket
import subprocess
import threading
import time
from pathlib import Path
from typing import Iterator

from measure import RINGFORT, Bench

HOST, ADDRESS = "web.test", "192.0.2.2"
SIZES = {"/small": 1024, "/large/32m": 32 << 20, "/large/10g": 10 << 30}
EVENTS, EVENT_GAP = 300, 0.002
DIRECT, NGINX, OURS, SRT = "direct", "nginx", "ringfort", "sandbox-runtime"

PROCESSORS = [str(number) for number in sorted(os.sched_getaffinity(0))]
AS_PROXY = ["taskset", "-c", PROCESSORS[-1]]
AS_LOAD = ["taskset", "-c", ",".join(PROCESSORS[:-1] or PROCESSORS)]
# Runs each line of its input, so that one sandbox, with a warm proxy, serves all rounds.
SHELL = ["sh", "serve.sh"]
SERVE = 'echo ready; while read -r line; do $line 2>&1 </dev/null; echo "status $?"; done\n'


class Failure(SystemExit):
    """A route gave a wrong answer, or none. Uncaught, it ends the benchmark with those words."""


def family(root: int) -> dict[int, list[str]]:
    """A process and its descendants, each with the fields of its `stat` that follow the name."""
    everyone = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            everyone[int(path.parent.name)] = path.read_text().rsplit(")", 1)[1].split()
    found = [root]
    for parent in found:
        found += [pid for pid, fields in everyone.items() if int(fields[1]) == parent]
    return {pid: everyone[pid] for pid in found}


class Route:
    """A shell whose clients reach the origin on `port`, by way of the processes under `proxy`."""

    def __init__(self, name: str, shell: "subprocess.Popen[str]", port: int, proxy: int) -> None:
        self.name, self.shell, self.port, self.proxy = name, shell, port, proxy
        assert shell.stdout and shell.stdout.readline() == "ready\n", f"{name} did not start"

    def run(self, *argv: object) -> list[str]:
        assert self.shell.stdin and self.shell.stdout
        print(*AS_LOAD, *argv, file=self.shell.stdin, flush=True)
        lines: list[str] = []
        for line in self.shell.stdout:
            if line == "status 0\n":
                return lines
            if line[7:-1].isdigit() and line.startswith("status "):
                break
            lines.append(line.strip())
        raise Failure(f"{self.name}: {' '.join(lines)[-100:]}")

    def processes(self) -> dict[int, list[str]]:
        found = {}
        for pid, fields in family(self.proxy).items():
            with contextlib.suppress(OSError):
                if Path(f"/proc/{pid}/cmdline").read_text().split("\0")[:-1] != SHELL:
                    found[pid] = fields
        return found

    def processor_seconds(self) -> float:
        """Of all the proxy's processes, and of the children that they have reaped."""
        total = 0.0
        for pid, fields in self.processes().items():
            with contextlib.suppress(OSError):
                total += time.clock_gettime(~pid << 3 | 2)  # clock_getcpuclockid(3)
            total += (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")
        return total

    def peak_mib(self) -> float:
        return sum(int(line.split()[1]) for pid in self.processes()
                   for line in Path(f"/proc/{pid}/status").read_text().splitlines()
                   if line.startswith("VmHWM:")) / 1024


def emit_events(listener: socket.socket) -> None:
    """Behind the origin, which cannot pace an answer by itself."""
    os.sched_setaffinity(0, map(int, AS_LOAD[-1].split(",")))
    with contextlib.suppress(OSError):
        while True:
            with listener.accept()[0] as peer:
                peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                peer.recv(65536)
                peer.sendall(b"HTTP/1.0 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")
                for _ in range(EVENTS):
                    time.sleep(EVENT_GAP)
                    peer.sendall(b"data: %020d\n\n" % time.monotonic_ns())


class Site(contextlib.ExitStack):
    """The origin, and all that the routes need. Leaving it ends every process."""

    def __init__(self) -> None:
        super().__init__()
        most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
        self.bench = Bench()
        self.folder = self.bench.home / "site"
        (self.folder / "www/large").mkdir(parents=True)
        self.write_files()
        self.write_certificates()
        listener = self.enter_context(socket.create_server(("127.0.0.1", 8080)))
        self.callback(listener.shutdown, socket.SHUT_RDWR)
        threading.Thread(target=emit_events, args=(listener,), daemon=True).start()
        self.enter_context(self.nginx("origin", AS_LOAD, 443))

    def write_files(self) -> None:
        here = Path(__file__).resolve().parent
        self.bench.run("cc", "-O2", "-pthread", "-o", "load", str(here / "load.c"), "-lssl",
                       "-lcrypto")
        (self.bench.project / SHELL[1]).write_text(SERVE)
        self.bench.run("git", "init", "-q")
        for name in ("origin", "proxy"):
            shutil.copy(here / f"gateway_{name}.conf", self.folder / f"{name}.conf")
        (self.folder / "temporary.conf").write_text("".join(
            f"{kind}_temp_path tmp;\n" for kind in "client_body proxy fastcgi uwsgi scgi".split()))
        for path, size in SIZES.items():
            hole = os.memfd_create("hole")  # takes neither disk nor page cache
            self.callback(os.close, hole)
            os.ftruncate(hole, size)
            (self.folder / f"www{path}").symlink_to(f"/proc/{os.getpid()}/fd/{hole}")
        (self.folder / "ringfort.json").write_text(json.dumps(
            {"version": 1, "defaults": False, "hosts": [{"host": HOST, "access": "read-only"}]}))
        # It takes the origin for its own machine, which a name may reach if the address is listed.
        (self.folder / "srt.json").write_text(json.dumps({
            "network": {"allowedDomains": [HOST, ADDRESS], "deniedDomains": [], "tlsTerminate": {}},
            "filesystem": {"denyRead": [], "allowWrite": [], "denyWrite": []}}))

    def write_certificates(self) -> None:
        new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
        for words in ("-subj /CN=bench -keyout ca.key -out ca.pem",
                      "-subj /CN=origin -keyout leaf.key -out leaf.pem -CA ca.pem -CAkey ca.key "
                      f"-addext subjectAltName=DNS:{HOST} -addext basicConstraints=CA:FALSE"):
            subprocess.run(f"{new} {words}".split(), cwd=self.folder, check=True,
                           capture_output=True)
        for variable in ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"):
            self.bench.env[variable] = str(self.folder / "ca.pem")

    @contextlib.contextmanager
    def nginx(self, name: str, placement: list[str], port: int) -> Iterator[int]:
        with subprocess.Popen([*placement, "nginx", "-e", "stderr", "-p", self.folder,
                               "-c", f"{name}.conf"], start_new_session=True) as process:
            try:
                while True:
                    assert process.poll() is None, f"nginx did not start as the {name}"
                    with contextlib.suppress(OSError), socket.create_connection((ADDRESS, port)):
                        break
                    time.sleep(0.02)
                yield process.pid
            finally:
                process.terminate()

    @contextlib.contextmanager
    def route(self, name: str) -> Iterator[Route]:
        wrapper = {
            OURS: [*AS_PROXY, RINGFORT, "run", "--quiet", "--in-place", "--policy",
                   f"{self.folder}/ringfort.json", "--"],
            SRT: [*AS_PROXY, os.environ["TRIAL_NPM"] + "/sandbox-runtime/node_modules/.bin/srt",
                  "--settings", f"{self.folder}/srt.json"],
        }.get(name, [])
        with subprocess.Popen([*wrapper, *SHELL], env=self.bench.env, cwd=self.bench.project,
                              text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                              start_new_session=True) as shell:
            if name == NGINX:
                with self.nginx("proxy", AS_PROXY, 8443) as pid:
                    yield Route(name, shell, 8443, pid)
            else:
                yield Route(name, shell, 443, shell.pid)
