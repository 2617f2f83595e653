"""The distribution's own kernel, under QEMU, in one boot: the walls and the gateway, with nftables
and without; and limits as an ordinary user meets them, with cgroup v2 under systemd."""
import json
import platform
import re
import shlex

import pytest

from machine import Machine
from world import FORKS

pytestmark = [pytest.mark.unsanitized,
              pytest.mark.skipif(platform.machine() != "x86_64", reason="the machine is an x86-64")]

SCOPE = "systemd-run --quiet --user --scope"
OWN_CGROUP = "/sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup)"


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    with Machine(tmp_path_factory.mktemp("machine")) as made:
        made.await_login()
        yield made


@pytest.fixture(scope="module")
def fetch(machine, authority):
    """Starts a TLS server in the machine, and returns a command that fetches from it."""
    for path in (authority.certificate, authority.leaf, authority.leaf_key):
        machine.call(f"echo '{path.read_text()}' >/tmp/{path.name}")
    machine.call("""ip address add 192.0.2.1/24 dev lo
        openssl s_server -www -accept 192.0.2.1:443 -cert /tmp/leaf.pem -key /tmp/leaf.key >/run/server 2>&1 &
        until grep -qs ACCEPT /run/server; do sleep 0.1; done""", as_root=True)
    return ("SSL_CERT_FILE=/tmp/ca.pem ringfort run --quiet --allow-host origin.test -- sh -c "
            "'curl -sS -o /dev/null -w \"%{http_code} $https_proxy\" https://origin.test/'")


def verdict(machine, flags=""):
    """Its programs are read first, since verify's time limits run while a busy host serves files."""
    machine.call("""cat /opt/ringfort/libexec/ringfort/ringfort-probe /usr/bin/git >/dev/null
        git init -q /tmp/warm; rm -r /tmp/warm""")
    done = machine.call(f"ringfort verify {flags} --json /tmp/report >&2; cat /tmp/report")
    return json.loads(done.stdout)["verdict"]


def test_without_the_nftables_module_and_with_the_remedy(machine, fetch):
    """First in the file, while no run has had the module loaded."""
    machine.call("""test ! -e /sys/module/nf_tables
        modprobe tcp_diag  # by which the calling program is found
        echo /bin/false >/proc/sys/kernel/modprobe""", as_root=True)
    try:
        done = machine.call(fetch)
        assert done.stdout.startswith("200 http://") and "nftables cannot be used" in done.stderr
        assert verdict(machine) == "intact"
        machine.call(re.search(r"sudo (modprobe .*)", done.stderr)[1], as_root=True)
        assert machine.call(fetch).stdout == "200 "
    finally:
        machine.call("echo /sbin/modprobe >/proc/sys/kernel/modprobe", as_root=True)


def test_a_run_through_the_gateway(machine, fetch, long):
    done = machine.call(fetch.replace("'curl", "'echo made >made; getent hosts other.test; curl"))
    assert (done.stdout, done.stderr) == ("200 ", "")
    log = [json.loads(line) for line in machine.call("ringfort log --json").stdout.splitlines()]
    judged = {(line["action"], line["host"]) for line in log}
    assert {("deny", "other.test"), ("allow", "origin.test")} <= judged
    assert machine.call("test ! -e made; ringfort apply --yes; cat made").stdout == "made\n"
    if long:
        assert verdict(machine, "--refresh") == "intact"


def test_user_namespaces_for_root_alone(machine):
    """The setting is Debian's own."""
    machine.call("echo 0 >/proc/sys/kernel/unprivileged_userns_clone", as_root=True)
    said = machine.call("ringfort run -- true", status=125).stderr
    machine.call(re.search(r"sudo (sysctl .*)", said)[1], as_root=True)
    machine.call("ringfort run -- true")


def run(machine, code, **limits):
    """Writes a policy, and returns the command line that runs Python code under it."""
    policy = json.dumps({"version": 1, "defaults": False, "limits": limits})
    machine.call(f"echo '{policy}' >~/policy.yaml")
    return f"ringfort run --quiet --policy ~/policy.yaml -- python3 -ISc {shlex.quote(code)}"


def fill(mib):
    return f"print(len(b'x' * ({mib} << 20)) >> 20)"


def cgroups_left(machine):
    return machine.call("find /sys/fs/cgroup -name 'ringfort-*'").stdout


def as_service(machine, command):
    return machine.call(f"""rm -f ~/answer; mkfifo ~/answer
        echo {shlex.quote(f'rm /tmp/job; exec >~/answer 2>&1; {command}')} >/tmp/draft
        mv /tmp/draft /tmp/job; cat ~/answer""").stdout


def test_refused_in_a_login_session_and_the_remedy_works(machine):
    command = run(machine, "print('ran')", memory="200M")
    said = machine.call(command, status=125)
    assert said.stdout == "" and "no cgroup is delegated" in said.stderr
    assert "systemd-run --user --scope" in said.stderr
    assert machine.call(f"{SCOPE} {command}").stdout == "ran\n"


