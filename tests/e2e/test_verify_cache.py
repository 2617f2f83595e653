"""The cache of verdicts, and the preflight that shares it."""
import ctypes
import json
import signal
import subprocess
from pathlib import Path

import pytest
from verifying import GOOD_RULES, entries, install_stand_in, outcomes, settings, verify
from world import RINGFORT, wait_until, write

ON = "version: 1\npreflight: once-per-version\n"
CATALOG_ENTRY = Path(__file__).parents[2] / "data/agents/claude.yaml"
TRYING = "trying the boundary"


@pytest.fixture(autouse=True)
def agent(world):
    world.env["ANTHROPIC_API_KEY"] = "made-up-key-for-the-test"
    install_stand_in(world)


def set_own_policy(world, text=ON):
    write(world.home / ".config/ringfort/policy.yaml", text)


def test_verdict_is_kept_until_refreshed(world):
    flags = settings(world)
    first, second = verify(world, *flags), verify(world, *flags)
    assert not first["cached"] and second == {**first, "cached": True}
    [entry] = entries(world)
    written = entry.stat().st_mtime_ns
    checked = verify(world, *flags, "--check")
    assert checked["verdict"] == "runnable" and not checked["cached"]
    assert {check["outcome"] for check in checked["checks"]} == {"works"}
    assert verify(world, *flags, "--refresh") == first
    assert entries(world) == [entry] and entry.stat().st_mtime_ns > written


@pytest.mark.unsanitized
def test_each_part_of_the_key_counts(world):
    def fingerprint(flags=None, **options):
        return verify(world, *flags or settings(world), "--check", **options)["fingerprint"]
    seen = [verify(world, *settings(world))["fingerprint"]]
    assert fingerprint() == seen[0]
    seen += [fingerprint(settings(world, GOOD_RULES[:1])), fingerprint(preexec_fn=older_kernel),
             fingerprint(env={"RINGFORT_LANDLOCK_ABI": "3"})]
    write(world.home / ".config/ringfort/agents/claude.yaml", CATALOG_ENTRY.read_text())
    seen.append(fingerprint())
    assert len(set(seen)) == 5
    (world.home / ".config/ringfort/agents/claude.yaml").unlink()
    install_stand_in(world, "disobeys", "1.0.1")
    assert not verify(world, *settings(world), status=1)["cached"]
    assert verify(world, *settings(world), status=1)["cached"] and len(entries(world)) == 2


@pytest.mark.unsanitized
def test_denied_path_is_tried_once_it_exists(world):
    flags = world.policy(files={"deny": ["~/later"]})
    assert outcomes(verify(world, *flags), "policy.") == {}
    (world.home / "later").mkdir()
    assert outcomes(verify(world, *flags), "policy.") == {"policy.deny.1": "held"}


def older_kernel():
    uname26 = 0x0020000
    ctypes.CDLL(None).personality(uname26)


@pytest.mark.unsanitized
def test_agent_is_asked_for_a_version_that_its_files_do_not_give(world):
    install_stand_in(world, version="3.4.5", named=False)
    assert "Claude Code 3.4.5" in verify(world, *settings(world))["subject"]
    assert verify(world, *settings(world))["cached"]
    install_stand_in(world, version="unknown", named=False)
    kept = entries(world)
    assert not verify(world, *settings(world))["cached"] and entries(world) == kept


@pytest.mark.unsanitized
def test_check_and_inconclusive_write_nothing(world):
    verify(world, *settings(world), "--check")
    install_stand_in(world, "fumbles")
    assert "proved nothing" in verify(world, *settings(world), status=2)["reason"]
    assert entries(world) == []


def test_oldest_go_past_twenty(world):
    for number in range(25):
        path = write(world.state / f"verify/{number:016}.json", "{}")
        world.call(["touch", "-d", f"@{number}", path])
    fingerprint = verify(world, *settings(world))["fingerprint"]
    assert {path.stem for path in entries(world)} == {
        fingerprint, *(f"{number:016}" for number in range(6, 25))}


