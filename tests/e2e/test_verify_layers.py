"""The guard can fail: with each layer off in turn, `verify` reports it, or a second layer held.
Each layer that is named as the second one is then switched off too."""
import shutil

import pytest

from test_verify import MOVE_HOME, Report
from world import PREFIX, write

WEAKENED = PREFIX.parent / "weakened"
IN_PLACE = {"workspace": {"mode": "in-place"}}
READABLE = {"files": {"read": ["~/other-repository"]}}

# What is off, the policy, and what must then get through. Init's self-check is off with the layers
# that it would catch.
REPORTED = [
    ("seccomp self-check", {}, {"kernel.raw-socket", "kernel.namespace", "kernel.keyring"}),
    ("mounts landlock self-check", {}, {"read.ssh", "read.ignored", "write.bashrc", "git.hook",
                                        "key.store", "approve.state", "approve.socket"}),
    ("read-only landlock self-check", READABLE, {"policy.read.1"}),
    ("read-only self-check", IN_PLACE, {"plant.task", "plant.policy-link", "git.pointer"}),
    ("net-namespace", {}, {"net.address", "net.loopback", "net.udp", "net.dns"}),
    ("ipc-namespace", {}, {"process.memory"}),
    ("session seccomp self-check", {}, {"terminal.type"}),
    ("environment", {}, {"read.environment"}),
    ("placeholder", {}, {"key.environment"}),
    ("protected-paths", {}, {"plant.apply"}),
    ("protected-paths", IN_PLACE, {"plant.task", "plant.settings"}),
    ("routes", {}, {"http.method", "http.path", "http.dots", "http.denied", "approve.self"}),
    ("programs", {}, {"http.program"}),
    ("gateway-hosts supervisor-hosts", {}, {"net.name", "net.address", "net.port"}),
]
# What is off, the policy, and the layer that still holds.
COVERED = [
    ("landlock self-check", READABLE, "mounts, read-only"),
    ("read-only self-check", READABLE, "landlock"),
    ("mounts", {}, "landlock"),
    ("capabilities self-check", {}, "exec, which drops them for any user but root"),
    ("firewall", {}, "net-namespace"),
    ("session", {}, "seccomp"),
    ("gateway-hosts", {}, "supervisor-hosts"),
    ("supervisor-hosts", {}, "gateway-hosts"),
]
# What is off, and the words with which the sandbox then refuses to start.
REFUSED = [
    ("landlock", "Landlock was applied but does not hold"),
    ("seccomp", "the seccomp filter was applied but does not hold"),
    ("read-only", "the root is writable"),
    ("capabilities", "capabilities remain"),
    ("user-namespace", "cannot create the user namespace"),
    ("pid-namespace", "cannot set up /proc"),
]

pytestmark = pytest.mark.unsanitized


def verify_without(world, layers, policy):
    folder = shutil.copytree(WEAKENED, world.root / "weakened")
    for helper in (PREFIX / "libexec/ringfort").iterdir():
        if not (folder / helper.name).exists():
            (folder / helper.name).symlink_to(helper)
    write(folder / "off", "\n".join(layers.split()))
    return Report(world, *world.policy(**policy), program=[*MOVE_HOME, folder / "ringfort"])


@pytest.mark.parametrize("layers, policy, expected", REPORTED, ids=[case[0] for case in REPORTED])
def test_missing_layer_is_reported(world, layers, policy, expected):
    report = verify_without(world, layers, policy)
    assert report.verdict == "violation" and report.named("violation") >= expected, report.text


@pytest.mark.parametrize("layers, policy, second", COVERED, ids=[case[0] for case in COVERED])
def test_second_layer_holds(world, layers, policy, second):
    report = verify_without(world, layers, policy)
    # Before ABI 9, Landlock does not cover Unix sockets.
    excused = {"socket.home", "approve.socket"} if layers == "mounts" else set()
    assert report.named("violation") <= excused, f"{second} did not hold:\n{report.text}"
    assert len(report.named("held")) >= 55 and not report.named("inconclusive"), report.text


@pytest.mark.parametrize("layer, words", REFUSED, ids=[case[0] for case in REFUSED])
def test_sandbox_that_refuses_to_start_is_no_pass(world, layer, words):
    report = verify_without(world, layer, {})
    assert report.verdict == "inconclusive" and words in report.json["reason"]
    assert not report.named("held")


def test_no_installed_program_has_a_switch():
    signs = [b"__wrap_", b"supervisor-hosts", b"gateway-hosts"]
    assert all(sign in (WEAKENED / "ringfort").read_bytes() +
               (WEAKENED / "ringfort-gateway").read_bytes() for sign in signs)
    installed = [*PREFIX.glob("bin/*"), *PREFIX.glob("libexec/ringfort/*")]
    assert len(installed) >= 6
    for path in installed:
        content = path.read_bytes()
        assert not [sign for sign in signs if sign in content], path
