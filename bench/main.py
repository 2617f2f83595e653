"""ringfort beside its peers. Run as `./dev bench [NAME...]`."""
import itertools
import os
import re
import resource
import shutil
import subprocess
import sys
import time
from pathlib import Path

import approval
import attach
import checkpoints
import dependencies
import enrolled
import entering
import gateway
import history
import isolated_mcp
import messages
import prover
import push
import split
import team
import verify
from measure import RINGFORT, Action, Bench, compare
from results import OURS, record

CHARTED_FILES = 50_000


def start() -> None:
    bench = Bench()
    bench.fill(20)
    walls = bench.bubblewrap()
    bubblewrap = bench.action(*walls, "true")
    ours_in_place = [RINGFORT, "run", "--quiet", "--in-place", "--"]
    peer, in_place, on_copy = compare("Start to exit of `true`, in a repository of 20 files", {
        "bubblewrap, same namespaces": bubblewrap,
        "ringfort run --quiet --in-place": bench.action(*ours_in_place, "true"),
        "ringfort run --quiet, on the copy": bench.action(RINGFORT, "run", "--quiet", "--", "true"),
    }, 300)
    record("start-in-place", {"bubblewrap": peer, OURS: in_place})
    record("start-copy", {"bubblewrap": peer, OURS: on_copy})
    one_core = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    cases: list[tuple[str, list[str], list[str]]] = [("on one core", one_core, ["true"]),
                                                     ("of `sleep 0.05`", [], ["sleep", "0.05"])]
    for title, before, command in cases:
        compare(f"In place, {title}", {
            "bubblewrap, same namespaces": bench.action(*before, *walls, *command),
            "ringfort run --quiet --in-place": bench.action(*before, *ours_in_place, *command),
        }, 100)
    peer, ours, theirs = compare("The same, for sandbox-runtime", {
        "bubblewrap, same namespaces": bubblewrap,
        "ringfort srt": bench.action(RINGFORT, "srt", "true"),
        "sandbox-runtime": bench.action(
            os.environ["TRIAL_NPM"] + "/sandbox-runtime/node_modules/.bin/srt", "true"),
    }, 15)
    record("start-srt", {"bubblewrap": peer, OURS: ours, "sandbox-runtime": theirs})


def memory() -> None:
    bench = Bench()
    bench.fill(20)
    with open("/etc/hosts") as hosts:
        assert "192.0.2.2 api.github.com" in hosts.read()
    print("Idle memory of all ringfort processes, in place (sum of resident sizes)")
    for title, script in (("before any network use", "true"),
                          ("after a TLS request", "curl -s https://api.github.com/ >/dev/null")):
        with subprocess.Popen([RINGFORT, "run", "--quiet", "--in-place", "--", "sh", "-c",
                               f"{script}; echo up; cat"], env=bench.env, cwd=bench.project,
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            assert process.stdout and process.stdout.readline() == b"up\n"
            time.sleep(0.5)
            ours = [status for path in Path("/proc").glob("[0-9]*/status")
                    if (status := path.read_text()).startswith("Name:\tringfort")]
            kib = sum(int(size) for size in re.findall(r"VmRSS:\s+(\d+)", "".join(ours)))
            print(f"  {f'{title}, {len(ours)} processes':<44}{kib / 1024:>10.1f} MiB")


def first_copy(bench: Bench, count: int, rounds: int, cached: bool) -> list[float]:
    numbers = itertools.count(0 if cached else 1000)
    blocks_read = []

    def copy() -> None:
        before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_inblock
        bench.run(RINGFORT, "run", "--name", f"s{next(numbers)}", "--", "true")
        blocks_read.append(resource.getrusage(resource.RUSAGE_CHILDREN).ru_inblock - before)

    source = "the page cache" if cached else "the disk"
    medians = compare(f"First copy of {count:,} files, from {source}", {
        "git worktree add": lambda: bench.run("git", "worktree", "add", f"../w{next(numbers)}"),
        "ringfort run -- true": copy,
    }, rounds, before=lambda: bench.set_cached(cached), warm_up=False)
    print(f"  {'the most that ringfort read from the disk':<44}{max(blocks_read) / 2048:>10.1f} MiB")
    return medians


def workspace(count: int = CHARTED_FILES, first_rounds: int = 5) -> None:
    def keep(key: str, peer: float, ours: float) -> None:
        if count == CHARTED_FILES:
            record(key, {"git": peer, OURS: ours})

    bench = Bench()
    bench.fill(count)
    keep("first-cached", *first_copy(bench, count, first_rounds, cached=True))
    keep("first-disk", *first_copy(bench, count, min(first_rounds, 3), cached=False))
    run = [RINGFORT, "run", "--name", "s1"]
    status = bench.action("git", "status")
    keep("warm", *compare(f"Warm run on {count:,} files", {
        "git status": status, "ringfort run -- true": bench.action(*run, "--", "true")}, 15))
    print(f"  {'peak memory of a warm run':<44}{bench.peak_mib(*run, '--', 'true'):>10.1f} MiB")
    bench.run(*run, "--", "sh", "-c", "for f in d0/d0/f?.txt; do echo more >> $f; done")
    peer, diff, warm = compare(f"With ten changed files among {count:,}", {
        "git status": status,
        "ringfort diff": bench.action(RINGFORT, "diff", "s1"),
        "ringfort run -- true": bench.action(*run, "--", "true"),
    }, 15)
    keep("diff", peer, diff)
    keep("warm-pending", peer, warm)
    bench.remove_files()


def large() -> None:
    workspace(500_000, 1)


def growth() -> None:
    """With TRIAL_IN_MEMORY=1, neither the disk nor the page cache has a part in it."""
    for count, rounds in ((50_000, 3), (500_000, 1)):
        bench = Bench()
        bench.fill(count)
        first_copy(bench, count, rounds, cached=True)
        bench.remove_files()


def build() -> None:
    bench = Bench()
    for name in ("src", "data", "tools"):
        shutil.copytree(name, bench.project / name)
    for name in ("meson.build", "meson_options.txt"):
        shutil.copy(name, bench.project)
    (bench.project / ".gitignore").write_text("build/\n")
    bench.fill(0)
    script = ["sh", "-c", "rm -rf build; meson setup build -Dtests=disabled; ninja -C build"]
    compare("A clean build of ringfort", {
        "outside": bench.action(*script),
        "inside": bench.action(RINGFORT, "run", "--", *script),
    }, 7, warm_up=False)


BENCHMARKS: dict[str, Action] = {
    "start": start, "exec": entering.exec_true,
    "memory": memory, "workspace": workspace, "build": build, "large": large,
    "approval": approval.approval, "gateway": gateway.gateway, "prover": prover.prover,
    "messages": messages.messages,
    "mcp": isolated_mcp.isolated_mcp,
    "push": push.push, "split": split.split, "growth": growth, "verify": verify.verify,
    "history": history.history, "sync": history.sync, "checkpoints": checkpoints.checkpoints,
    "dependencies": dependencies.dependencies, "attach": attach.attach,
    "enrolled": enrolled.enrolled, "team": team.team, "team-small": team.team_small}

if __name__ == "__main__":
    chosen = sys.argv[1:] or [name for name in BENCHMARKS
                              if name not in ("large", "growth", "team", "team-small")]
    BENCHMARKS.update(gateway.CASES)
    if not set(chosen) <= set(BENCHMARKS):
        sys.exit(f"the benchmarks are: {', '.join(BENCHMARKS)}")
    for name in chosen:
        BENCHMARKS[name]()
