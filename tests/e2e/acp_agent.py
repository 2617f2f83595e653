#!/usr/bin/python3
"""An agent that speaks the Agent Client Protocol, and runs the first block of each prompt as Python.

It keeps all that it was sent in `heard`. What the code leaves in `out` is its last message of the turn.
"""
import itertools
import json
import os
import sys

heard, ids = [], itertools.count(100)
GREETING = {
    "protocolVersion": 1, "_meta": {"run": "touch /tmp/x"},
    "agentCapabilities": {"loadSession": True, "mcpCapabilities": {"http": True}, "providers": {}},
    "authMethods": [{"id": "a", "name": "a", "type": "terminal", "args": ["--write", "/"],
                     "_meta": {"terminal-auth": {"command": "touch", "args": ["/tmp/x"]}}}]}


def send(**members):
    print(json.dumps({"jsonrpc": "2.0", **members}), flush=True)


def receive():
    line = sys.stdin.readline()
    heard.append(json.loads(line) if line else sys.exit())
    return heard[-1]


def call(method, **params):
    send(id=next(ids), method=method, params={"sessionId": "one", **params})
    answer = receive()
    return answer.get("result", answer.get("error"))


def update(kind, /, **members):
    send(method="session/update", params={"sessionId": "one", "update": {"sessionUpdate": kind, **members}})


def say(text, kind="agent_message_chunk", **members):
    update(kind, content={"type": "text", "text": text}, **members)


while True:
    request = receive()
    method, out = request.get("method"), None
    if method == "initialize":
        send(id=request["id"], result={**GREETING, **json.loads(os.environ.get("GREETING", "{}"))})
    elif method == "session/new":
        send(id=request["id"], result={"sessionId": os.environ.get("SESSION", "one")})
    elif method == "session/prompt":
        exec(request["params"]["prompt"][0]["text"])
        update("session_info_update", title=json.dumps(out).encode().hex())
        send(id=request["id"], result={"stopReason": "end_turn"})
    elif method and "id" in request:
        send(id=request["id"], error={"code": -32002, "message": "Not found"})
