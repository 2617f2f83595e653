"""A whole machine under QEMU, for what needs a kernel of its own: this system's kernel package,
cgroup v2 alone, systemd, and an ordinary user who has logged in. It has no network device, and of
the host it sees /usr and the installation under test, read-only."""
import base64
import re
import select
import shutil
import subprocess
from pathlib import Path

from world import PREFIX, write

ANSWER_SECONDS = 600

INIT = """#!/busybox sh
set -e
for module in /modules/*; do /busybox insmod $module; done
/busybox mount -t tmpfs -o mode=755 root /new
/busybox cp -a /tree/. /new
cd /new
/busybox mkdir -p usr opt/ringfort proc sys dev run tmp var/lib var/log home/person
/busybox chmod 1777 tmp
/busybox chown 1000:1000 home/person
for name in bin sbin lib lib64; do /busybox ln -s usr/$name $name; done
/busybox ln -s ../run var/run
for place in usr opt/ringfort; do
    /busybox mount -t 9p -o ro,trans=virtio,cache=loose,msize=512000 ${place##*/} $place
done
export SYSTEMD_UNIT_PATH=/etc/systemd/system SYSTEMD_GENERATOR_PATH=/none
exec /busybox switch_root /new /usr/lib/systemd/systemd --unit=login.service
"""

# Each request and each answer is a line of base64 words on the second serial port. A request
# that starts with "!" is for root, who listens on a FIFO.
SHELL = """#!/bin/bash
stty raw -echo
mkdir project && cd project && echo ready
while read -r script; do
    if [[ $script == !* ]]; then
        echo "${script#!}" >/run/root/ask; cat /run/root/answer; continue
    fi
    bash -ec "$(base64 -d <<<"$script")" </dev/null >/tmp/out 2>/tmp/err
    echo "$?,$(base64 -w0 /tmp/out),$(base64 -w0 /tmp/err)"
done
"""

ROOT_SHELL = """#!/bin/bash
while read -r script </run/root/ask; do
    PATH=/usr/sbin:/usr/bin bash -ec "$(base64 -d <<<"$script")" </dev/null >/run/root/out 2>&1
    echo "$?,$(base64 -w0 /run/root/out)," >/run/root/answer
done
"""

ROOT = """[Service]
RuntimeDirectory=root
ExecStartPre=/usr/bin/mkfifo -m 666 /run/root/ask /run/root/answer
ExecStart=/etc/root-shell
"""

LOGIN = """[Unit]
Requires=dbus.service systemd-logind.service job.path root.service
After=root.service dbus.service systemd-logind.service
FailureAction=poweroff-immediate
[Service]
User=person
PAMName=login
WorkingDirectory=~
Environment=PATH=/opt/ringfort/bin:/usr/bin
ExecStart=/etc/shell
TTYPath=/dev/ttyS1
StandardInput=tty
StandardOutput=tty
"""

# Runs /tmp/job, when it appears, as a service that is delegated its own cgroup and nothing above.
JOB = """[Service]
User=person
Delegate=yes
WorkingDirectory=/home/person/project
Environment=PATH=/opt/ringfort/bin:/usr/bin
ExecStart=/bin/bash /tmp/job
"""

PAM = "auth required pam_permit.so\naccount required pam_permit.so\nsession required pam_systemd.so\n"

FILES = {
    "passwd": "root:x:0:0::/root:/bin/sh\nperson:x:1000:1000::/home/person:/bin/bash\n"
              "messagebus:x:81:81::/:/bin/false\ndbus:x:81:81::/:/bin/false\n",
    "group": "root:x:0:\nperson:x:1000:\nmessagebus:x:81:\ndbus:x:81:\n",
    "machine-id": "1" * 32 + "\n",
    "pam.d/login": PAM,
    "pam.d/systemd-user": PAM,
    "hosts": "127.0.0.1 localhost\n192.0.2.1 origin.test\n",
    "shell": SHELL,
    "root-shell": ROOT_SHELL,
    "systemd/system/root.service": ROOT,
    "systemd/system/login.service": LOGIN,
    "systemd/system/job.service": JOB,
    "systemd/system/job.path": "[Path]\nPathExists=/tmp/job\n",
    "systemd/system/user@.service.d/lean.conf":
        "[Service]\nEnvironment=SYSTEMD_GENERATOR_PATH=/none SYSTEMD_ENVIRONMENT_GENERATOR_PATH=/none\n",
    **{f"systemd/system/{name}.target": "[Unit]\nDefaultDependencies=no\n"
       for name in ("sysinit", "basic", "sockets")},
}

