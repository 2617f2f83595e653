"""What being in a team adds to a run."""
import contextlib
import re
import subprocess
from typing import Iterator

from measure import RINGFORT, Bench, compare


@contextlib.contextmanager
def machine(rules: int, enrol: bool) -> Iterator[Bench]:
    """Has a policy of that many rules: the team's, or else as its user's own."""
    bench = Bench()
    bench.fill(20)
    policy = bench.home / ("team.yaml" if enrol else ".config/ringfort/policy.yaml")
    policy.parent.mkdir(parents=True, exist_ok=True)
    policy.write_text("version: 1\nhosts:\n" + "".join(
        f'  - {{host: h{n}.example.com, access: read-only, allow: ["POST /v{n}/*/search"]}}\n'
        for n in range(rules)))
    if not enrol:
        yield bench
        return
    data = bench.home / "data"
    with subprocess.Popen([f"{RINGFORT}-server", "--listen", "127.0.0.1:0", "--data", data],
                          env=bench.env, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr
            url = next(found[1] for line in server.stderr
                       if (found := re.search(r"listening on (\S+)", line)))
            bench.run(RINGFORT, "team", "login", url, "--token-file", str(data / "admin-token"))
            bench.run(RINGFORT, "team", "publish", str(policy))
            yield bench
        finally:
            server.terminate()


def enrolled() -> None:
    run = [RINGFORT, "run", "--quiet", "--", "true"]
    for rules, rounds in ((20, 300), (1000, 100)):
        with machine(rules, enrol=False) as alone, machine(rules, enrol=True) as member:
            compare(f"Start to exit of `true`, under {rules:,} host rules", {
                "in no team, as the user's policy": alone.action(*run),
                "in a team, as its policy and boundary": member.action(*run),
            }, rounds)
