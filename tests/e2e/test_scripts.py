"""run --result, --patch, --rm and --env, and the scripts of the manual."""
import os
import re
import signal
from pathlib import Path

import pytest

from model import DONE, Model
from outputs import answer, checked
from test_agent import KEY, PLACEHOLDER, api, fake_agent, real_agent  # noqa: F401
from world import helpers_of, is_alive, wait_until, write

PAGE = (Path(__file__).parents[2] / "docs/scripts.md").read_text()


@pytest.fixture
def out(world):
    folder = world.root / "out"
    folder.mkdir()
    return folder


def result(out):
    return checked("run-result", (out / "result.json").read_text())


def files(out):
    return "--result", out / "result.json", "--patch", out / "work.patch"


def changed(said):
    return [change["path"] for change in said["changes"]]


def sandboxes(world):
    return [entry["name"] for entry in answer(world, "ps")]


def test_the_result_has_the_work_the_code_and_the_refusals(world, out, origin):
    url = f"https://origin.test:{origin.port}/x"
    done = world.run(f"""echo b > b.txt; git add b.txt; git commit -qm b; echo s > .env
        for n in 1 2; do curl -sd x {url} > /dev/null; done; curl -s {url} > /dev/null; echo said; exit 3""",
                     *files(out), "--quiet", "--allow-host", f"origin.test:{origin.port}", status=3)
    said = result(out)
    assert (done.stdout, done.stderr) == ("said\n", "")
    assert said.items() >= answer(world, "diff").items() and changed(said) == ["b.txt"]
    assert (said["exit_code"], said["error"], said["removed"], said["running"]) == (3, None, False, False)
    posts = [each for each in said["refused"] if each["method"] == "POST"]
    assert [(each["host"], each["path"], each["count"]) for each in posts] == [("origin.test", "/x", 2)]
    assert said["refusal_count"] == len(world.log("--deny"))
    assert (out / "work.patch").read_text() == world.ringfort("diff").stdout
    world.run("true", "--result", "../../out/result.json")
    assert result(out)["refused"] == [] and sorted(os.listdir(out)) == ["result.json", "work.patch"]


@pytest.mark.parametrize("words, status, kind, sandbox", [
    (["--", "no-such-program"], 127, None, "default"),
    (["--", "sh", "-c", "kill -SEGV $$"], 139, None, "default"),
    (["--policy", "missing.yaml", "true"], 125, "not_found", None),
    (["--no-such-option", "true"], 125, "invalid", None),
    (["--name", "a/b", "true"], 125, "invalid", None),
    (["--in-place", "true"], 125, "invalid", None),
    (["claude"], 125, "no_key", None),
])
def test_a_failed_run_replaces_the_earlier_files(world, out, words, status, kind, sandbox):
    fake_agent(world, "true")
    write(out / "result.json", "earlier")
    write(out / "work.patch", "earlier")
    done = world.ringfort("run", *files(out), *words, status=status)
    said = result(out)
    assert (said["exit_code"], said["sandbox"]) == (status, sandbox)
    if kind:
        assert said["error"]["kind"] == kind and done.stderr.count(said["error"]["message"]) == 1
        assert os.listdir(out) == ["result.json"]
    else:
        assert said["error"] is None and (out / "work.patch").read_text() == ""


@pytest.mark.parametrize("number, code", [(signal.SIGTERM, 143), (signal.SIGKILL, None)])
def test_a_signal_still_gives_the_result_and_the_removal(world, out, number, code):
    write(out / "result.json", "earlier")
    run = world.start("echo b > b.txt; echo up; read", *files(out), "--rm")
    [waiting] = helpers_of(run, "epilogue")
    assert os.listdir(out) == []
    os.kill(waiting, signal.SIGTERM)  # as a service manager does
    run.send_signal(number)
    assert run.wait(60) == (code or -number)
    wait_until(lambda: not is_alive(waiting))
    said = result(out)
    assert (said["exit_code"], changed(said), said["removed"]) == (code, ["b.txt"], True)
    assert (said["error"] or {}).get("kind") == (None if code else "cancelled")
    assert "+b\n" in (out / "work.patch").read_text() and sandboxes(world) == []


def test_the_result_of_a_killed_run_tells_of_its_quarantine(world, out):
    run = world.start("echo b > a.txt; git commit -qam saved; echo x > .bashrc; echo up; read",
                      "--in-place", "--result", out / "result.json")
    run.kill()
    wait_until((out / "result.json").exists, 90)
    said = "\n".join(result(out)["notices"])
    assert "synced back" in said and ".bashrc" in said and not (world.project / ".bashrc").exists()


