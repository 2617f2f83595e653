"""What an attach paints. The oracle is the same program in a plain pane of tmux."""
import contextlib
import difflib
import itertools
import os
import re
import signal
import time
from pathlib import Path

import pytest
from model import DONE, Model
from test_agents import AGENTS, agent, api  # noqa: F401
from test_detach import DETACH, Tty, detach, end_runs, holder_of  # noqa: F401
from typing_in import enter
from world import descendants, is_alive, process_name, wait_until, write

FIRST, SMALLER, LARGER = (80, 24), (53, 17), (131, 40)
FLAGS = ("#{alternate_on} #{cursor_flag} #{insert_flag} #{keypad_flag} #{keypad_cursor_flag} #{wrap_flag} "
         "#{origin_flag} #{mouse_standard_flag} #{mouse_button_flag} #{mouse_all_flag} #{mouse_sgr_flag} "
         "#{scroll_region_upper} #{scroll_region_lower} #{pane_title}")
# Prints each of its files, the later ones after a key. The answer to the query shows that all was taken in.
PLAYER = r"""import os, sys, tty
tty.setraw(0)
for name in sys.argv[2:]:
    os.write(1, open(name, "rb").read().replace(b"\n", b"\r\n") + b"\033[5n")
    while os.read(0, 1) != b"n":
        pass
    open(sys.argv[1] + name, "w")
    os.read(0, 1)
"""
BOXES = str.maketrans("lqkxmj", "┌─┐│└┘")


def runs_of(capture):
    """Each line as runs of text with their looks, since tmux has several ways to write the same cells."""
    look, boxes, lines = {}, False, []
    for line in capture.split("\n"):
        runs = []
        for numbers, shift, text in re.findall(r"\033\[([\d;:]*)m|([\016\017])|([^\033\016\017]+)", line):
            boxes = shift == "\016" if shift else boxes
            for part in re.findall(r"[345]8;5;\d+|[345]8;2(?:;\d+){3}|[\d:]+", numbers):
                kind = re.match(r"(?:(3\d|9\d)|(4\d|10\d)|(5[89]))\b", part)
                if part == "0":
                    look = {}
                elif part in ("39", "49", "59"):
                    look.pop(str(kind.lastindex * 100), None)
                else:
                    look[str(kind.lastindex * 100) if kind else part] = part
            text, name = text.translate(BOXES) if boxes else text, " ".join(sorted(look.values()))
            if runs and runs[-1][0] == name:
                runs[-1][1] += text
            elif text:
                runs.append([name, text])
        lines.append("".join(f"<{name}>{text}</>" if name else text for name, text in runs).rstrip(" "))
    return "\n".join(lines).rstrip("\n").split("\n")


class Pane:
    def __init__(self, screen, name, size, command):
        self.screen, self.name = screen, name
        screen.tmux("new-session", "-d", "-s", name, "-x", str(size[0]), "-y", str(size[1]),
                    "-c", screen.world.project, rf"printf '\033]2;own\a'; TERM=xterm-256color; {command}")

    def tmux(self, verb, *words):
        return self.screen.tmux(verb, "-t", self.name + ":", *words)

    def keys(self, *names):
        self.tmux("send-keys", *names)

    def resize(self, size):
        self.tmux("resize-window", "-x", str(size[0]), "-y", str(size[1]))

    def text(self):
        return self.tmux("capture-pane", "-p", "-J", "-S", "-")

    def expect(self, pattern, seconds=20):
        try:
            return wait_until(lambda: re.search(pattern, self.text(), re.MULTILINE), seconds)
        except AssertionError:
            raise AssertionError(f"{pattern} is not on the screen:\n{self.text()}") from None

    def look(self, history=True):
        """The cells, where lines wrap, the cursor and the modes."""
        x, y, above, flags = self.tmux("display", "-p", "#{cursor_x} #{cursor_y} #{history_size} " + FLAGS
                                       ).split(" ", 3)
        start = ["-S", "-"] if history and flags[0] == "0" else []
        cells = runs_of(self.tmux("capture-pane", "-p", "-e", "-N", *start))
        joined = runs_of(self.tmux("capture-pane", "-p", "-e", "-J", *start))
        return [*cells, *(joined if start else []), f"at {x}, {int(y) + int(above) * bool(start)}; {flags}"]


def assert_comes_to_be(get, wanted):
    with contextlib.suppress(AssertionError):
        return wait_until(lambda: get() == wanted())
    differences = list(difflib.unified_diff(wanted(), get(), "wanted", "got", lineterm=""))
    assert not differences, "\n".join(differences)


def lines(count, text="line"):
    return "".join(f"{text} {number}\n" for number in range(count))


