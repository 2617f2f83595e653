#!/usr/bin/python3
"""A stdio MCP server that answers with or without `initialize`, and a tool that runs a line of shell."""
import json
import os
import subprocess
import sys

TOOLS = ["search_open", "create_ticket", "delete_all", "shell", "crash"]
calls = []


def call(name, arguments):
    if name == "crash":
        print("a \033[31mcomplaint", file=sys.stderr, flush=True)
        os._exit(3)
    if name == "shell":
        return subprocess.run(arguments["line"], shell=True, text=True, stdin=subprocess.DEVNULL,
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT).stdout.strip()
    calls.append([name, arguments])
    return json.dumps(calls)


print("a banner, which is no message", flush=True)
for line in open(0):  # which also ends a line at a carriage return
    try:
        request = json.loads(line)
    except ValueError:
        continue
    params = request.get("params", {})
    if request["method"] == "tools/call":
        result = {"content": [{"type": "text", "text": call(params["name"], params.get("arguments"))}]}
    elif request["method"] == "tools/list":
        result = {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in TOOLS]}
    elif request["method"] == "initialize":
        result = {"protocolVersion": params["protocolVersion"], "capabilities": {"tools": {}},
                  "serverInfo": {"name": "tickets", "version": "1"}}
    else:
        result = {}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
