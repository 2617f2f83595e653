"""A key's echo and a flood of output, through `ringfort attach` and through `tmux attach`."""
import fcntl
import itertools
import os
import select
import statistics
import struct
import subprocess
import termios
import time

from measure import RINGFORT, Action, Bench, compare

KEYS = 2000
FLOOD_BYTES = 20_000_000
# Echoes a letter itself, as a shell or an agent does. A digit has it print that file, and then the next key.
COMMAND = r"""
import os, tty
tty.setcbreak(0)
os.write(1, b"@")
while (key := os.read(0, 1)) != b"!":
    if key.isdigit():
        os.system("cat " + key.decode())
    os.write(1, os.read(0, 1) if key.isdigit() else key)
"""
FLOODS = {
    "plain text": "{0:08} The quick brown fox jumps over the lazy dog, and then it does so again.\n",
    "coloured text": "\033[2m{0:08}\033[0m \033[38;2;215;119;87m● Read\033[39m(src/main.c) ─ "
                     "\033[1m42\033[22m lines\n",
}


class Terminal:
    """One that takes its output at once and draws nothing, so that only the way to it is timed."""

    def __init__(self, bench: Bench, *argv: str) -> None:
        self.master, slave = os.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", 50, 120, 0, 0))
        self.process = subprocess.Popen(["setsid", "--ctty", *argv], env=bench.env, cwd=bench.project,
                                        stdin=slave, stdout=slave, stderr=slave)
        os.close(slave)
        self.exchange(b"", b"@")
        self.drain()

    def exchange(self, key: bytes, end: bytes) -> float:
        start = time.perf_counter()
        os.write(self.master, key)
        while end not in os.read(self.master, 1 << 16):
            pass
        return time.perf_counter() - start

    def drain(self) -> None:
        while select.select([self.master], [], [], 0.3)[0]:
            os.read(self.master, 1 << 16)

    def close(self) -> None:
        os.write(self.master, b"!")
        self.process.wait()
        os.close(self.master)


def echo(terminals: dict[str, Terminal]) -> None:
    times: dict[str, list[float]] = {name: [] for name in terminals}
    for turn in range(KEYS):
        for name in sorted(terminals, reverse=bool(turn % 2)):
            time.sleep(0.002)  # tmux takes keys that come faster for a paste
            key = b"xyz"[turn % 3:][:1]
            times[name].append(terminals[name].exchange(key, key))
    print(f"A key's echo (median of {KEYS})")
    for name, each in times.items():
        median = statistics.median(each)
        print(f"  {name:<44}{median * 1e6:>10.1f} µs{median / statistics.median(times['tmux']):>8.2f}x")


def attach() -> None:
    bench = Bench()
    bench.fill(20)
    bench.env.update(TERM="xterm-256color", LANG="C.UTF-8")
    for number, line in enumerate(FLOODS.values()):
        count = FLOOD_BYTES // len(line.format(0).encode())
        (bench.project / str(number)).write_text("".join(map(line.format, range(count))))
    command = ["python3", "-IS", "-c", COMMAND]
    tmux = ["tmux", "-S", str(bench.home / "tmux"), "-f", "/dev/null"]
    bench.run(*tmux, "new-session", "-d", *command, ";", "set", "status", "off")
    bench.run(RINGFORT, "run", "--detach", "--in-place", "--", *command)
    terminals = {"tmux": Terminal(bench, *tmux, "attach"), "ringfort": Terminal(bench, RINGFORT, "attach")}

    def drain() -> None:
        for terminal in terminals.values():
            terminal.drain()

    echo(terminals)
    for number, kind in enumerate(FLOODS):
        def flood(terminal: Terminal, key: bytes = b"%d" % number) -> Action:
            marks = itertools.cycle([b"&", b"~"])  # tmux may draw the last one again
            return lambda: terminal.exchange(key + (mark := next(marks)), mark)
        compare(f"{FLOOD_BYTES // 10**6} MB of {kind}, until its end reaches the terminal",
                {name: flood(terminal) for name, terminal in terminals.items()}, 8,
                before=drain, warm_up=False)
    for terminal in terminals.values():
        terminal.close()
