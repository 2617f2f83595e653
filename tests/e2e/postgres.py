"""A real PostgreSQL of the test's own."""
import glob
import shutil
import signal
import subprocess
from pathlib import Path

from world import wait_until

USER = "tester"


def program(name):
    found = max(glob.glob(f"/usr/lib/postgresql/*/bin/{name}"), default=None) or shutil.which(name)
    assert found, f"PostgreSQL's {name} is not installed"
    return found


class Postgres:
    """Listens on `address`, and on the Unix socket `self.socket`, while its `with` block runs.
    It trusts the user "tester". `folder` is new, and its path is short enough for a socket."""

    def __init__(self, folder, address, port=5432):
        self.folder, self.address, self.port = Path(folder), address, port
        self.data = self.folder / "data"
        self.socket = self.folder / f".s.PGSQL.{port}"
        # initdb wants a user with a name, which the tests' own is not.
        made = subprocess.run(["unshare", "--map-user=nobody", program("initdb"), "--no-sync", "--no-locale",
                               "--auth=trust", "-U", USER, self.data], capture_output=True, text=True)
        assert made.returncode == 0, made.stderr
        (self.data / "pg_hba.conf").write_text("local all all trust\nhost all all all trust\n")

    def __enter__(self):
        log = self.folder / "log"
        with log.open("w") as said:
            self.process = subprocess.Popen(
                [program("postgres"), "-D", self.data, "-h", self.address, "-p", str(self.port),
                 "-k", self.folder, "-F", "-c", "shared_buffers=1MB"], stdout=said, stderr=said)
        wait_until(lambda: "ready to accept" in log.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, log.read_text()
        return self

    def __exit__(self, *_):
        self.process.send_signal(signal.SIGINT)
        self.process.wait()

    def psql(self, host, query, port=None):
        """A shell command that prints just the query's values. `host` may be a socket's folder."""
        return f'psql -XAtq -h {host} -p {port or self.port} -U {USER} -d postgres -c "{query}"'
