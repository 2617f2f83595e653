"""`ringfort exec`, beside a fresh bubblewrap."""
import subprocess

from measure import RINGFORT, Bench, compare


def exec_true() -> None:
    bench = Bench()
    bench.fill(20)
    with subprocess.Popen([RINGFORT, "run", "--quiet", "--", "sh", "-c", "echo up; cat"], env=bench.env,
                          cwd=bench.project, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as run:
        assert run.stdout and run.stdout.readline() == b"up\n"
        compare("Start to exit of `true`, in a sandbox that is running", {
            "a fresh bubblewrap, same namespaces": bench.action(*bench.bubblewrap(), "true"),
            "ringfort exec": bench.action(RINGFORT, "exec", "--", "true"),
        }, 300)
