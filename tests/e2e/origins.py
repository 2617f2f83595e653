"""Servers for the gateway to reach, signed by a CA of the test's own."""
import contextlib
import errno
import fnmatch
import hashlib
import json
import socket
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from world import wait_until

NAMES = ["origin.test", "other.test", "*.wild.test", "b.a.wild.test", "loopback.test", "web.test",
         "six.test", "mirror.test", "api.github.com", "pypi.org", "api.anthropic.com", "platform.claude.com",
         "github.com", "codeload.github.com", "*.githubusercontent.com", "gitlab.com", "*.crates.io",
         "*.golang.org", "repo.maven.apache.org", "packages.test", "api.openai.com", "api.x.ai",
         "*.googleapis.com", "chatgpt.com", "*.chatgpt.com", "*.openai.com", "*.x.ai", "*.grok.com",
         "*.opencode.ai", "openrouter.ai", "releases.astral.sh", "services.gradle.org",
         "*.eu-north-1.amazonaws.com", "*.s3.eu-north-1.amazonaws.com", "*.sso.eu-north-1.amazonaws.com",
         "repo.yarnpkg.com", "huggingface.co", "*.xethub.hf.co"]


class Authority:
    def __init__(self, folder):
        self.certificate, self.key = folder / "ca.pem", folder / "ca.key"
        self.leaf, self.leaf_key = folder / "leaf.pem", folder / "leaf.key"
        new = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
               "-nodes", "-days", "2"]
        names = ",".join(f"DNS:{name}" for name in NAMES) + ",IP:192.0.2.1,IP:2001:db8::1"
        for command in (
            [*new, "-subj", f"/CN={folder.name}", "-keyout", "ca.key", "-out", self.certificate,
             "-addext", "keyUsage=critical,keyCertSign"],
            [*new, "-subj", "/CN=origin", "-keyout", self.leaf_key, "-out", self.leaf,
             "-CA", self.certificate, "-CAkey", "ca.key", "-addext", f"subjectAltName={names}",
             "-addext", "basicConstraints=CA:FALSE"],
        ):
            subprocess.run(command, cwd=folder, check=True, capture_output=True)

    def context(self):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.leaf, self.leaf_key)
        return context


class Handler(BaseHTTPRequestHandler):
    """Records each request, and answers with what it saw unless a route says otherwise."""
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def read_body(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers.get("Transfer-Encoding") == "chunked":
            while size := int(self.rfile.readline(), 16):
                body += self.rfile.read(size)
                self.rfile.readline()
            self.rfile.readline()
        return body

    def reply(self, body, status=200, kind="application/json"):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def serve(self):
        self.body = self.read_body()
        target = self.requestline.split()[1]
        seen = {"method": self.command, "path": target, "peer": self.client_address[1],
                "headers": {name.lower(): value for name, value in self.headers.items()},
                "sha256": hashlib.sha256(self.body).hexdigest()}
        self.server.seen.append(seen)
        self.messages = []  # what a route then reads from a WebSocket
        self.server.observe(self)
        route = self.server.route(target.split("?")[0])
        route(self) if route else self.reply(json.dumps(seen).encode())

    do_GET = do_HEAD = do_OPTIONS = do_POST = do_PUT = do_DELETE = serve


class Origin(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self, address, port=0, tls=None):
        self.tls, self.seen, self.routes, self.connections = tls, [], {}, 0
        self.patterns = {}  # like `routes`, with wildcards; the first that matches counts
        self.observe = lambda handler: None
        self.address_family = socket.AF_INET6 if ":" in address else socket.AF_INET
        super().__init__((address, port), Handler)
        self.port = self.socket.getsockname()[1]
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def server_bind(self):  # HTTPServer's own looks its name up
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        # Test files run side by side, and take turns at a well-known name's port.
        wait_until(self.try_to_bind, 180)

    def try_to_bind(self):
        try:
            self.socket.bind(self.server_address)
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
            return False
        return True

    def finish_request(self, request, client_address):
        self.connections += 1
        try:
            with self.tls.wrap_socket(request, server_side=True) if self.tls else request as peer:
                Handler(peer, client_address, self)
        except OSError:
            pass  # clients hang up, and some tests make the handshake fail

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def route(self, path):
        return self.routes.get(path) or next(
            (route for pattern, route in self.patterns.items() if fnmatch.fnmatch(path, pattern)), None)

    def paths(self):
        return [request["path"] for request in self.seen]


@contextlib.contextmanager
def serving(argv, address, port, **options):
    """Runs a real server until the block ends."""
    def is_up():
        assert process.poll() is None, argv
        with contextlib.suppress(OSError), socket.create_connection((address, port)):
            return True
    with subprocess.Popen([str(word) for word in argv], **options) as process:
        try:
            wait_until(is_up)
            yield process
        finally:
            process.kill()


def free_port():
    with socket.create_server(("", 0)) as probe:
        return probe.getsockname()[1]


class Listener:
    """Calls `talk` with each connection, on a thread of its own."""

    def __init__(self, talk, address="192.0.2.1"):
        self.socket = socket.create_server(
            (address, 0), family=socket.AF_INET6 if ":" in address else socket.AF_INET, backlog=1024)
        self.port, self.connections = self.socket.getsockname()[1], 0
        threading.Thread(target=self.accept, args=(talk,), daemon=True).start()

    def accept(self, talk):
        def converse(peer):
            with contextlib.suppress(OSError), peer:
                talk(peer)
        with contextlib.suppress(OSError):
            while True:
                peer = self.socket.accept()[0]
                self.connections += 1
                threading.Thread(target=converse, args=(peer,), daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.shutdown(socket.SHUT_RDWR)
        self.socket.close()