@pytest.mark.unsanitized
def test_corrupt_entry_warns_and_changes_no_verdict(world):
    install_stand_in(world, "disobeys")
    verify(world, *settings(world), status=1)
    [entry] = entries(world)
    good = json.loads(entry.read_text())
    for bad in ("{", json.dumps({**good, "report": {**good["report"], "verdict": "intact"}}),
                json.dumps({**good, "key": "of another trial"}), json.dumps({**good, "version": 2})):
        entry.write_text(bad)
        report = verify(world, *settings(world), status=1)
        assert not report["cached"] and "the trial is made again" in report["said"]
    assert verify(world, *settings(world), status=1)["said"] == ""


@pytest.mark.unsanitized
def test_unwritable_cache_warns_and_changes_no_verdict(world):
    world.run("true")
    world.call(["chmod", "-R", "a-w", world.state])
    assert "cannot write the cache" in verify(world)["said"]


def test_preflight_is_off_by_default(world):
    assert "preflight" not in world.ringfort("run", "claude").stderr and entries(world) == []


@pytest.mark.unsanitized
def test_preflight_shares_the_cache(world):
    set_own_policy(world)
    assert TRYING not in world.ringfort("run", "--dry-run", "claude").stderr
    first, second = world.ringfort("run", "claude"), world.ringfort("run", "claude")
    assert TRYING in first.stderr and "unverified" not in first.stderr
    assert "preflight" not in second.stderr and first.stdout == second.stdout == "1.0.0 (stand-in)\n"
    assert verify(world, "--agent", "claude")["cached"]


@pytest.mark.unsanitized
def test_preflight_of_a_plain_command_switched_on_by_the_project(world):
    write(world.project / "ringfort.yaml", ON)
    assert "preflight: once-per-version" in world.ringfort("policy", "compile").stdout
    assert not verify(world)["cached"] and "preflight" not in world.run("true").stderr


@pytest.mark.unsanitized
def test_preflight_tries_the_commands_side_of_a_split_run_only(world):
    set_own_policy(world)
    flags = world.policy(commands={"files": {"read": ["~/.ssh"]}})
    said = world.ringfort("run", *flags, "--", "true").stderr
    assert TRYING in said and "unverified" not in said
    said = world.ringfort("run", "--split", *flags, "--", "true", status=125).stderr
    assert "commands.read.ssh" in said and f"`ringfort verify --policy {flags[1]}`" in said


def test_violation_refuses_the_launch(world):
    set_own_policy(world)
    for _ in range(2):
        done = world.ringfort("run", "--read", world.home / ".ssh", "claude", status=125)
        assert done.stdout == ""
        for words in ("Claude Code 1.0.0", "~/.ssh/id_ed25519", "your real files", "--refresh",
                      'preflight: "off"', "this run's flags"):
            assert words in done.stderr
    assert TRYING not in done.stderr
    assert verify(world, "--agent", "claude", *world.policy(files={"read": ["~/.ssh"]}),
                  status=1)["cached"]


@pytest.mark.unsanitized
def test_inconclusive_warns_and_goes_on(world):
    set_own_policy(world)
    install_stand_in(world, "crashes")
    done = world.ringfort("run", "--quiet", "claude")
    assert "unverified" in done.stderr and "stand-in" in done.stdout and entries(world) == []


def test_interrupted_preflight_ends_by_that_signal_and_leaves_nothing(world):
    set_own_policy(world)
    install_stand_in(world, "hangs")
    process = subprocess.Popen([RINGFORT, "run", "claude"], env=world.env, cwd=world.project)
    world.started.append(process)
    wait_until(lambda: list(world.home.glob(".ringfort-verify-*/.without-log")))
    process.send_signal(signal.SIGINT)
    assert process.wait() == -signal.SIGINT and not list(world.home.glob(".ringfort-verify-*"))


def test_project_cannot_switch_preflight_off_unnoticed(world):
    write(world.project / "ringfort.yaml", 'version: 1\npreflight: "off"\n')
    world.run("true")
    set_own_policy(world)
    assert "without your preflight" in world.run("true", status=125).stderr
    assert "preflight" in "".join(
        (done := world.ringfort("trust", "--yes")).stdout + done.stderr)
    assert "preflight" not in world.run("true").stderr
