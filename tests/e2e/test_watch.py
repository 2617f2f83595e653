"""`ringfort ps` and its live list, in tmux."""
import json
import os
import re
import signal
import unicodedata
from pathlib import Path

import pytest
from asking import Shell, requests
from outputs import answer, failure
from test_agent import KEY, fake_agent
from test_detach import PARROT
from world import descendants, process_name, strict_shell, wait_until, write

KEYS = "Enter attach"
ANSWERS = "y approve"
BACK = "Any key goes back"
BYTES_OF_ONE_READ = 63


def watch(screen, before=""):
    """Started in the home, which is no project."""
    screen.type(f"cd; clear; {before} ringfort ps --watch; echo left $?")
    screen.expect(KEYS)


def pid_of(screen):
    return next(pid for pid in descendants(int(screen.tmux("display", "-p", "#{pid}")))
                if process_name(pid) == "ringfort")


def resize(screen, columns, rows):
    screen.tmux("resize-window", "-x", columns, "-y", rows)


def modes(screen):
    return screen.tmux("display", "-p", "#{alternate_on} #{cursor_flag} #{wrap_flag}").split()


def propose(shell, host, **more):
    return shell.local("/v1/proposals", {"host": host, "reason": "to look", **more})["accepted_chunk_ids"][0]


def statuses(world):
    return {request["host"]: request["status"] for request in requests(world, "--all")}


def width(text):
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)


@pytest.fixture
def detached(world):
    world.ringfort("run", "--detach", "--name", "away", *strict_shell(PARROT))
    yield
    world.ringfort("stop", "away", status=None)
    world.ringfort("wait", "away", status=None)


def test_ps_tells_what_runs_what_failed_and_what_waits(world, origin, detached):
    world.run("echo b > b.txt; exit 3", "--name", "failed", status=3)
    fake_agent(world, "true")
    world.ringfort("run", "--name", "agent", "claude", env={"ANTHROPIC_API_KEY": KEY})
    shell = Shell(world, *world.policy(unlisted="ask"))
    world.ringfort("requests")  # someone is there, so calls are held
    propose(shell, "later.test")
    shell.send(f"curl -s https://origin.test:{origin.port}/")

    def listed():
        return {entry["name"]: entry for entry in answer(world, "ps", cwd=world.home)}
    wait_until(lambda: listed()["default"]["requests"] == {"pending": 2, "waiting": 1})
    assert {name: (e["state"], e["detached"], e["exit_code"], e["agent"])
            for name, e in listed().items()} == {
        "away": ("running", True, None, None), "default": ("running", False, None, None),
        "failed": ("stopped", False, 3, None), "agent": ("stopped", False, 0, "claude")}
    table = world.ringfort("ps").stdout
    for row in (r"away +running +detached +(now|\dm) +- +- ",
                r"default +running +attached +\w+ +- +1 waiting ",
                r"failed +stopped +exit 3 +\w+ +1 file ", r"agent +stopped +- .* claude$"):
        assert re.search("^" + row, table, re.MULTILINE), table
    assert "needs a terminal" in world.ringfort("ps", "--watch", status=2).stderr
    assert "ringfort events" in json.dumps(failure(world, "ps", "--watch"))


def test_enter_attaches_and_a_detach_comes_back(world, screen, detached):
    watch(screen)
    screen.expect(r"^> ● away +proj +detached ")
    screen.keys("Enter")
    screen.expect("up2")
    screen.type("hello")
    screen.expect("got-hello")
    screen.keys("C-\\")
    screen.expect(r"^> ● away +proj +detached ")
    screen.keys("Enter")
    wait_until(lambda: not answer(world, "ps")[0]["detached"])
    screen.type("4")
    screen.expect(BACK)
    screen.keys("x")
    screen.expect(r"^> ○ away +proj +exit 4 ")
    screen.keys("q")
    screen.expect("left 0")


