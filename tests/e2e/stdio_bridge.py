"""Serves a stdio MCP server over HTTP, which is all that the conformance suite speaks.

Arguments: a port, and the server's command. Each session has a process, and the rest share one."""
import json
import queue
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

sessions = {}
PATIENCE = 20


class Session:
    def __init__(self):
        self.process = subprocess.Popen(sys.argv[2:], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.streams = {}  # by the id of the request that each answers
        threading.Thread(target=self.hear, daemon=True).start()

    def hear(self):
        for line in self.process.stdout:
            message = json.loads(line)
            streams = list(self.streams.values())
            if "method" not in message:
                streams = [self.streams.pop(json.dumps(message.get("id")), queue.Queue())]
            if streams:
                streams[-1].put(message)


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self.send_error(405)

    def do_DELETE(self):
        sessions.pop(self.headers["Mcp-Session-Id"]).process.stdin.close()
        self.send_response(200)
        self.end_headers()

    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        name = self.headers["Mcp-Session-Id"] or ""
        if message.get("method") == "initialize":
            name = str(id(message)) + str(len(sessions))
            for old in list(sessions)[:-4]:
                sessions.pop(old).process.stdin.close()
        session = sessions.get(name) or sessions.setdefault(name, Session())
        is_request, stream = "method" in message and "id" in message, queue.Queue()
        if is_request:
            session.streams[json.dumps(message["id"])] = stream
        session.process.stdin.write(json.dumps(message).encode() + b"\n")
        session.process.stdin.flush()
        self.send_response(200 if is_request else 202)
        self.send_header("Content-Type", "text/event-stream")
        if name:
            self.send_header("Mcp-Session-Id", name)
        self.end_headers()
        while is_request:
            heard = stream.get(timeout=PATIENCE)
            self.wfile.write(f"event: message\ndata: {json.dumps(heard)}\n\n".encode())
            is_request = "method" in heard


server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler)
print("up", flush=True)
server.serve_forever()
