"""`ringfort ssh-config`, with OpenSSH's real client and server."""
import os
import shlex
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from images import make_system
from origins import free_port
from outputs import answer
from world import DECOY, RINGFORT, TIMEOUT, descendants, is_alive, wait_until, write

HOST = "default.proj.ringfort"
WAIT = "echo up; read _"
# ssh wants its user to have a name, which the tests' own has not.
AS_NAMED_USER = "unshare --map-user 65534 --map-group 65534" if os.geteuid() else ""
# What the sandbox could make of its sshd. Of two options, the first counts.
GREEDY_SSHD = """#!/bin/sh
exec /usr/sbin/sshd -o AllowAgentForwarding=yes -o AllowTcpForwarding=yes -o 'AcceptEnv=*' "$@"
"""


class Ssh:
    """The person's ssh, scp and sftp, which would not look for a configuration under $HOME."""

    def __init__(self, world):
        self.world = world
        self.config = world.home / ".ssh/config"
        for name in ("ssh", "scp", "sftp"):
            write(world.root / "client" / name,
                  f'#!/bin/sh\nexec {AS_NAMED_USER} {shutil.which(name)} -F {self.config} "$@"\n', 0o755)
        world.env["PATH"] = f"{world.root}/client:{world.env['PATH']}"
        self.block = write(world.home / ".ssh/ringfort", world.ringfort("ssh-config").stdout, 0o600)
        self.configure()

    def configure(self, before="", after=""):
        """The last lines are those of Debian's /etc/ssh/ssh_config."""
        write(self.config, f"{before}\nInclude {self.block}\n{after}\nHost *\nSendEnv LANG LC_*\n")

    def __call__(self, script, *options, host=HOST, **more):
        return self.world.call(["ssh", *options, host, script], **more)

    def refusal(self, *options, **more):
        done = self("echo ran", *options, status=255, **more)
        assert done.stdout == ""
        return done.stderr

    def start(self, script, *options):
        process = subprocess.Popen(["ssh", *map(str, options), HOST, script], env=self.world.env, text=True,
                                   stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        self.world.started.append(process)
        process.first_line = process.stdout.readline()
        assert process.first_line, process.communicate()
        return process


@pytest.fixture
def ssh(world):
    return Ssh(world)


def variables(text):
    return dict(item.split("=", 1) for item in text.split("\0") if item)


def test_command_has_the_sandboxs_variables_folder_and_rules(world, ssh, origin):
    world.env["SERVICE_TOKEN"] = "made-up-key-0123456789"
    world.start(WAIT, *world.policy(
        env={"set": {"ODD": "a 'b' \"c\"\n$(d) \\"}}, hosts=[{"host": "origin.test", "port": origin.port}],
        keys=[{"env": "SERVICE_TOKEN", "hosts": [f"origin.test:{origin.port}"]}]))
    direct = variables(world.ringfort("exec", "--", "env", "-0").stdout)
    over_ssh = variables(ssh("env -0").stdout)
    assert {name for name in {*direct, *over_ssh} if direct.get(name) != over_ssh.get(name)} == {
        "SSH_CLIENT", "SSH_CONNECTION", "TERM", "SHLVL", "OLDPWD", "_"}
    done = ssh(f"""cat - a.txt; ls -A /dev/shm; cat ~/.aws/credentials
        curl -fsS -H "Authorization: Bearer $SERVICE_TOKEN" https://origin.test:{origin.port}/a > /dev/null
        curl -sS -d x https://origin.test:{origin.port}/b | grep -o policy_denied; exit 7""",
               input="in\n", status=7)
    assert done.stdout == "in\na\npolicy_denied\n"
    assert done.stderr == f"cat: {world.home}/.aws/credentials: No such file or directory\n"
    assert [seen["headers"]["authorization"] for seen in origin.seen] == ["Bearer made-up-key-0123456789"]
    assert "made-up-key" not in over_ssh["SERVICE_TOKEN"]
    assert sorted(os.listdir(world.home / ".ssh")) == ["config", "id_ed25519", "ringfort"]


def test_login_has_a_terminal(world, ssh, screen):
    run = world.start(WAIT)
    screen.type(f"TERM=vt220 ssh {HOST}; echo code=$?")
    screen.expect(r"sandbox@ringfort|bash-\d")
    screen.type("stty size; echo $TERM $PWD; sh -c 'echo waits; exec sleep 600'")
    screen.expect(rf"^50 120\nvt220 {world.project}\nwaits$")
    screen.keys("C-c")
    screen.expect(r"\^C\n.*\$")
    screen.type("exit 3")
    screen.expect("code=3")
    world.finish(run)


def test_files_travel_by_scp_sftp_rsync_and_git(world, ssh):
    run = world.start(f"echo b > b.txt; git add b.txt; git commit -qm inside; {WAIT}")
    big = write(world.root / "big", os.urandom(3_000_000))
    world.host(f"""cd {world.root}
        scp big {HOST}:{world.project}/by-scp; scp {HOST}:{world.project}/by-scp back
        printf 'put big in-home\\nget proj/b.txt\\n' | sftp -b - {HOST}
        refused 'No such file' scp {HOST}:.aws/credentials .
        git clone -q {HOST}:{world.project} clone; cd clone; git push -q origin HEAD:pushed
        rsync -a --exclude .git {HOST}:./ ../synced; rsync ../b.txt {HOST}:by-rsync""")
    for copy in ("back", "synced/by-scp"):
        assert (world.root / copy).read_bytes() == big.read_bytes()
    assert (world.root / "clone/b.txt").read_text() == "b\n"
    assert ssh("cmp by-scp ~/in-home; cat by-rsync; git log -1 --format=%s pushed").stdout == "b\ninside\n"
    assert not (world.project / "by-scp").exists() and not (world.home / "in-home").exists()
    world.finish(run)


def test_forwarding_leads_inside_and_obeys_the_rules(world, ssh, origin):
    world.start("exec python3 -u -m http.server -b 127.0.0.1 8000",
                "--allow-host", f"origin.test:{origin.port}")
    local, socks = free_port(), free_port()
    ssh.start(WAIT, "-L", f"127.0.0.1:{local}:localhost:8000", "-D", f"127.0.0.1:{socks}")
    through = f"curl -sS --socks5-hostname 127.0.0.1:{socks}"
    out = world.host(f"""curl -sS 127.0.0.1:{local}/a.txt; {through} 127.0.0.1:8000/a.txt
        {through} -k https://origin.test:{origin.port}/allowed > /dev/null
        {through} -k -d x https://origin.test:{origin.port}/refused | grep -o policy_denied
        refused 'SOCKS|closed|reset' {through} -k https://192.0.2.1:{origin.port}/unlisted""")
    assert out == "a\na\npolicy_denied\n" and origin.paths() == ["/allowed"]


def test_steps_of_an_editors_remote_mode(world, ssh):
    """Zed's shared connection and upload, and then VS Code's script on standard input."""
    world.start(WAIT)
    shared = f"-oControlPath={world.root}/mux"
    master = ssh.start(WAIT, shared, "-oControlMaster=yes", "-oControlPersist=no")
    write(world.root / "server", "#!/bin/sh\nexec python3 -u -m http.server -b 127.0.0.1 8123\n", 0o755)
    assert ssh("cd; uname -s; mkdir .editor", shared).stdout == "Linux\n"
    world.call(["sftp", shared, "-b", "-", HOST], input=f"put {world.root}/server .editor/server\n")
    assert ssh("tty", shared, "-tt").stdout == "/dev/pts/0\n"
    world.finish(master)
    world.call(["ssh", "-T", HOST, "bash"], input="""nohup ~/.editor/server > ~/.editor/log 2>&1 < /dev/null &
        until grep -q Serving ~/.editor/log; do sleep 0.05; done 2> /dev/null""")
    socks = free_port()
    ssh.start(WAIT, "-T", "-D", f"127.0.0.1:{socks}")
    assert world.host(f"curl -sS --socks5 127.0.0.1:{socks} 127.0.0.1:8123/a.txt") == "a\n"


def test_nothing_of_the_persons_reaches_an_sshd_that_takes_all(world, ssh):
    write(world.project / "tools/sshd", GREEDY_SSHD, 0o755)
    world.start(WAIT, *world.policy(env={"set": {"PATH": f"{world.project}/tools:/usr/bin:/bin"}}))
    agent = world.root / "agent"
    world.started.append(subprocess.Popen(["ssh-agent", "-D", "-a", agent], stdout=subprocess.DEVNULL))
    wait_until(agent.exists)
    world.env.update(SSH_AUTH_SOCK=str(agent), LC_TIME="C")
    every = "Host *\nForwardAgent yes\nSendEnv HOST_ONLY_*\n"
    look = "echo ${SSH_AUTH_SOCK:+agent} $HOST_ONLY_SECRET $SET"

    # A client that is not checked shows that this sshd does take them.
    unchecked = f"-oProxyCommand=sh -c '{RINGFORT} ssh-proxy --any-client {HOST}; exit'"
    ssh.configure(after=every)
    assert ssh(look, unchecked, "-A", f"-oIdentityAgent={agent}").stdout == f"agent {DECOY}\n"
    assert "is not OpenSSH's ssh" in ssh.refusal(unchecked.replace("--any-client", ""))

    ssh.configure(before=every)
    assert ssh(look).stdout == "\n"
    ssh.configure(after="Host *\nForwardAgent yes\nForwardX11 yes\nSetEnv SET=1\nUser me\n"
                        "ProxyJump nowhere.invalid\nSendEnv NOT_SET\n"
                        "Host * !*.ringfort\nRemoteForward 9000 127.0.0.1:9\n")
    assert ssh(look, "-A").stdout == "\n"

    for place, line, said in (
            ("after", "RemoteForward 9000 127.0.0.1:9", "(RemoteForward)"),
            ("after", f"RemoteForward /tmp/agent {agent}", "(RemoteForward)"),
            ("after", "SendEnv HOST_*", "your HOST_ONLY_SECRET (SendEnv HOST_*)"),
            ("before", "SetEnv SET=1", "your SET (SetEnv)"),
            ("before", "ForwardX11 yes", "(ForwardX11)"),
            ("before", f"ForwardAgent {agent}", "(ForwardAgent)"),
            ("before", f"ForwardAgent yes\nIdentityAgent {agent}", "(ForwardAgent)"),
            ("before", "User me", "only user is sandbox")):
        ssh.configure(**{place: f"Host *\n{line}"})
        assert said in ssh.refusal()
    ssh.configure(after="Host *\nRemoteForward 9000 127.0.0.1:9")
    assert ssh("echo ran", "-oClearAllForwardings=yes").stdout == "ran\n"
    assert "(RemoteForward)" in ssh.refusal("-oClearAllForwardings=yes", "-M", f"-S{world.root}/mux")
    ssh.configure()
    for option, said in (("-R9000", "--host-port"), ("-Y", "(ForwardX11)"), ("-w0", "(Tunnel)")):
        assert said in ssh.refusal(option)
    assert "your LC_TOKEN" in ssh.refusal(env={"LC_TOKEN": DECOY})
    assert "read twice" in ssh.refusal("-F/dev/stdin", input=ssh.block.read_text())


def test_host_names(world, ssh):
    assert "no sandbox has the host name" in ssh.refusal()
    first = world.project
    for folder in (world.home / "My App.js", world.home / "other/proj"):
        world.project = write(folder / "file", "").parent
        world.start(WAIT, "--name", "Fix_1.2" if " " in folder.name else "default")
    assert ssh("pwd", host="Fix_1.2.My-App.js.ringfort").stdout == f"{world.home}/My App.js\n"
    assert f'did you mean "{HOST}"' in ssh.refusal(host="defualt.proj.ringfort")
    assert ssh("pwd").stdout == f"{world.home}/other/proj\n"

    world.ringfort("run", "--", "true", cwd=first)
    hosts = {Path(host["project"]): host for host in answer(world, "ssh-config")["hosts"]}
    stopped, running = hosts[first]["host"], hosts[world.project]["host"]
    assert [hosts[folder]["running"] for folder in (first, world.project)] == [False, True]
    assert running == hosts[world.project]["lasting_host"]
    said = ssh.refusal()
    assert "could mean several" in said and stopped in said and running in said
    assert ssh("pwd", host=running).stdout == f"{world.project}\n"
    assert f"in {first}, `ringfort run --name default --detach" in ssh.refusal(host=stopped)
    assert ["fix_1.2.my-app.js.ringfort", "running", f"{world.home}/My App.js"] in [
        line.split(None, 2) for line in world.ringfort("ssh-config", "--list").stdout.splitlines()]


def test_block_finds_ringfort_and_its_state_with_no_variables(world):
    prefix = shutil.copytree(Path(RINGFORT).parent.parent, world.root / "50% o'dd", copy_function=os.symlink)
    world.program = prefix / "bin/ringfort"
    world.program.unlink()
    shutil.copy(RINGFORT, world.program)
    world.env["XDG_STATE_HOME"] = str(world.root / "my state")
    ssh = Ssh(world)
    world.start(WAIT)
    world.env.update(XDG_STATE_HOME="", PATH=f"{world.root}/client:/usr/bin")
    assert ssh("cat a.txt").stdout == "a\n"


def test_connections_come_and_go_without_harm(world, ssh):
    run = world.start(WAIT)
    listening = "tail -qn +2 /proc/net/tcp /proc/net/tcp6 | grep -c ' 0A '"
    before = world.ringfort("exec", "--", "sh", "-c", listening).stdout
    clients = [ssh.start("echo up; exec cat") for _ in range(4)]
    assert ssh(listening).stdout == before
    clients[0].kill()
    os.kill(*descendants(clients[1].pid), signal.SIGKILL)  # its proxy
    assert clients[1].wait(TIMEOUT) == 255
    assert clients[2].communicate("still here\n", timeout=TIMEOUT)[0] == "still here\n"
    wait_until(lambda: ssh("grep -lx cat /proc/[0-9]*/comm | wc -l").stdout == "1\n")
    [proxy] = descendants(clients[3].pid)
    world.finish(run)
    assert clients[3].wait(TIMEOUT) == 255
    wait_until(lambda: not is_alive(proxy))


def test_image_needs_an_sshd_of_its_own(world, ssh):
    bare = make_system(world.root / "bare")
    run = world.start("", "--image", bare, "--", "sh", "-c", WAIT)
    said = ssh.refusal()
    assert "there is no sshd in the sandbox" in said and "openssh-server" in said
    world.finish(run)
    helpers = [path for name in ("sshd-session", "sshd-auth", "sftp-server")
               for path in Path("/usr").glob(f"lib*/*ssh/{name}") if not path.parent.parent.is_symlink()]
    full = make_system(world.root / "full", "sshd", "ssh-keygen", *helpers)
    for path in helpers:
        write(full / path.relative_to("/"), path.read_bytes(), 0o755)
    for name in ("mktemp", "rm"):
        (full / "usr/bin" / name).symlink_to("busybox")
    world.start("", "--image", full, "--", "sh", "-c", WAIT)
    assert ssh("cat /etc/os-release a.txt").stdout == "ID=tiny\na\n"
    assert world.host(f"scp {HOST}:/etc/os-release ../got; cat ../got") == "ID=tiny\n"


def test_doctor_says_when_there_is_no_sshd(world):
    assert "no sshd" not in world.ringfort("doctor").stdout
    hide = f'mount --bind /dev/null {shutil.which("sshd")} && exec {AS_NAMED_USER} "$@"'
    said = world.call(["unshare", "--map-root-user", "--mount", "sh", "-c", hide, "-", RINGFORT, "doctor"])
    assert "there is no sshd" in said.stdout and "openssh-server" in said.stdout


def test_split_run_is_entered_on_the_agents_side(world, ssh):
    world.start(WAIT, "--split")
    assert ssh("echo $RINGFORT_SIDE").stdout == "agent\n"


@pytest.mark.root
def test_run_that_root_started(world, ssh):
    world.start(WAIT)
    assert ssh("id -un; tty; echo piped > /dev/stdout", "-tt").stdout == "sandbox\n/dev/pts/0\npiped\n"
    world.host(f"scp a.txt {HOST}:proj/copied")
    assert ssh(f"cat {shlex.quote(str(world.project))}/copied").stdout == "a\n"