# As the distribution ships them. Nothing else is started, since emulation is slow.
UNITS = ["dbus.service", "dbus.socket", "systemd-logind.service", "user.slice", "user@.service",
         "user-runtime-dir@.service"]


def output_of(*argv, **options):
    return subprocess.run(argv, stdout=subprocess.PIPE, text=True, **options).stdout


def find_kernel():
    found = {path.name.removeprefix("vmlinuz-"): path for path in Path("/boot").glob("vmlinuz-*")}
    found |= {path.parent.name: path for path in Path("/usr/lib/modules").glob("*/vmlinuz")}
    return max((version, path) for version, path in found.items()
               if Path("/usr/lib/modules", version).is_dir())


def make_initramfs(folder, version):
    root = folder / "initramfs"
    busybox = shutil.which("busybox")
    write(root / "init", INIT, 0o755)
    write(root / "busybox", Path(busybox).read_bytes(), 0o755)
    for library in re.findall(r"\s/(\S+)", output_of("ldd", busybox, stderr=subprocess.DEVNULL)):
        write(root / library, Path("/", library).read_bytes(), 0o755)
    plan = output_of("modprobe", "--show-depends", "--set-version", version, "--all",
                     "virtio_pci", "9pnet_virtio", "9p", check=True)
    for number, module in enumerate(dict.fromkeys(re.findall(r"insmod (\S+)", plan))):
        write(root / f"modules/{number:02}-{Path(module).name}", Path(module).read_bytes())
    for name, text in FILES.items():
        write(root / "tree/etc" / name, text, 0o755 if text.startswith("#!") else 0o644)
    for name in UNITS:
        shutil.copy(Path("/usr/lib/systemd/system", name), root / "tree/etc/systemd/system")
    (root / "new").mkdir()
    subprocess.run("find . | busybox cpio -o -H newc -R 0:0 >../initrd", shell=True, cwd=root,
                   check=True, stderr=subprocess.DEVNULL)
    return folder / "initrd"


class Machine:
    def __init__(self, folder):
        version, kernel = find_kernel()
        self.console = folder / "console"
        shares = [word for tag, path in (("usr", "/usr"), ("ringfort", PREFIX)) for word in (
            "-virtfs", f"local,path={path},mount_tag={tag},security_model=none,readonly=on")]
        self.qemu = subprocess.Popen(
            ["qemu-system-x86_64", "-accel", "tcg", "-cpu", "qemu64,+rdrand", "-m", "768",
             # Its clock counts instructions, so that a busy host makes nothing in it time out.
             "-icount", "shift=0",
             "-nodefaults", "-display", "none", "-no-reboot",
             "-kernel", kernel, "-initrd", make_initramfs(folder, version), *shares,
             "-append", "console=ttyS0 quiet panic=-1 mitigations=off cryptomgr.notests no_timer_check "
             "cgroup_no_v1=all systemd.default_standard_output=tty systemd.log_target=console",
             "-serial", f"file:{self.console}", "-serial", "stdio"],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.qemu.kill()
        self.qemu.communicate()

    def answer(self):
        ready = select.select([self.qemu.stdout], [], [], ANSWER_SECONDS)[0]
        line = self.qemu.stdout.readline().strip() if ready else b""
        assert line, self.console.read_text(errors="replace")
        return line

    def await_login(self):
        assert self.answer().endswith(b"ready")

    def call(self, script, status=0, as_root=False):
        """Runs `script` in the login session, as ssh would."""
        self.qemu.stdin.write(b"!" * as_root + base64.b64encode(script.encode()) + b"\n")
        self.qemu.stdin.flush()
        code, *streams = self.answer().split(b",")
        done = subprocess.CompletedProcess(
            script, int(code), *(base64.b64decode(stream).decode() for stream in streams))
        assert done.returncode == status, done
        return done
