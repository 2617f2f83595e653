"""Real MCP servers over HTTP, and the protocol's conformance suite."""
import contextlib
import json
import os
import re
import subprocess
from pathlib import Path

from origins import free_port, serving


def package(name):
    return Path(os.environ["TRIAL_NPM"], name, "node_modules/@modelcontextprotocol", name).resolve()


def node22():
    own = Path(os.environ["TRIAL_NPM"], "nodejs/bin/node")
    return own.resolve() if own.exists() else "node"


@contextlib.contextmanager
def real_server(kind):
    """Gives the port of the reference server, over `streamableHttp` or `sse`, or of one that is
    `stateless` and so has no `initialize`."""
    port = free_port()
    words = ([Path(__file__).with_name("mcp_sdk_server.mjs"), package("server"), port, "reject"]
             if kind == "stateless" else [package("server-everything") / "dist/index.js", kind])
    with serving([node22(), *words], "127.0.0.1", port, env={**os.environ, "PORT": str(port)},
                 stdout=subprocess.DEVNULL):
        yield port


def conformance(world, url, *flags, inside, scenario=None):
    """Runs one of the suite's server scenarios or all of them, in a sandbox with these flags or
    outside one. Gives each check's statuses, by its scenario and its name."""
    suite = package("conformance")
    choice = f"--scenario {scenario}" if scenario else "--suite all"
    script = (f"cd $(mktemp -d); {node22()} {suite}/dist/index.js server {choice} --url {url} -o . >&2 "
              "|| :; for found in */checks.json; do echo $found; tr -d '\\n' < $found; echo; done")
    mounts = ["--read", suite.parents[2], *["--read", Path(node22()).parents[1]] * (node22() != "node")]
    lines = (world.inside(script, *flags, *mounts, timeout=900) if inside
             else world.host(script, timeout=900)).splitlines()
    statuses = {}
    for path, checks in zip(lines[::2], lines[1::2]):
        name = re.sub(r"^server-|-\d{4}-\d\d-\d\dT.*", "", path)
        for check in json.loads(checks):
            if check["status"] != "INFO":
                statuses.setdefault((name, check["id"]), []).append(check["status"])
    return statuses
