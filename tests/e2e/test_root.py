"""A sandbox that root starts, and what only root can look at."""
import contextlib
import json
import os
import re
import stat
import subprocess
from pathlib import Path

import pytest
from test_mcp_stdio import Client, connect, entry
from world import DECOY, FORKS, RINGFORT, helpers_of, write

pytestmark = pytest.mark.root
OTHER_USER = 54322


def test_root_only_files_stay_unreadable(world):
    data = write(world.root / "data/open", "open").parent
    write(data / "closed", DECOY, 0o600)
    write(data / "group", DECOY, 0o640)
    assert world.inside(f"""id -u; cat {data}/open
        for file in {data}/closed {data}/group /etc/shadow; do refused 'Permission denied' cat $file; done
    """, "--read", data) == "1000\nopen"


@pytest.mark.parametrize("owner", [0, OTHER_USER])
@pytest.mark.parametrize("in_place", [False, True])
def test_project_stays_writable_and_keeps_its_owner(world, owner, in_place):
    (world.project / "a.txt").chmod(0o600)
    world.host(f"chown -R {owner}:{owner} .")
    world.run("cat a.txt > new; echo b >> a.txt; git status --short > /dev/stderr",
              *(["--in-place"] if in_place else []))
    world.ringfort("apply", "--yes")
    assert world.read("a.txt") + world.read("new") == "a\nb\na\n"
    assert (world.project / "new").stat().st_uid == owner


def test_setuid_bit_never_reaches_the_host(world):
    world.run(f"""cp /bin/true x; refused 'not permitted' chmod u+s x; refused 'not permitted' chmod g+s x
        refused 'not permitted' python3 -c '__import__("os").open("y", {os.O_CREAT}, 0o4755)'
        chmod 700 x""", "--in-place")
    assert stat.S_IMODE((world.project / "x").stat().st_mode) == 0o700
    assert not (world.project / "y").exists()


def test_root_with_no_other_ids_is_refused(world):
    said = world.call(["unshare", "--map-root-user", RINGFORT, "run", "--", "true"],
                      status=125).stderr
    assert "cannot leave root" in said


def test_root_under_another_id_is_refused(world):
    said = world.call(["unshare", "--map-user=5", "--map-group=5", RINGFORT, "run", "--", "true"],
                      status=125).stderr
    assert "cannot leave root" in said


@pytest.mark.parametrize("flags", [[], ["--in-place"]])
def test_grant_may_hold_a_home_that_only_root_can_enter(world, flags):
    write(world.root / "open", "open\n")
    world.root.chmod(0o755)
    world.home.chmod(0o700)
    assert world.inside(f"cat {world.root}/open a.txt; refused 'No such file' cat {world.home}/.npmrc",
                        "--read", world.root, *flags) == "open\na\n"


def memory_of(pid):
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            start, end = (int(edge, 16) for edge in line.split()[0].split("-"))
            if line.split()[1].startswith("rw") and end - start < 1 << 26:
                with contextlib.suppress(OSError):
                    yield os.pread(memory.fileno(), end - start, start)


@pytest.mark.unsanitized
def test_init_has_no_key_in_its_memory(world):
    world.env["ANTHROPIC_API_KEY"] = key = "sk-ant-made-up-key-in-memory"
    folder = write(world.root / "tools/claude", "#!/bin/sh\necho up; read x\n", 0o755).parent
    world.env["PATH"] += f":{folder}"
    process = world.start(None, "claude")
    [init] = helpers_of(process, "init")
    assert any(key.encode() in part for part in memory_of(*helpers_of(process, "supervisor")))
    assert not any(key.encode() in part for part in memory_of(init))
    assert not re.search(r"^Uid:\s+0\s", Path(f"/proc/{init}/status").read_text(), re.MULTILINE)


@pytest.mark.unsanitized
@pytest.mark.parametrize("padding", [0, 40000], ids=["plan in a message", "plan in a file"])
def test_init_has_none_of_the_hosts_variables_in_its_memory(world, padding):
    """Root's init is a copy of the spawner, made when that has the plan."""
    world.env |= {"https_proxy": "http://me:made-up-password@proxy.test:1", "PADDING": "x" * padding}
    key = {"env": "TOKEN", "hosts": ["origin.test"], "command": ["echo", "value"], "lifetime": "1h"}
    policy = {"version": 1, "hosts": [{"host": "origin.test"}], "keys": [key]}
    write(world.home / ".config/ringfort/policy.yaml", json.dumps(policy))
    process = world.start("echo up; read")
    spawner, init = (b"".join(memory_of(*helpers_of(process, name))) for name in ("spawn", "init"))
    for secret in (DECOY.encode(), b"made-up-password"):
        assert secret in spawner and secret not in init, secret


