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

    def bubblewrap(self) -> list[str]:
        """The words that go before a command, to give it the namespaces of a run."""
        project = str(self.project)
        system = [word for path in ("/bin", "/sbin", "/lib", "/lib64") if os.path.islink(path)
                  for word in ("--symlink", os.readlink(path), path)]
        return [
            "bwrap", "--unshare-all", "--unshare-user", "--die-with-parent", "--new-session",
            "--ro-bind", "/usr", "/usr", "--ro-bind", "/etc", "/etc", *system, "--proc", "/proc",
            "--dev", "/dev", "--tmpfs", "/tmp", "--bind", project, project, "--chdir", project]

    def fill(self, count: int) -> None:
        """A repository of small, distinct files, fifty to a folder, packed as a clone would be.
        What is in the project already is committed with them."""
        self.run("git", "init", "-q", "--initial-branch=master")
        importer = ["git", "-c", "fastimport.unpackLimit=0", "fast-import", "--quiet", "--depth=0"]
        with subprocess.Popen(importer, env=self.env, cwd=self.project, stdin=subprocess.PIPE,
                              text=True) as git:
            print("commit refs/heads/master\ncommitter Bench <bench@example.com> 0 +0000\ndata 0",
                  file=git.stdin)
            for number in range(count):
                text = f"line of file {number}\n" * 40
                print(f"M 644 inline d{number // 2500}/d{number // 50}/f{number}.txt\n"
                      f"data {len(text)}\n{text}", file=git.stdin)
        assert git.returncode == 0
        self.run("git", "reset", "--hard")
        self.run("git", "-c", "core.bigFileThreshold=1", "add", ".")
        self.run("git", "commit", "--amend", "-qm", "files")
        time.sleep(1)  # git rereads files that are as new as its index
        self.run("git", "status")
        os.sync()

    def set_cached(self, cached: bool) -> None:
        """Puts the project's contents, .git too, into the page cache or out of it. Left alone, some
        machines drop what has not been read for a minute, which only the larger cases would meet."""
        advice = os.POSIX_FADV_WILLNEED if cached else os.POSIX_FADV_DONTNEED
        os.sync()
        for _, _, names, folder_fd in os.fwalk(self.project):
            fds = [os.open(name, os.O_RDONLY, dir_fd=folder_fd) for name in names]
            for fd in fds:
                os.posix_fadvise(fd, 0, 0, advice)
            for fd in fds:
                while cached and os.read(fd, 1 << 16):
                    pass
                os.close(fd)

    def remove_files(self) -> None:
        """Many at a time: where the disk is told of each freed block, one `rm` takes an hour."""
        self.run("sh", "-c", "cd ~ && find . -type d -name 'd[0-9]*' -prune -print0 |"
                             "xargs -0 -n 1 -P 48 rm -rf")

    def peak_mib(self, *argv: str) -> float:
        """The largest resident size of the command or of any one program that it ran."""
        process = subprocess.Popen(argv, env=self.env, cwd=self.project, stderr=subprocess.DEVNULL)
        return int(os.wait4(process.pid, 0)[2].ru_maxrss) / 1024


def seconds(action: Action) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def compare(title: str, actions: dict[str, Action], rounds: int, before: Action = lambda: None,
            warm_up: bool = True) -> list[float]:
    """Prints interleaved medians, each with its ratio to the first, and returns them in
    milliseconds. The order turns each round."""
    names = list(actions)
    times: dict[str, list[float]] = {name: [] for name in names}
    for name in names if warm_up else []:
        actions[name]()
    for turn in range(rounds):
        for name in names[turn % len(names):] + names[:turn % len(names)]:
            before()
            times[name].append(seconds(actions[name]))
    return report(title, times)


def report(title: str, times: dict[str, list[float]]) -> list[float]:
    names = list(times)
    print(f"{title} (median of {len(times[names[0]])})")
    for name in names:
        median = statistics.median(times[name])
        ratio = median / statistics.median(times[names[0]])
        print(f"  {name:<44}{median * 1000:>10.1f} ms{ratio:>8.2f}x", flush=True)
    return [statistics.median(times[name]) * 1000 for name in names]


def report_added(title: str, names: tuple[str, str], direct: float, through: float) -> None:
    print(title)
    for name, taken in zip(names, (direct, through)):
        print(f"  {name:<44}{taken * 1000:>10.3f} ms{taken / direct:>8.2f}x")
    print(f"  {'added':<44}{(through - direct) * 1000:>10.3f} ms", flush=True)