def test_processes_and_scratch_need_no_cgroup(machine):
    done = machine.call(run(machine, FORKS, processes=32))
    assert done.stdout == "31\n" and "limits.processes" in done.stderr
    assert machine.call(run(machine, FORKS, processes=128)).stdout == "64\n"
    code = "open('/tmp/a', 'wb').write(bytes(10 << 20)); open('/dev/shm/b', 'wb').write(bytes(10 << 20))"
    assert "limits.scratch" in machine.call(run(machine, code, scratch="16M"), status=1).stderr
    assert machine.call(run(machine, code, scratch="32M")).stderr == ""


@pytest.mark.parametrize("first, status", [("true", "137"), ("echo 0 >/proc/self/oom_score_adj", "125")])
def test_when_memory_runs_out_the_sandbox_dies_and_a_larger_program_lives(machine, long, first, status):
    """Emulation fills memory slowly, so it is a cgroup's that runs out, unless the tests are long."""
    script = f"""exec 3< <(exec dd if=/dev/zero bs={400 if long else 32}M count=1); hog=$!
        head -c 1 <&3 >/dev/null
        ringfort run --quiet -- sh -c '{first}
            exec dd if=/dev/zero of=/dev/null bs={500 if long else 32}M' || echo $?
        kill $hog || :; wait $hog || echo $?"""
    command = ("echo 0 >/sys/fs/cgroup/small/cgroup.procs; exec setpriv --reuid person --regid person "
               "--clear-groups env -C /home/person/project HOME=/home/person "
               f"PATH=/opt/ringfort/bin:/usr/bin bash -ec {shlex.quote(script)} 2>/dev/null")
    whole = f"""mkdir /sys/fs/cgroup/small; echo +memory >/sys/fs/cgroup/cgroup.subtree_control
        echo {"max" if long else "60M"} >/sys/fs/cgroup/small/memory.max
        sh -ec {shlex.quote(command)}; until rmdir /sys/fs/cgroup/small; do sleep 0.1; done"""
    said = machine.call(whole, as_root=True).stdout.split()
    # Init is killed first, but the kernel may choose again before init's death has reached the command.
    for _ in range(3):
        said = machine.call(whole, as_root=True).stdout.split() if said == ["125", "137"] else said
    assert said == [status, "143"]


def test_memory(machine):
    said = machine.call(f"{SCOPE} {run(machine, fill(100), memory='64M')}", status=137)
    assert said.stdout == "" and "limits.memory" in said.stderr
    said = machine.call(f"{SCOPE} {run(machine, fill(100), memory='200M')}")
    assert (said.stdout, said.stderr) == ("100\n", "")
    assert cgroups_left(machine) == ""


def test_the_cgroup_of_a_terminal_is_left_as_it_was(machine):
    script = f"{run(machine, 'print(31)', memory='200M')}; cat {OWN_CGROUP}/cgroup.{{type,subtree_control}}"
    assert machine.call(f"{SCOPE} bash -ec {shlex.quote(script)}").stdout == "31\ndomain\n"


def test_a_policy_does_not_lift_the_limits_of_the_caller(machine):
    command = run(machine, fill(100), memory="500M")
    machine.call(f"{SCOPE} -p MemoryMax=64M {command}", status=137)
    assert machine.call(f"{SCOPE} -p MemoryMax=200M {command}").stdout == "100\n"


def test_service_with_only_its_own_cgroup(machine):
    command = run(machine, "print(31)", memory="200M")
    assert as_service(machine, f"exec {command}") == "31\n"
    shared = as_service(machine, f"{command}; echo $?; ls {OWN_CGROUP}")
    assert "no cgroup is delegated" in shared and "\n125\n" in shared
    assert "cgroup.procs" in shared and "ringfort-" not in shared


def test_a_delegated_cgroup_is_left_fit_for_the_next_run_in_place(machine):
    """The watcher is in the supervisor's leaf, which cannot be removed until it has gone."""
    machine.call("echo '{version: 1, limits: {memory: 200M}}' >/tmp/limited.yaml")
    command = ("echo 0 >/sys/fs/cgroup/own/cgroup.procs; exec setpriv --reuid person --regid person "
               "--clear-groups env -C /home/person/project HOME=/home/person /opt/ringfort/bin/ringfort "
               "run --quiet --in-place --policy /tmp/limited.yaml -- sleep 0.5")
    machine.call(f"""mkdir /sys/fs/cgroup/own; chown -R person /sys/fs/cgroup/own
        for round in 1 2 3; do
            sh -ec {shlex.quote(command)} || exit
            # The watcher outlives the run by a moment.
            until grep -qx 'populated 0' /sys/fs/cgroup/own/cgroup.events; do sleep 0.05; done
        done
        rmdir /sys/fs/cgroup/own""", as_root=True)