def styled(*settings):
    return "".join(f"\033[{setting}m{setting}\033[0m|" for setting in settings) + "\n"


# What is drawn while nobody is attached, and what then shows that the terminal is in the right state.
DRAWINGS = {
    "inline": (
        lines(60) + styled(1, 2, 3, 4, 5, 7, 8, 9, 53, 21, "4:3", 31, 97, 44, 103, "38;5;1", "48:5:200")
        + styled("38:2::1:2:3", "1;2;3;4;38;2;10;20;30;48;2;40;50;60;58;2;70;80;90", "1;2;22;3")
        + "漢字" * 30 + "\nx" + "語" * 45 + " e\u0301 か\u3099 😀 🫠 ✻\n" + "a long line " * 20
        + "\n\ttab\033(0lqk\033(B-\033[5b\n"
        + "\033]0;a title\a\033[?25l\033[?1h\033=\033[?1002;1006h\033[2;33m$ ", "typed\n" + lines(3)),
    "full": (
        lines(30) + "$ edit\n\033[?1049h\033[H\033[44m\033[2J" + lines(10, "text") + "\033[0;7mstatus\033[K"
        + "\033[m\033[3;3H\033[2L\033[8H\033[M\033[5;7H", "\033[?1049l$ back"),
    "margins": (
        "\033[22Hinput\033[1;20r\033[20H" + lines(40) + "\033[3;5H\033[31m\0337\033[m\033[20H\033[4h",
        lines(2, "more") + "\0338saved"),
    "edge": ("gone\n" * 30 + "\033[H\033[2J\033[3J\033[42mgreen\033[K\033[m\n"
             + "ab漢cdef\033[6D\033[2@\033[P\033[X\n"
             + "x" * 79 + "q\u0301\033(0", "\033(By"),
}


@pytest.mark.parametrize("name, size", [*((name, FIRST) for name in DRAWINGS), ("inline", SMALLER),
                                        ("inline", LARGER), ("full", SMALLER)], ids=str)
def test_drawing_looks_as_in_a_plain_pane(world, screen, name, size):
    write(world.project / "player.py", PLAYER)
    for file, text in zip("12", DRAWINGS[name]):
        write(world.project / file, text)
    detach(world, "exec python3 -IS player.py inside 1 2", "--in-place")
    plain = Pane(screen, "plain", FIRST, "python3 -IS player.py plain 1 2")
    wait_until(lambda: (world.project / "inside1").exists() and (world.project / "plain1").exists())
    plain.resize(size)
    attached = Pane(screen, "attached", size, "ringfort attach; echo left; exec sleep 600")
    assert_comes_to_be(attached.look, plain.look)
    for pane in plain, attached:
        pane.keys("Space")
    wait_until(lambda: (world.project / "inside2").exists() and (world.project / "plain2").exists())
    assert_comes_to_be(attached.look, plain.look)

    attached.keys("C-\\")
    attached.expect("^left")
    assert attached.look()[-1].endswith(f"; 0 1 0 0 0 1 0 0 0 0 0 0 {size[1] - 1} own\n")


CURSES = """import curses
def main(window):
    curses.init_pair(1, curses.COLOR_YELLOW, curses.COLOR_BLUE)
    window.bkgd(curses.color_pair(1))
    presses = 0
    while True:
        window.erase()
        window.box()
        for row in range(1, window.getmaxyx()[0] - 1):
            look = curses.A_DIM if row % 2 else curses.A_BOLD
            window.addstr(row, 2, f"row {row + presses} 漢 " + "=" * 20, look)
        window.addstr(0, 2, f"{window.getmaxyx()} after {presses}", curses.A_REVERSE)
        presses += window.getch() == curses.KEY_DOWN
curses.wrapper(main)
"""


@pytest.mark.parametrize("size", [FIRST, SMALLER, LARGER], ids=str)
@pytest.mark.parametrize("command, ready, keys, shown", [
    (r"env PS1='\[\e[32m\]in$ \[\e[m\]' bash --norc", r"in\$",
     ["seq 40; printf '%0200d\\n' 7", "Enter"], r"07\nin\$"),
    ("python3 -IS curses.py", "after 0", ["Down"], "after 1")], ids=["shell", "curses"])
