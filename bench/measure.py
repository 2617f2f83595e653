"""Timing, and the throwaway home that every measurement runs in."""
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Callable

RINGFORT = os.environ["TRIAL_PREFIX"] + "/bin/ringfort"
Action = Callable[[], object]


class Bench:
    def __init__(self) -> None:
        self.home = Path(tempfile.mkdtemp())
        self.project = self.home / "project"
        self.project.mkdir()
        self.env = {"HOME": str(self.home), "PATH": "/usr/local/bin:/usr/bin:/bin"}
        (self.home / ".gitconfig").write_text(
            "[user]\nname = Bench\nemail = bench@example.com\n[gc]\nauto = 0\n")

    def run(self, *argv: str) -> None:
        subprocess.run(argv, env=self.env, cwd=self.project, check=True, stdin=subprocess.DEVNULL,
                       stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def action(self, *argv: str) -> Action:
        return lambda: self.run(*argv)

    def fill(self, count: int) -> None:
        """A repository of small, distinct files, fifty to a folder, packed as a clone would be."""
        for number in range(count):
            folder = self.project / f"d{number // 2500}/d{number // 50}"
            if number % 50 == 0:
                folder.mkdir(parents=True)
            (folder / f"f{number}.txt").write_text(f"line of file {number}\n" * 40)
        self.run("git", "init", "-q")
        # Adding straight to a pack takes git quadratic time, so a pack gets 50,000 files.
        add = ("git", "-c", "core.bigFileThreshold=1", "add")
        for first in range(20, count // 2500, 20):
            self.run(*add, *(f"d{top}" for top in range(first - 20, first)))
        self.run(*add, ".")
        self.run("git", "commit", "-qm", "files")
        time.sleep(1)  # git rereads files that are as new as its index
        self.run("git", "status")
        os.sync()

    def peak_mib(self, *argv: str) -> float:
        """The largest resident size of the command or of any one program that it ran."""
        process = subprocess.Popen(argv, env=self.env, cwd=self.project, stderr=subprocess.DEVNULL)
        return int(os.wait4(process.pid, 0)[2].ru_maxrss) / 1024


def seconds(action: Action) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def compare(title: str, actions: dict[str, Action], rounds: int, before: Action = lambda: None,
            warm_up: bool = True) -> None:
    """Prints interleaved medians, each with its ratio to the first. The order turns each round."""
    names = list(actions)
    times: dict[str, list[float]] = {name: [] for name in names}
    for name in names if warm_up else []:
        actions[name]()
    for turn in range(rounds):
        for name in names[turn % len(names):] + names[:turn % len(names)]:
            before()
            times[name].append(seconds(actions[name]))
    print(f"{title} (median of {rounds})")
    for name in names:
        median = statistics.median(times[name])
        ratio = median / statistics.median(times[names[0]])
        print(f"  {name:<44}{median * 1000:>10.1f} ms{ratio:>8.2f}x", flush=True)
