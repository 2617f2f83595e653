"""The prover, on policies that are within their boundary without being equal to it."""
import json
import statistics
import subprocess
from typing import Any

from measure import RINGFORT, Bench, compare

Policy = dict[str, Any]


def many_hosts(count: int) -> tuple[Policy, Policy]:
    """A company's services, in five styles of rule, with a path for every fifth and a key."""
    inner: list[Policy] = []
    outer: list[Policy] = []
    for number in range(count):
        domain = f"team{number}.example.com"
        host = f"api.{domain}"
        styles: list[tuple[Policy, Policy]] = [
            ({}, {"host": f"*.{domain}", "access": "full"}),
            ({"allow": ["GET /v2/projects/*/builds/**", f"POST /v2/projects/p{number}/builds"]},
             {"access": "read-only", "allow": ["POST /v2/projects/*/builds"]}),
            ({"host": f"*.eu.{domain}", "deny": ["* /admin/**", "* /**/secrets/**"]},
             {"host": f"**.{domain}", "deny": ["* /admin/users/**", "GET /**/secrets/*"]}),
            ({"allow": [f"* /git/repo{number}.git/**"], "programs": ["/usr/lib/git-core/git-remote-*"]},
             {"allow": ["* /git/*.git/**"], "programs": ["/usr/lib/git-core/**", "/usr/bin/git"]}),
            ({"port": 5432, "access": "tcp", "addresses": [f"10.{number % 256}.0.0/16"]},
             {"port": [5432, 6379], "access": "tcp", "addresses": ["10.0.0.0/8"]}),
        ]
        narrow, wide = styles[number % len(styles)]
        inner.append({"host": host, **narrow})
        outer.append({"host": host, **wide})
    folders = [f"/srv/data/set{number}" for number in range(count // 5)]
    key = {"env": "TOKEN", "hosts": ["api.team1.example.com"]}
    return (
        {"hosts": inner, "deny_hosts": ["**.corp.example.com"], "keys": [{**key, "paths": ["/v2/*/**"]}],
         "files": {"read": [f"{folder}/public" for folder in folders]}},
        {"hosts": outer, "deny_hosts": ["vault.corp.example.com"], "keys": [{**key, "paths": ["/v2/**"]}],
         "files": {"read": folders}})


def one_host(count: int) -> tuple[Policy, Policy]:
    """A rule for each repository on one forge, so that all the rules bear on one another."""
    def rules(*routes: str) -> list[Policy]:
        return [{"host": "api.example.com", "allow": [route.format(number) for route in routes]}
                for number in range(count)]
    barred = {"host": "*.example.com", "allow": []}
    return (
        {"hosts": [*rules("GET /repos/acme/app{}/pulls/**", "POST /repos/acme/app{}/issues/*/comments"),
                   {**barred, "deny": ["* /**/hooks/**"]}]},
        {"hosts": [*rules("GET /repos/acme/app{}/**", "POST /repos/acme/app{}/issues/**"),
                   {**barred, "deny": ["* /repos/*/*/hooks/**"]}]})


def prover() -> None:
    bench = Bench()
    bench.fill(20)
    policy, boundary = str(bench.home / "policy.yaml"), str(bench.home / "boundary.yaml")

    def save(pair: tuple[Policy, Policy]) -> None:
        for path, keys in zip((policy, boundary), pair):
            with open(path, "w") as file:
                json.dump({"version": 1, **keys}, file)

    print("Processor time of one proof in a fresh process, with as many rules in the boundary (median of 51)")
    for title, shape in (("each for its own host", many_hosts), ("all for one host", one_host)):
        for count in (50, 1000):
            save(shape(count))
            times = [json.loads(subprocess.check_output(
                [RINGFORT, "policy", "check", policy, "--boundary", boundary, "--json"],
                env=bench.env, cwd=bench.project))["microseconds"] for _ in range(51)]
            print(f"  {f'{count:,} rules, {title}':<44}{statistics.median(times) / 1000:>10.2f} ms")
    save(one_host(50))
    run = [RINGFORT, "run", "--quiet", "--policy", policy]
    compare("Start to exit of `true`, under 50 rules", {
        "with no boundary": bench.action(*run, "--", "true"),
        "with a boundary read, and both proofs": bench.action(*run, "--boundary", boundary, "--", "true"),
    }, 200)
