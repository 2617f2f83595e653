"""Machines as the team's server hears them, without the client."""
from datetime import datetime, timezone


def sync(machine, *rules, revision=0, sandboxes=(), status=200, **more):
    """Each rule becomes a request, with its place as its id."""
    requests = [{"id": f"r{at}", "run": "run1", "sandbox": "shop", "program": "/usr/bin/curl", "count": 2,
                 "rule": rule}
                for at, rule in enumerate(rules)]
    return machine.post("/v1/sync", {"revision": revision, "version": "0.1.0", "sandboxes": list(sandboxes),
                                     "requests": requests, **more}, status)


def sandbox(revision, state="current", name="shop"):
    return {"run": f"run-{name}", "sandbox": name, "team_revision": revision, "state": state}


def record(seconds_ago=0, **fields):
    time = datetime.fromtimestamp(datetime.now().timestamp() - seconds_ago, timezone.utc)
    return {"time": time.isoformat(timespec="milliseconds").replace("+00:00", "Z"), "sandbox": "shop",
            "action": "deny", "kind": "http", "host": "api.example.com", "port": 443, "method": "POST",
            "path": "/v1/items", "program": "/usr/bin/curl", "reason": "no rule allows this method and path",
            **fields}


def upload(machine, *records, stream="ab" * 16, first=0):
    return machine.post("/v1/decisions", {"stream": stream, "first": first, "records": list(records)})


def waiting(server):
    return server.admin.get("/v1/requests")["requests"]