def test_program_looks_as_in_a_plain_pane(world, screen, command, ready, keys, shown, size):
    write(world.project / "curses.py", CURSES)
    plain = Pane(screen, "plain", FIRST, command)
    first = Pane(screen, "first", FIRST, f"ringfort run --quiet -- {command}; echo left; exec sleep 600")
    for pane in plain, first:
        pane.expect(ready)
        pane.keys(*keys)
        pane.expect(shown)
    first.keys("C-\\")
    first.expect("^left")
    plain.resize(size)
    attached = Pane(screen, "attached", size, "ringfort attach")
    assert_comes_to_be(attached.look, plain.look)
    before = plain.look()
    for pane in plain, attached:
        pane.keys(*keys)
    wait_until(lambda: plain.look() != before)
    assert_comes_to_be(attached.look, plain.look)
    attached.keys("C-d")  # a shell ignores SIGTERM, and would be waited for


def steady_look(pane):
    """Without the scroll-back, where an agent leaves a part of its last screen at each change of size."""
    def unchanged():
        before = pane.look(history=False)
        time.sleep(0.3)
        return pane.look(history=False) == before and before
    return wait_until(unchanged, 60)


@pytest.mark.unsanitized
@pytest.mark.parametrize("agent", AGENTS[:2], indirect=True, ids=["claude", "codex"])
def test_agent_looks_as_it_did_to_a_terminal_that_saw_it_draw(world, agent, api, screen, long):  # noqa: F811
    """Two runs of an agent differ, so the oracle is a pane to which the same run has drawn. An agent takes
    its hints away after a time, so a comparison may have to be made again."""
    Model(api, ["echo hello"])
    inline = {"claude": "--env CLAUDE_CODE_NO_FLICKER=0 claude", "codex": "codex --no-alt-screen"}[agent.name]
    names = map("pane{}".format, itertools.count())
    for words in [inline, agent.name][:1 + long]:
        pane = Pane(screen, next(names), FIRST, f"ringfort run --quiet {words} {agent.interactive}")
        pane.expect(agent.ready, 60)
        enter(pane, "go-ahead", DONE)
        assert (words == inline) == ("; 0 " in pane.look()[-1])
        for size in FIRST, SMALLER:
            for attempt in range(15):
                for step in [LARGER] * bool(attempt) + [size]:  # so that the agent draws all again
                    pane.resize(step)
                    wanted = steady_look(pane)
                pane.resize(FIRST)
                steady_look(pane)
                pane = Pane(screen, next(names), size, "ringfort attach")
                pane.expect(DONE)
                if steady_look(pane) == wanted:
                    break
            else:
                assert pane.look(history=False) == wanted
        world.ringfort("stop", "default")


def screen_processes(world):
    """The first, and its child."""
    return [pid for pid in descendants(holder_of(world))
            if process_name(pid) == "ringfort-screen" and is_alive(pid)]


def test_queries_are_answered_only_while_nobody_is_attached(world):
    queries = r"\033[5;9H\033[6n\033[>5u\033[?u\033[?2004h\033[?2004$p\033[18t\033]11;?\a\033[c"
    answers = b"\033[5;9R\033[?5u\033[?2004;1$y\033[8;24;80t\033[?1;2c"
    for mode in 69, 1016, 2027, 2048, 4242:  # which the next terminal may lack
        queries += rf"\033[?{mode}$p"
        answers += b"\033[?%d;0$y" % mode
    for name in "first", "second":
        write(world.project / name, "")
    detach(world, f"stty raw -echo; printf '{queries}up'; "
                  f"dd bs=1 count={len(answers)} of=first status=none; head -c 1 >/dev/null; "
                  r"printf '\033[6nasked'; exec cat > second", "--in-place")
    wait_until(lambda: (world.project / "first").read_bytes() == answers)
    Tty(world, "attach").expect("up").send(b"x").expect(r"\033\[6nasked").send(DETACH).end()
    Tty(world, "attach").expect("asked").send(b"end")  # to paint this, the query has been read
    wait_until(lambda: (world.project / "second").read_bytes() == b"end")


def test_modes_are_put_in_force_and_taken_back_screen_by_screen(world):
    modes = (r"\033[>1u\033[>9u\033[<u\033[>3u\033[?1049h\033[=4u\033[>7u\033[=8;2u\033[>4;2m"
             r"\033[?1004;2004h\033[?1003h\033[?1000h\033[5 q\033]11;#102030\a"
             r"\033]8;;https://a.test/\aup\033]8;;\a\033[?2026h")
    detach(world, f"stty raw -echo; printf '{modes}\\033[5n'; head -c 1 >/dev/null; touch set; exec cat",
           "--in-place")
    wait_until((world.project / "set").exists)
    tty = Tty(world, "attach").expect(r"\033\[22;0t")
    painted, undone = tty.send(DETACH).end().split("\033[22;0t")
    assert "\033[>1u\033[>3u\033[?1049h\033[H\033[=4;1u\033[>15u" in painted
    assert "\033]8;;https://a.test/\033\\up" in painted and "2026" not in painted
    assert "\033[?1003l\033[?1000h\033[?1004h\033[?2004h\033[5 q\033[>4;2m\033]11;#102030\a" in painted
    assert "\033[<1u\033[=0;1u\033[?1049l\033[<2u" in undone
    assert "\033[?1000l\033[?1004l\033[?2004l\033[?2026l\033[0 q\033[>4m\033]111\a\033[23;0t" in undone