def test_a_file_that_the_sandbox_could_forge_is_refused(world, out):
    def refused(cause, *flags):
        done = world.run("echo ran", *flags, status=125)
        assert done.stdout == "" and done.stderr.count(cause) == 1, done.stderr

    mine = write(world.home / "notes/result.json", "mine")
    refused("could forge it", "--in-place", "--result", "result.json")
    refused("could forge it", "--write", out, "--result", out / "result.json")
    refused("could forge it", "--write", out, "--patch", out / "work.patch")
    refused("could forge it", "--result", world.state / "result.json")
    world.run(f"ln -s {mine} result.json; ln -s {mine.parent} reports; ln -s {mine.parent} {out}/reports",
              "--in-place", "--write", out)
    refused("not a regular file", "--result", "result.json")
    refused("through a link", "--result", "reports/result.json")
    refused("through a link", "--write", out, "--result", out / "reports/result.json")
    for name in out, f"{out}/new/", "-":
        refused("not a regular file", "--result", name)
    refused("cannot write in", "--result", out / "missing/result.json")
    refused("the same file", "--result", out / "a", "--patch", out / "a")
    assert mine.read_text() == "mine" and os.listdir(out) == ["reports"]

    world.run(f"refused 'No such file' touch {out}/result.json",
              "--in-place", "--result", out / "result.json")
    assert result(out)["in_place"]
    world.run("echo forged > src/result.json", "--result", "src/result.json")
    assert changed(result(world.project / "src")) == ["src/result.json"]
    (world.root / "link").symlink_to(out)
    world.run("exit 4", "--result", world.root / "link/result.json", status=4)
    assert result(out)["exit_code"] == 4


def test_rm_uses_a_new_sandbox_and_loses_nothing(world, out):
    world.run("echo earlier > earlier.txt")
    done = world.run(r"test ! -e earlier.txt; printf '\0\377' > blob; rm a.txt; echo h > ~/kept",
                     "--rm", *files(out))
    name = result(out)["sandbox"]
    assert f"`ringfort restore {name}`" in done.stderr and "ringfort diff" not in done.stderr
    assert sandboxes(world) == ["default"] and changed(answer(world, "diff")) == ["earlier.txt"]
    world.ringfort("restore", name)
    assert changed(answer(world, "diff", name)) == ["a.txt", "blob"]
    world.run("true", "--rm", "--name", name, "--env", "=", status=125)
    assert world.inside("cat ~/kept", "--rm", "--name", name) == "h\n"
    assert world.run("true", "--rm", "--quiet").stderr == "" and sandboxes(world) == ["default"]
    world.host(f"git apply {out}/work.patch; test ! -e a.txt")
    assert (world.project / "blob").read_bytes() == b"\0\xff"


def test_rm_leaves_a_sandbox_that_is_another_run_s_or_whose_patch_is_missing(world, out):
    run = world.start("echo b > b.txt; echo up; read", "--rm", "--name", "one", "--patch", out / "work.patch")
    world.run("true", "--rm", "--name", "one", "--result", world.root / "result.json", status=125)
    assert result(world.root)["error"]["kind"] == "busy" and not result(world.root)["removed"]
    out.rmdir()
    said = world.finish(run, 125)[1]
    assert "cannot write" in said and "one is kept" in said
    assert changed(answer(world, "diff", "one")) == ["b.txt"]


def test_env_sets_and_passes(world):
    dotenv = write(world.root / "vars", "A=file\nB=file\n")
    done = world.run('echo "$A|$B|$C|${D-unset}|${E-unset}|$F|${https_proxy-}"', "--quiet",
                     "--env", "A=first", "-e", "A=x=y z", "--env-file", dotenv, "--env=C",
                     "-e", "D=", "-e", "E", "-e", "F=${B}", "-e", "https_proxy",
                     *world.policy(env={"set": {"C": "policy"}}),
                     env={"C": "mine", "https_proxy": "http://192.0.2.1:9"})
    assert done.stdout.startswith("x=y z|file|mine||unset|${B}|") and "192.0.2.1" not in done.stdout
    assert done.stderr == ""
    for word in "=x", "1A=x", "sk-made-up":
        said = world.run("true", "--env", word, status=125).stderr
        assert "--env takes NAME=VALUE" in said and word not in said


def test_env_hands_no_key_in_unnoticed(world):
    fake_agent(world, 'echo "$ANTHROPIC_API_KEY $OTHER"')
    world.env["ANTHROPIC_API_KEY"] = KEY
    for word in f"ANTHROPIC_API_KEY={KEY}-2", f"OTHER=Bearer {KEY}":
        done = world.ringfort("run", "--env", word, "claude", status=125)
        assert "on the command line" in done.stderr and KEY not in done.stderr and done.stdout == ""
    done = world.ringfort("run", "-e", "ANTHROPIC_API_KEY", "-e", "OTHER", "claude", env={"OTHER": KEY})
    assert done.stdout == f"{PLACEHOLDER} {PLACEHOLDER}\n"
    for word in "ANTHROPIC_API_KEY", "URL=postgres://me:s3cr3t-w0rd@db/app":
        said = world.run("true", "--quiet", "-e", word).stderr
        assert "looks like a secret" in said and KEY not in said and "s3cr3t" not in said
    world.start("echo up; read")
    for value, is_said in (KEY, True), ("plain", False):
        said = world.ringfort("exec", "--env", f"ANTHROPIC_API_KEY={value}", "--", "true").stderr
        assert ("looks like a secret" in said) == is_said


