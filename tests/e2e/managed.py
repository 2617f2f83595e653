"""A team with a managed gateway: its server, the gateway's own host, and enrolled machines."""
import http.client
import json
import re
import ssl
import subprocess

from team import Server
from world import RINGFORT, TIMEOUT, wait_until, write

KEY = "made-up-managed-key-5c1e9b"
MODEL_KEY = "sk-ant-made-up-managed-key"
PLACEHOLDER = "ringfort-placeholder-TOKEN"


class Gateway:
    """`ringfort team gateway`, in a home of its own."""

    def __init__(self, folder, server, authority, identity=None, listen="192.0.2.1:0"):
        self.folder, self.listen, self.keys = folder, listen, folder / "keys"
        self.identity = identity or authority
        self.certificate = write(folder / "chain.pem", self.identity.leaf.read_text())
        self.env = {"HOME": str(folder), "SSL_CERT_FILE": str(authority.certificate)}
        self.log, self.process = folder / "said", None
        write(self.keys / "TOKEN", KEY + "\n", 0o600)
        write(self.keys / "ANTHROPIC_API_KEY", MODEL_KEY, 0o600)
        token = write(folder / "token", server.new_token("machine").token, 0o600)
        self.ringfort("team", "login", server.url, "--token-file", token, "--name", "gateway")

    def ringfort(self, *words, status=0):
        done = subprocess.run([RINGFORT, *map(str, words)], env=self.env, cwd="/", capture_output=True,
                              text=True, timeout=TIMEOUT)
        assert done.returncode == status, done.stderr
        return done

    def words(self, **changed):
        options = {"listen": self.listen, "tls_cert": self.certificate, "tls_key": self.identity.leaf_key,
                   "keys": self.keys, **changed}
        return ["team", "gateway",
                *(f"--{name.replace('_', '-')}={value}" for name, value in options.items() if value)]

    def __enter__(self):
        with self.log.open("w") as said:
            self.process = subprocess.Popen([RINGFORT, *self.words()], env=self.env, cwd="/",
                                            stdin=subprocess.DEVNULL, stderr=said)
        wait_until(lambda: "listening on" in self.said() or self.process.poll() is not None)
        assert self.process.poll() is None, self.said()
        self.listen = re.search(r"listening on https://([\d.:]+)", self.said())[1]  # a restart keeps the port
        self.port = int(self.listen.split(":")[1])
        return self

    def __exit__(self, *_):
        if self.process.returncode is None:
            self.process.terminate()
            assert self.process.wait(TIMEOUT) == 0, self.said()
        assert "Sanitizer" not in self.said() and KEY not in self.said(), self.said()

    def said(self):
        return self.log.read_text()

    def connect(self):
        context = ssl.create_default_context(cafile=self.identity.certificate)
        return http.client.HTTPSConnection("192.0.2.1", self.port, context=context, timeout=TIMEOUT)

    def open(self, token, host, path, method="GET", key=f"Bearer {PLACEHOLDER}", body=None, **more):
        """As a program that has a machine's token, and no ringfort."""
        fields = {"Host": host, "Proxy-Authorization": token and f"Bearer {token}", "Authorization": key,
                  **more}
        connection = self.connect()
        connection.request(method, path, body, {name: value for name, value in fields.items() if value})
        return connection.getresponse()

    def outcome(self, *args, **options):
        """The gateway's own error, or else the status."""
        with self.open(*args, **options) as response:
            assert KEY.encode() not in response.read() + response.headers.as_bytes()
            return response.headers["X-Proxy-Error"] or response.status


class Team:
    def __init__(self, folder, authority, identity=None, address="192.0.2.1"):
        self.server = Server(folder / "server", "--poll", "1s", tls=authority, listen="192.0.2.1:0").start()
        self.gateway = Gateway(folder / "gateway", self.server, authority, identity, f"{address}:0")

    def __enter__(self):
        self.gateway.__enter__()
        return self

    def __exit__(self, *_):
        self.gateway.__exit__()
        self.server.stop()

    def publish(self, gateway=(), boundary=None, wait=True, **keys):
        """Returns once the gateway enforces it."""
        place = {"url": f"https://origin.test:{self.gateway.port}", "keys": ["TOKEN", "ANTHROPIC_API_KEY"],
                 **dict(gateway)}
        more = {"boundary": json.dumps({"version": 1, **boundary})} if boundary else {}
        made = self.server.publish(json.dumps({"version": 1, "gateway": place, **keys}), **more)
        if wait:
            self.await_revision(made["revision"])
        return made

    def await_revision(self, number):
        self.gateway.ringfort("team", "sync")  # sooner than its own
        wait_until(lambda: f"enforcing revision {number}\n" in self.gateway.said())

    def enrol(self, world, name="laptop"):
        """Returns the machine's own token."""
        token = write(world.root / "token", self.server.new_token("machine").token, 0o600)
        world.ringfort("team", "login", self.server.url, "--token-file", token, "--name", name)
        return json.loads((world.state / "team/tokens.json").read_text())["machine"]

    def revoke(self, machine):
        tokens = self.server.admin.get("/v1/tokens")["tokens"]
        [token] = [each["id"] for each in tokens if each["machine"] == machine]
        self.server.admin.delete(f"/v1/tokens/{token}")

    def decisions(self, name):
        """What the gateway has told the server of that machine, oldest first."""
        records = self.server.admin.get("/v1/decisions?limit=1000")["records"]
        return [record for record in reversed(records)
                if record.get("side") == "gateway" and (record["sandbox"] or "").startswith(name + "@")]