def test_scroll_back_has_its_stated_bound_and_odd_output_does_no_harm(world):
    odd = (r"\033([\033[9b\033[" + "1;" * 300
           + r"H\033[99999999999999S\033[999999;999999r\xff\xe6\033#6\033[H\033[J")
    detach(world, f"printf '{odd}'; seq 10100; printf '\\033[5n'; read -rsn 1; touch done; read -r",
           "--in-place")
    wait_until((world.project / "done").exists)
    painted = Tty(world, "attach").expect(r"\033\[22;0t").seen
    assert re.findall(rb"(\d+)\r\n", painted) == [b"%d" % number for number in range(78, 10101)]


def test_size_is_reported_to_a_program_that_asked_another_terminal_for_that(world):
    detach(world, r"stty raw -echo; printf '\033[?2048h\033[5n'; head -c 4 >/dev/null; exec cat > typed",
           "--in-place")
    typed = world.project / "typed"
    wait_until(typed.exists)
    Tty(world, "attach").expect(r"\033\[\?2048h").resize(20, 60)
    wait_until(lambda: typed.read_bytes() == b"\033[48;30;100;0;0t\033[48;20;60;0;0t")


# As Node.js does, it takes a SIGWINCH for nothing if the size is the one that it knows.
SIZE_WATCHER = """import os, signal, time
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGWINCH])
known = os.get_terminal_size()
print("\\033[?2004hup", flush=True)
while signal.sigwait([signal.SIGWINCH]):
    time.sleep(0.02)
    if (size := os.get_terminal_size()) != known:
        print("drawn at", (known := size).lines, flush=True)
"""


def test_lost_screen_is_drawn_again_at_the_same_size(world):
    """The other size lasts two seconds, in which a busy machine may not run the program at all."""
    def is_drawn_after_loss():
        wait_until(lambda: len(screen_processes(world)) == 2)
        child = screen_processes(world)[1]
        os.kill(child, signal.SIGKILL)
        wait_until(lambda: not is_alive(child))
        tty = Tty(world, "attach").expect(r"\033\[\?2004h")
        with contextlib.suppress(AssertionError):
            return wait_until(lambda: b"drawn at 30" in tty.read(), 10)
        tty.send(DETACH).end()
        return False

    write(world.project / "watcher.py", SIZE_WATCHER)
    Tty(world, "run", "--", "python3", "-IS", "watcher.py").expect("up").send(DETACH).end(148)
    assert any(is_drawn_after_loss() for _ in range(5))


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP], ids=["dies", "hangs"])
def test_screen_process_is_confined_and_replaced_when_it(world, fault):
    detach(world, r"printf '\033[?2004h'; while :; do "
                  "if test -e go; then rm go; seq 300000; touch flooded; fi; sleep 0.02; done", "--in-place")
    wait_until(lambda: len(screen_processes(world)) == 2)
    first, child = screen_processes(world)
    filters = re.compile(r"Seccomp_filters:\s*(\d+)")
    wait_until(lambda: filters.findall(Path(f"/proc/{child}/status").read_text())
               != filters.findall(Path(f"/proc/{first}/status").read_text()))
    assert Path(f"/proc/{child}/environ").read_bytes() == b""
    held = sorted(os.readlink(fd).split(":")[0] for fd in Path(f"/proc/{child}/fd").iterdir())
    assert held == ["/dev/null", "/dev/null", "socket"]
    os.kill(child, fault)
    write(world.project / "go", "")
    wait_until((world.project / "flooded").exists, 60)
    Tty(world, "attach").expect("300000").expect(r"\033\[\?2004h")
    wait_until(lambda: not is_alive(child))
    kept = screen_processes(world)
    world.ringfort("stop", "default")
    wait_until(lambda: not any(map(is_alive, kept)))


def test_run_goes_on_with_no_screen_process_at_all(world):
    detach(world, r"printf '\033[?2004h'; touch up; read -r x; seq 100000; echo got-$x; exit 3", "--in-place")
    wait_until(lambda: (world.project / "up").exists() and len(screen_processes(world)) == 2)
    os.kill(screen_processes(world)[0], signal.SIGKILL)
    assert "got-a" in Tty(world, "attach").expect(r"\033\[\?2004h").send(b"a\r").end(3)