def test_diff_and_apply_act_on_the_chosen_project_and_flagged_files_are_asked_about(world, screen):
    other = world.home / "other"
    write(other / "o.txt", "o\n")
    world.run("echo theirs > new.txt; mkdir .vscode; echo {} > .vscode/tasks.json", cwd=other)
    watch(screen, "PAGER=")
    screen.expect(r"^> ○ default +other .* 2 files, 1 flagged")
    world.run("echo ours > new.txt")  # a sandbox of the same name takes its place at the top
    screen.expect(r"^  ○ default +proj .* 1 file .*\n> ○ default +other")
    screen.keys("d")
    screen.expect(rf"\+theirs(.|\n)*{BACK}")
    screen.keys("q")
    screen.expect(KEYS)
    screen.keys("a")
    screen.expect(r"tasks.json +<- flagged.*\[y/n/d/q\]")
    screen.keys("C-c")  # ends the question, and not the list
    screen.expect(BACK)
    screen.keys("q")
    screen.expect(KEYS)
    assert not (other / "new.txt").exists()
    screen.keys("a")
    wait_until(lambda: screen.text().rstrip().endswith("[y/n/d/q]"))
    screen.type("n")
    screen.expect(r"new.txt \[y/n/d/a/q\]")
    screen.type("y")
    screen.expect(rf"applied 1 file(.|\n)*{BACK}")
    screen.keys("q")
    screen.expect(r"^> ○ default +other .* 1 file, 1 flagged")
    assert (other / "new.txt").read_text() == "theirs\n" and not (other / ".vscode").exists()
    assert not (world.project / "new.txt").exists()


def test_no_key_acts_on_what_has_taken_a_sandbox_s_place(world, screen):
    inner = world.home / "outer/inner"
    write(inner / "i.txt", "i\n")
    world.run("echo b > b.txt")
    world.run("echo b > b.txt", "--name", "doomed")
    watch(screen)
    screen.expect(r"^> ○ doomed")
    world.ringfort("rm", "doomed", "--yes")
    screen.expect("The chosen sandbox has gone")
    screen.keys("a")
    screen.expect("No sandbox is chosen")
    world.run("echo b > b.txt", cwd=inner)
    world.host("git init -q", cwd=inner.parent)  # now a command in that folder means another project
    screen.expect(r"default +inner +stopped.*\n.*default +proj")
    screen.keys("j")
    screen.expect(r"^> ○ default +inner")
    screen.keys("a")
    screen.expect("Its project is no longer at")


def test_a_key_answers_only_the_request_that_was_shown(world, screen):
    shell = Shell(world)
    first, _, _, _ = (propose(shell, f"{name}.test") for name in ("first", "second", "third", "fourth"))
    watch(screen)
    screen.expect(rf"Allow first.test(.|\n)*{ANSWERS}")
    world.ringfort("deny", first)
    screen.expect("no longer open. Tab shows the next")
    screen.keys("y")
    screen.expect("Not answered: no request is shown")
    screen.keys("Tab")
    screen.expect(rf"Allow second.test(.|\n)*{ANSWERS}")
    screen.keys("s")
    screen.expect(rf"Allow third.test(.|\n)*approved for every run of this project: second(.|\n)*{ANSWERS}")
    screen.keys("r")
    screen.expect("why is")
    screen.type("not today")
    screen.expect(rf"Allow fourth.test(.|\n)*{ANSWERS}")
    screen.keys("r")
    screen.expect("why is")
    shell.finish()  # behind the list's back
    screen.type("too late")
    screen.expect(rf"an approval is for the next one(.|\n)*its run has ended meanwhile(.|\n)*{ANSWERS}")
    screen.keys("y")
    screen.expect("approved for this project's next run: fourth")
    assert statuses(world) == {"first.test": "denied", "second.test": "saved", "third.test": "denied",
                               "fourth.test": "approved"}


def test_a_key_that_comes_with_a_request_does_not_answer_it(world, screen):
    shell = Shell(world)
    first, _ = propose(shell, "first.test"), propose(shell, "second.test")
    watch(screen)
    screen.expect(rf"Allow first.test(.|\n)*{ANSWERS}")
    world.ringfort("deny", first)
    screen.expect("no longer open. Tab shows the next")
    screen.keys("-l", "k" * BYTES_OF_ONE_READ + "y")  # so the y is there when the move has been drawn
    screen.expect(rf"Allow second.test(.|\n)*only just appeared(.|\n)*{ANSWERS}")
    assert statuses(world)["second.test"] == "pending"
    screen.keys("y")
    wait_until(lambda: statuses(world)["second.test"] == "approved")