@pytest.mark.unsanitized
def test_watcher_of_srt_has_no_key_in_its_memory(world):
    world.env["TOKEN"] = key = "made-up-token-in-memory"
    write(world.home / ".srt-settings.json", json.dumps({
        "network": {"allowedDomains": ["origin.test"], "deniedDomains": [], "tlsTerminate": {}},
        "filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": []},
        "credentials": {"envVars": [{"name": "TOKEN", "mode": "mask", "injectHosts": ["origin.test"]}]}}))
    with subprocess.Popen([RINGFORT, "srt", "-c", "echo up; read x"], cwd=world.project, env=world.env,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"up\n"
        assert any(key.encode() in part for part in memory_of(*helpers_of(process, "supervisor")))
        assert not any(key.encode() in part for part in memory_of(*helpers_of(process, "watch")))


def test_names_resolve_after_the_host_replaces_resolv_conf(world):
    script = f"""
        mount -t tmpfs none /mnt; cp -a /etc /mnt/etc; mount --bind /mnt/etc /etc
        rm /etc/resolv.conf; ln -s /run/nowhere /etc/resolv.conf
        {RINGFORT} run --quiet -- sh -c 'echo up; sleep 1; getent hosts pypi.org' |
            {{ read; echo 'nameserver 192.0.2.9' > /etc/new; mv /etc/new /etc/resolv.conf; cat; }}
    """
    assert "29.18." in world.call(["unshare", "--mount", "bash", "-ec", script]).stdout


def test_project_and_home_under_opt_are_not_in_sight(world):
    script = f"""
        mount -t tmpfs none /opt; mkdir /opt/app /opt/tool; touch /opt/tool/file
        mount --bind {world.project} /opt/app; cd /opt/app
        {RINGFORT} run --quiet -- sh -c 'ls /opt/tool; [ ! -e /opt/app/.env ] && cat /opt/app/a.txt'
    """
    assert world.call(["unshare", "--mount", "bash", "-ec", script]).stdout == "file\na\n"


def test_process_limit(world):
    assert world.python(FORKS, *world.policy(limits={"processes": 32})) == "31\n"
    assert world.python(FORKS, *world.policy(limits={"processes": 4194304})) == "64\n"
    assert world.python(FORKS) == "64\n"
    assert not list(Path("/sys/fs/cgroup").glob("**/ringfort-*"))


def test_memory_limit(world):
    policy = world.policy(limits={"memory": "128M"})
    script = "python3 -c 'data = b\"x\" * ({} << 20)'"
    assert "limits.memory" in world.run(script.format(300), *policy, status=137).stderr
    world.run(script.format(30), *policy)
    server = Client(world, "run", *world.policy(limits={"memory": "128M"}, mcp={"tickets": entry(world)}))
    assert [server.shell(script.format(size) + "; echo $?").split()[-1] for size in (30, 300)] == ["0", "137"]
    server.finish()


def test_only_the_runs_owner_can_attach(world):
    """Whoever gets past the folder's permissions is still refused."""
    world.ringfort("run", "--detach", "--", "sleep", "600")
    path = os.open(world.sandbox() / "holder.socket", os.O_PATH)
    (world.sandbox() / "holder.socket").chmod(0o777)
    ask = ("import socket; s = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET); "
           f"s.connect('/proc/self/fd/{path}'); %s; print(s.recv(4096))")
    try:
        other = world.call(["/usr/bin/python3", "-Ic", ask % "pass"], cwd="/", pass_fds=[path],
                           user=OTHER_USER)
        owner = world.call(["/usr/bin/python3", "-Ic", ask % "s.send(b'?')"], pass_fds=[path])
    finally:
        os.close(path)
        world.ringfort("stop")
    assert "only the user who started" in other.stdout and "no such request" in owner.stdout


def test_an_mcp_server_has_a_sandbox_of_its_own(world):
    server = connect(world, project="read")
    assert server.shell(f"id -un; cat {world.project}/a.txt; echo > ~/mine") == "sandbox\na"
    server.finish()
