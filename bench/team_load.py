"""Simulated machines for the team server's benchmark: their records, and an HTTP client."""
import asyncio
import json
import os
import random
import re
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

SERVER = os.environ["TRIAL_PREFIX"] + "/bin/ringfort-server"
MODEL_HOST = "api.model.test"


class Server:
    def __init__(self) -> None:
        self.data = Path(tempfile.mkdtemp())
        self.port = 0
        self.start()
        self.admin = (self.data / "admin-token").read_text().strip()

    def start(self) -> None:
        self.process = subprocess.Popen(
            [SERVER, "--listen", f"127.0.0.1:{self.port}", "--data", self.data, "--rate", "10000"],
            stderr=subprocess.PIPE, text=True)
        assert self.process.stderr
        for line in self.process.stderr:
            if found := re.search(r"listening on .*:(\d+)", line):
                self.port = int(found[1])
                return
        raise SystemExit("the server did not start")

    def kill(self) -> None:
        self.process.kill()
        self.process.communicate()

    def cpu_seconds(self) -> float:
        threads = Path(f"/proc/{self.process.pid}/task").glob("*/schedstat")
        return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9

    def peak_mib(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s+(\d+)", status)[0]) / 1024


class Client:
    """One token, on one connection that it keeps."""

    def __init__(self, server: Server, token: str) -> None:
        self.server, self.token = server, token
        self.streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None

    def close(self) -> None:
        if self.streams:
            self.streams[1].close()
        self.streams = None

    async def fetch(self, path: str, body: str = "") -> bytes:
        self.streams = self.streams or await asyncio.open_connection("127.0.0.1", self.server.port)
        reader, writer = self.streams
        writer.write(f"{'POST' if body else 'GET'} {path} HTTP/1.1\r\nHost: bench\r\nAuthorization: Bearer "
                     f"{self.token}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())
        head = await reader.readuntil(b"\r\n\r\n")
        answer = await reader.readexactly(int(re.findall(rb"Content-Length: (\d+)", head)[0]))
        assert head.startswith(b"HTTP/1.1 200"), (path, head, answer)
        return answer

    async def call(self, path: str, body: object = None) -> Any:
        return json.loads(await self.fetch(path, "" if body is None else json.dumps(body)))


def stamp(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds)) + f".{int(seconds % 1 * 1000):03}Z"


def make_endings(count: int) -> list[str]:
    """Records less their time and sandbox. Four in ten go to the model and are never refused; the
    rest go to 2,000 hosts, of which a few are common, and a tenth of those are refused."""
    choose, endings = random.Random(1), []
    for _ in range(count):
        host = MODEL_HOST if choose.random() < 0.4 else f"host{int(2000 ** choose.random())}.example.test"
        denied = host != MODEL_HOST and choose.random() < 0.1
        is_dns = host != MODEL_HOST and choose.random() < 0.15
        endings.append(json.dumps({
            "action": "deny" if denied else "allow", "kind": "dns" if is_dns else "http",
            "program": "/usr/bin/node", "host": host, "port": None if is_dns else 443,
            "method": None if is_dns else "GET",
            "path": None if is_dns else f"/packages/{choose.getrandbits(64):x}/index.json",
            "rule": None if denied else "team:12", "reason": "no rule allows this host" if denied else None,
            "revision": "0123456789abcdef", "team_revision": 1}, separators=(",", ":"))[1:])
    return endings


class Machine(Client):
    def __init__(self, server: Server, enrolment: dict[str, str], endings: list[str]) -> None:
        super().__init__(server, enrolment["token"])
        self.id, self.endings = enrolment["machine"], endings
        self.acknowledged = 0

    async def forward(self, count: int, at: float) -> None:
        opening = f'{{"time":"{stamp(at)}","sandbox":"work-{self.id}-{self.acknowledged // 2000}",'
        start = random.randrange(len(self.endings) - count)
        records = opening + ("," + opening).join(self.endings[start:start + count])
        answer = await self.fetch("/v1/decisions",
                                  f'{{"stream":"0a","first":{self.acknowledged},"records":[{records}]}}')
        self.acknowledged = json.loads(answer)["next"]

    async def sync(self) -> None:
        await self.call("/v1/sync", {"revision": 1, "version": "bench", "requests": [], "sandboxes": [
            {"run": "0a", "sandbox": "work", "team_revision": 1, "state": "current"}]})
