"""What it costs the gateway to read and judge a message of 2 KiB before it forwards it."""
import json
import re

from gateway import ROUNDS, Sample, Samples, median, show
from gateway_routes import HOST, OURS, Failure, Route, Site

BYTES, REQUESTS = 2048, 20_000
UNREAD = "not judged"
ISSUES = """  page%d: repository(owner: $owner, name: $name) {
    issues(first: 30, states: [OPEN], orderBy: {field: CREATED_AT, direction: DESC}) {
      totalCount
      nodes { number title url state updatedAt author { login } labels(first: 100) { ...Names } }
      pageInfo { hasNextPage endCursor }
    }
  }
"""
# Nearly all of it is the document, which costs more to read than variables do.
GRAPHQL = {"query": "query Issues($owner: String!, $name: String!) {\n"
           + "".join(ISSUES % number for number in range(6))
           + "}\nfragment Names on LabelConnection { nodes { id name color } }",
           "variables": {"owner": "me", "name": "PAD"}}
MCP = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {
    "name": "search_issues", "arguments": {"labels": ["bug", "network"], "limit": 30, "text": "PAD"}}}
MESSAGES = {UNREAD: ("plain", GRAPHQL), "GRAPHQL": ("graphql", GRAPHQL), "MCP": ("mcp", MCP)}
LINES = ["POST /posted/plain", "GRAPHQL /posted/graphql query.*",
         "GRAPHQL /posted/graphql mutation.createPullRequest", "MCP /posted/mcp search_*"]


def post(route: Route, name: str, options: list[str]) -> Sample:
    before = route.processor_seconds()
    said = " ".join(route.run(
        "h2load", *options, "--tls13-ciphers=TLS_AES_128_GCM_SHA256", f"-n{REQUESTS}", "-d", name,
        "-Hcontent-type:application/json", f"https://{HOST}/posted/{name}"))
    # A refusal may be a 200 too, but is longer than the origin's answer.
    if f"status codes: {REQUESTS} 2xx" not in said or f"({REQUESTS * 2}) data" not in said:
        raise Failure(f"{name}: not every request reached the origin")
    return Sample(REQUESTS, REQUESTS / float(re.findall(r"([\d.]+) req/s", said)[0]),
                  processor_seconds=route.processor_seconds() - before)


def compare(route: Route, title: str, options: list[str]) -> None:
    names = list(MESSAGES)
    samples: Samples = {name: [] for name in names}
    for turn in range(ROUNDS + 1):
        for name in names[turn % len(names):] + names[:turn % len(names)]:
            sample = post(route, MESSAGES[name][0], options)
            samples[name] += [sample] if turn > 0 else []
    rate = median(samples, lambda sample: sample.units / sample.seconds)
    cost = median(samples, lambda sample: sample.processor_seconds / sample.units * 1e6)
    show(f"{title} (median of {ROUNDS}; the target is a ratio of 0.8)", {
        "req/s": rate, "ratio": {name: rate[name] / rate[UNREAD] for name in names},
        "CPU us/req": cost, "per core": {name: cost[UNREAD] / cost[name] for name in names}})


def messages() -> None:
    with Site() as site:
        for name, message in MESSAGES.values():
            text = json.dumps(message)
            body = text.replace("PAD", "x" * (BYTES - len(text) + len("PAD")))
            assert len(body) == BYTES
            (site.bench.project / name).write_text(body)
        (site.folder / "ringfort.json").write_text(json.dumps(
            {"version": 1, "defaults": False, "hosts": [{"host": HOST, "allow": LINES}]}))
        with site.route(OURS) as route:
            compare(route, "Messages of 2 KiB over HTTP/1.1, on 16 kept connections", ["--h1", "-c16"])
            compare(route, "Messages of 2 KiB over HTTP/2, 16 streams on each of 4 connections",
                    ["--npn-list=h2", "-c4", "-m16"])
