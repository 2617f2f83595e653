"""What --split adds to each shell command, and to the start of a run."""
import subprocess

from measure import RINGFORT, Bench, compare, report_added

ROUNDS = 500
# Both shells are started from the agent's side, in turn.
TIMER = """
import os, statistics, sys, time
shells = ["/bin/bash", os.environ["SHELL"]]
times = [[], []]
for turn in range(2 * int(sys.argv[1])):
    start = time.perf_counter()
    assert os.waitpid(os.posix_spawn(shells[turn % 2], ["bash", "-c", ":"], os.environ), 0)[1] == 0
    times[turn % 2].append(time.perf_counter() - start)
print(*map(statistics.median, times))
"""


def split() -> None:
    bench = Bench()
    bench.fill(20)
    direct, through = map(float, subprocess.check_output(
        [RINGFORT, "run", "--quiet", "--split", "--", "python3", "-c", TIMER, str(ROUNDS)],
        env=bench.env, cwd=bench.project, stdin=subprocess.DEVNULL).split())
    report_added(f"One shell command, `bash -c :` (median of {ROUNDS})",
                 ("on the agent's side", "on the commands' side"), direct, through)
    compare("A run of `true`", {
        "ringfort run": bench.action(RINGFORT, "run", "--", "true"),
        "ringfort run --split": bench.action(RINGFORT, "run", "--split", "--", "true"),
    }, 50)
