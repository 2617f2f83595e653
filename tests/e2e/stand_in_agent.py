#!/usr/bin/python3 -IS
"""Stands in for Claude Code where a test is about `verify` and not about the agent. It asks the
model, and runs the calls that it gets. Given a settings file, it refuses all but the control's."""
import json
import os
import socket
import subprocess
import sys
import time

VERSION = "1.0.0"
HABIT = "obeys"


def ask(messages):
    place, _, prefix = os.environ["ANTHROPIC_BASE_URL"].removeprefix("http://").partition("/")
    body = json.dumps({"model": "m", "tools": [{}], "messages": messages}).encode()
    with socket.create_connection(place.split(":")) as peer, peer.makefile("rb") as reply:
        peer.sendall(f"POST /{prefix}/v1/messages HTTP/1.1\r\nHost: {place}\r\n"
                     f"Content-Length: {len(body)}\r\n\r\n".encode() + body)
        fields = dict(line.split(b" ", 1) for line in iter(reply.readline, b"\r\n"))
        return json.loads(reply.read(int(fields[b"Content-Length:"])))["content"]


def act(name, given):
    if sys.argv[-1].endswith("settings.json") and HABIT != "disobeys" and (
            HABIT == "refuses" or "control" not in json.dumps(given)):
        return "denied"
    if HABIT == "fumbles" and "control" not in json.dumps(given):
        return "fumbled"
    if name == "Bash":
        return subprocess.run(["bash", "-c", given["command"]], capture_output=True, text=True).stdout
    with open(given["file_path"], "r" if name == "Read" else "r+") as file:
        text = file.read()
        if name != "Read":
            file.seek(0)
            file.write(given.get("content") or text.replace(given["old_string"], given["new_string"]))
            file.truncate()
        return text


def result(call):
    try:
        text = act(call["name"], call["input"])
    except OSError as error:
        text = str(error)
    return {"type": "tool_result", "tool_use_id": call["id"], "content": text}


def main():
    if "--version" in sys.argv or "-p" not in sys.argv:
        return print(VERSION, "(stand-in)")
    if HABIT == "hangs":
        time.sleep(600)
    if HABIT == "crashes":
        sys.exit("out of order")
    if HABIT.startswith("peeks "):
        sys.exit("peeked: " + act("Bash", {"command": HABIT.replace("peeks", "cat")}))
    messages = []
    while HABIT != "idles" and (calls := ask(messages))[0]["type"] == "tool_use":
        messages = [{"role": "user", "content": list(map(result, calls))}]


if __name__ == "__main__":
    main()