def test_a_held_call_goes_on_and_a_request_that_does_not_fit_cannot_be_approved(world, screen, origin):
    shell = Shell(world, *world.policy(unlisted="ask"))
    world.ringfort("requests")
    resize(screen, 50, 12)
    watch(screen)
    shell.send(f"curl -s -d x https://origin.test:{origin.port}/{'long/' * 80}end")
    screen.expect(r"1 waiting for you(.|\n)*^> ! default(.|\n)*y needs a larger window")
    screen.keys("y")
    screen.expect("Not approved: it does not fit")
    resize(screen, 120, 40)
    screen.expect(rf"Allow origin.test(.|\n)*end(.|\n)*{ANSWERS}")
    screen.keys("y")
    assert 'long/end"' in shell.output()
    shell("echo b > b.txt")
    screen.expect(r"^> ● default +proj +attached +\w+ +1 file +- ")


def test_odd_names_stay_text_and_in_their_columns_at_any_size(world, screen):
    for name in ("日本語のプロジェクト", "a\x1b[2J\x1b]0;title\x07\n\u202eb\udcff"):
        (world.home / name).mkdir()
        world.ringfort("run", "--", "true", name * 9, cwd=world.home / name)
    for number in range(12):
        world.ringfort("fork", "default", f"fork-{number}", cwd=world.home / "日本語のプロジェクト")
    watch(screen, "NO_COLOR=1")
    screen.expect(r"a\\x1b\[2J")
    assert not re.search(r"\x1b\[(\d+;)*3[0-7]m", screen.text("-e"))
    assert "title" not in screen.tmux("display", "-p", "#{pane_title}")
    screen.expect("14 sandboxes(.|\n)*Enter attach")
    for text, column in ((screen.text(), "STATE|stopped"), (world.ringfort("ps").stdout, "COMMAND|true")):
        starts = [width(line[:match.start()]) for line in text.splitlines()
                  if (match := re.search(f"  ({column})", line))]
        assert len(starts) == 15 and len(set(starts)) == 1 and "\u202e" not in text, text
    screen.keys("G")
    for columns, rows in ((200, 60), (10, 2), (1, 1), (33, 9), (60, 14)):
        resize(screen, columns, rows)
    screen.expect(r"\A ringfort(.|\n)*^> ○ default(.|\n)* 14 of 14(.|\n)*Enter attach")
    screen.keys("q")
    screen.expect("left 0")


def test_the_terminal_comes_back_after_ctrl_z_and_any_signal(world, screen):
    screen.type("ringfort ps --watch")
    screen.expect("No sandbox yet")
    screen.keys("C-z")
    screen.expect("Stopped")
    assert modes(screen) == ["0", "1", "1"]
    world.run("true")
    screen.type("fg")
    screen.expect(r"^> ○ default")
    screen.keys("C-c")
    wait_until(lambda: modes(screen) == ["0", "1", "1"])
    for number in (signal.SIGTERM, signal.SIGKILL):
        watch(screen)
        assert modes(screen) == ["1", "0", "0"]
        os.kill(pid_of(screen), number)
        wait_until(lambda: modes(screen) == ["0", "1", "1"])
        screen.type("clear; stty -a | grep -o ' [-]*icanon'; echo status $((1+1))")
        screen.expect(r"^ icanon\nstatus 2")


def test_an_idle_list_sleeps_and_draws_nothing(world, screen):
    shell = Shell(world)
    watch(screen)
    screen.expect(r"^> ● default +proj +attached +\w+ +- ")
    stat = Path(f"/proc/{pid_of(screen)}/schedstat")
    turns = []

    def has_slept():
        """No turn on a processor in 75 looks, which are at least 20 ms apart."""
        turns.append(stat.read_text())
        return len(turns) > 75 and turns[-1] == turns[-75]
    wait_until(has_slept, 60)
    shell.finish()
    screen.expect(r"^> ○ default +proj +stopped")