def test_env_stays_within_the_boundary(world, out):
    compiled = answer(world, "policy compile")
    compiled["env"]["pass"].append("A")
    compiled["env"]["set"]["B"] = "1"
    boundary = ("--boundary", world.policy(**compiled)[1])
    assert world.inside('echo "$A$B"', *boundary, "-e", "A=a", "-e", "B=1") == "a1\n"
    for word in "B=2", "HOST_ONLY_SECRET":
        world.run("true", *boundary, "-e", word, "--rm", *files(out), status=125)
        assert f"the variable {word.split('=')[0]}" in result(out)["error"]["message"]
        assert sandboxes(world) == ["default"]


def script(world, name):
    [text] = re.findall(rf"```sh\n(#!/bin/sh\n# usage: {name} .*?)```", PAGE, re.DOTALL)
    return write(world.root / name, text, 0o755)


def test_the_manual_s_ci_job(world, out, api, real_agent):  # noqa: F811
    Model(api, ["echo $CI > b.txt; git add b.txt; git commit -qm b; echo more >> a.txt; "
                "curl -s unlisted.test"])
    printed = world.call([script(world, "agent-job"), "go", out]).stdout
    assert '"refused":"unlisted.test"' in printed and "changed files: 2" in printed
    assert (out / "answer.txt").read_text().strip() == DONE and sandboxes(world) == []
    assert world.host(f"git status --short; git apply {out}/work.patch; cat b.txt a.txt") == "true\na\nmore\n"


@pytest.mark.parametrize("task, status, printed", [
    ("true", 0, "changed files: 0"), ("exit 7", 7, ""), ("touch .envrc", 1, ".envrc"),
    ("git switch -qc side; touch z.txt; git add .; git commit -qm z; git switch -q -", 1, "z.txt"),
    ("git switch -qc side; echo 1 > z.txt; git add .; git commit -qm z; git switch -q -; echo 2 > z.txt", 1,
     "z.txt"),
    ("echo 1 > z.txt; git stash -qu; echo 2 > z.txt", 1, "z.txt"),
    ("touch z.txt; git add .; git commit -qm z; git branch old; echo 2 > z.txt; git commit -qam 2", 0,
     "changed files: 1"),
    ("mkdir -p .github/workflows; touch .github/workflows/ci.yml", 1, "ci.yml")])
def test_the_manual_s_ci_job_with_nothing_to_take(world, out, task, status, printed):
    fake_agent(world, task)
    done = world.call([script(world, "agent-job"), "go", out], status, env={"ANTHROPIC_API_KEY": KEY})
    assert printed in done.stdout
    assert ("the patch lacks changes to 1 file" in done.stderr) == (printed == "z.txt")


def test_the_manual_s_error_is_a_real_one(world):
    assert world.ringfort("status", "--json", "web", status=2).stdout in PAGE


def test_a_detached_run_s_files_are_there_when_wait_returns(world, out):
    name = world.inside("echo b > b.txt; exit 3", "--detach", *files(out)).strip()
    world.ringfort("wait", name, status=3)
    assert (result(out)["exit_code"], changed(result(out))) == (3, ["b.txt"])
    name = world.inside("echo c > c.txt; exec sleep 600", "--detach", "--rm", *files(out)).strip()
    assert os.listdir(out) == []
    wait_until(lambda: changed(answer(world, "diff", name)))
    world.ringfort("stop", name)
    wait_until((out / "result.json").exists)
    assert (result(out)["exit_code"], result(out)["removed"]) == (143, True)
    assert "+c\n" in (out / "work.patch").read_text() and sandboxes(world) == ["default"]
    world.run("true", "--detach", "--policy", "missing.yaml", *files(out), status=125)
    assert result(out)["error"]["kind"] == "not_found"


def test_the_manual_s_three_tries(world):
    fake_agent(world, """case $RINGFORT_SANDBOX in
        *-1) echo wrong > a.txt;; *-2) echo right > a.txt;; *-3) [[ $* != *slow* ]] || sleep 600;; esac""")
    world.env["ANTHROPIC_API_KEY"] = KEY
    tries = script(world, "best-of-three")
    kept = world.call([tries, "slow", "grep", "right", "a.txt"]).stdout.strip()
    assert kept.endswith("-2") and sandboxes(world) == [kept] and len(answer(world, "restore", "--list")) == 2
    assert "no try passed" in world.call([tries, "go", "grep", "-x", "a", "a.txt"], 1).stderr
    world.ringfort("apply", "--yes", kept)
    assert world.read("a.txt") == "right\n" and sandboxes(world) == [kept]


@pytest.mark.root
def test_the_files_and_the_removal_as_root(world, out):
    test_rm_uses_a_new_sandbox_and_loses_nothing(world, out)
