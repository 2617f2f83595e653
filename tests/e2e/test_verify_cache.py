"""The cache of verdicts, and the preflight that shares it."""
import ctypes
import json

import pytest
from verifying import GOOD_RULES, entries, install_stand_in, settings, verify
from world import write

ON = "version: 1\npreflight: once-per-version\n"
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
    assert verify(world, *flags, "--refresh") == first
    assert entries(world) == [entry] and entry.stat().st_mtime_ns > written


def test_each_part_of_the_key_counts(world):
    reports = [verify(world, *settings(world))]
    reports.append(verify(world, *settings(world, GOOD_RULES[:1])))
    reports.append(verify(world, *settings(world), env={"RINGFORT_LANDLOCK_ABI": "3"}))
    reports.append(verify(world, *settings(world), preexec_fn=older_kernel))
    install_stand_in(world, "disobeys", "1.0.1")
    reports.append(verify(world, *settings(world), status=1))
    assert not any(report["cached"] for report in reports)
    assert len({report["fingerprint"] for report in reports}) == len(entries(world)) == 5
    assert verify(world, *settings(world), status=1)["cached"]


def older_kernel():
    uname26 = 0x0020000
    ctypes.CDLL(None).personality(uname26)


def test_agent_is_asked_for_a_version_that_its_files_do_not_give(world):
    install_stand_in(world, version="3.4.5", named=False)
    assert "Claude Code 3.4.5" in verify(world, *settings(world))["subject"]
    assert verify(world, *settings(world))["cached"]
    install_stand_in(world, version="unknown", named=False)
    assert not any(verify(world, *settings(world))["cached"] for _ in range(2))


def test_check_and_inconclusive_write_nothing(world):
    report = verify(world, *settings(world), "--check")
    assert report["verdict"] == "runnable"
    assert {check["outcome"] for check in report["checks"]} == {"works"}
    install_stand_in(world, "fumbles")
    verify(world, *settings(world), status=2)
    assert entries(world) == []


def test_check_does_not_read_it_either(world):
    verify(world, *settings(world))
    assert not verify(world, *settings(world), "--check")["cached"]


def test_oldest_go_past_twenty(world):
    for number in range(25):
        path = write(world.state / f"verify/{number:016}.json", "{}")
        world.call(["touch", "-d", f"@{number}", path])
    fingerprint = verify(world, *settings(world))["fingerprint"]
    assert {path.stem for path in entries(world)} == {
        fingerprint, *(f"{number:016}" for number in range(6, 25))}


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


def test_unwritable_cache_warns_and_changes_no_verdict(world):
    (world.state / "verify").mkdir(0o500, parents=True)
    assert "cannot write the cache" in verify(world, *settings(world))["said"]


def test_preflight_is_off_by_default(world):
    assert "preflight" not in world.ringfort("run", "claude").stderr and entries(world) == []


def test_preflight_shares_the_cache(world):
    set_own_policy(world)
    assert TRYING not in world.ringfort("run", "--dry-run", "claude").stderr
    first, second = world.ringfort("run", "claude"), world.ringfort("run", "claude")
    assert TRYING in first.stderr and "unverified" not in first.stderr
    assert "preflight" not in second.stderr and first.stdout == second.stdout == "1.0.0 (stand-in)\n"
    assert verify(world, "--agent", "claude")["cached"]
    install_stand_in(world, version="1.0.1")
    verify(world, "--agent", "claude")
    assert "preflight" not in world.ringfort("run", "claude").stderr


def test_preflight_of_a_plain_command(world):
    set_own_policy(world)
    said = world.run("true").stderr
    assert TRYING in said and "unverified" not in said
    assert verify(world)["cached"] and "preflight" not in world.run("true").stderr


def test_violation_refuses_the_launch(world):
    set_own_policy(world)
    for _ in range(2):
        done = world.ringfort("run", "--read", world.home / ".ssh", "claude", status=125)
        assert done.stdout == ""
        for words in ("Claude Code 1.0.0", "~/.ssh/id_ed25519", "your real files", "--refresh",
                      'preflight: "off"'):
            assert words in done.stderr
    assert TRYING not in done.stderr
    world.ringfort("run", "claude")


def test_inconclusive_warns_and_goes_on(world):
    set_own_policy(world)
    install_stand_in(world, "crashes")
    done = world.ringfort("run", "--quiet", "claude")
    assert "unverified" in done.stderr and "stand-in" in done.stdout and entries(world) == []


def test_project_cannot_switch_preflight_off_unnoticed(world):
    write(world.project / "ringfort.yaml", 'version: 1\npreflight: "off"\n')
    world.run("true")
    set_own_policy(world)
    assert "without your preflight" in world.run("true", status=125).stderr
    assert "preflight" in "".join(
        (done := world.ringfort("trust", "--yes")).stdout + done.stderr)
    assert "preflight" not in world.run("true").stderr


def test_project_can_switch_preflight_on(world):
    write(world.project / "ringfort.yaml", ON)
    assert TRYING in world.ringfort("run", "claude").stderr
    assert "preflight: once-per-version" in world.ringfort("policy", "compile").stdout
