"""The commands in deploy/, run as processes. tests/manifests gives the files to an API server."""
import base64
import gzip
import json
import re
import ssl
import subprocess
import urllib.request
from pathlib import Path

import pytest
import yaml
from managed import MODEL_KEY
from model import DONE, Model
from origins import Origin, serving
from test_agent import AGENT_BIN
from world import PREFIX, RINGFORT, write

OWN_USERS = ["unshare", "--map-user=10001", "--map-group=10001"]
TOP = Path(__file__).parents[2]
CONTAINERFILE = (TOP / "deploy/Containerfile").read_text().replace("\\\n", "")


class Pod:
    """Each volume is a folder, which takes the place of its mount path in a container's words."""

    def __init__(self, world, manifest, **changed):
        [self.spec] = [item["spec"]["template"]["spec"]
                       for item in yaml.safe_load_all((TOP / "deploy" / manifest).read_text())
                       if "template" in item["spec"]]
        self.world, self.name, self.changed = world, Path(manifest).stem, changed
        self.containers = {each["name"]: each
                           for each in self.spec.get("initContainers", []) + self.spec["containers"]}

    def secret(self, name):
        return self.world.root / "secrets" / name

    def volume(self, name):
        source = next((each for each in self.spec["volumes"] if each["name"] == name), {})
        if "secret" in source:
            return self.secret(source["secret"]["secretName"])
        (self.world.root / self.name / name).mkdir(parents=True, exist_ok=True)
        return self.world.root / self.name / name

    def value(self, variable):
        if reference := variable.get("valueFrom", {}).get("secretKeyRef"):
            return (self.secret(reference["name"]) / reference["key"]).read_text()
        return self.changed.get(variable["name"], variable.get("value", f"{self.name}-0"))

    def launch(self, name):
        container = self.containers[name]
        places = {mount["mountPath"]: str(self.volume(mount["name"])) for mount in container["volumeMounts"]}

        def moved(text):
            return re.sub(rf"(?<![\w./-])({'|'.join(places)})\b", lambda found: places[found[1]], text)
        env = {each["name"]: moved(self.value(each)) for each in container.get("env", [])}
        env.update(PATH=f"{PREFIX}/bin:/usr/local/bin:/usr/bin:/bin:{AGENT_BIN}",
                   SSL_CERT_FILE=self.world.env["SSL_CERT_FILE"])
        users = [] if self.spec.get("hostUsers", True) else OWN_USERS
        argv = [*users, "setpriv", "--no-new-privs", *map(moved, container["command"])]
        return argv, {"env": env, "cwd": "/"}

    def run(self, name, status=0):
        argv, options = self.launch(name)
        done = subprocess.run(argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                              stderr=subprocess.STDOUT, text=True, timeout=120, **options)
        assert done.returncode == status and "Sanitizer" not in done.stdout, done.stdout
        return done.stdout

    def serve(self, name):
        argv, options = self.launch(name)
        self.port = self.containers[name]["ports"][0]["containerPort"]
        return serving(argv, "192.0.2.1", self.port, **options)


@pytest.mark.unsanitized  # test_managed.py takes the same path under ASan
def test_a_job_hands_back_its_patch_through_the_server_and_the_gateway(world, authority):
    server, gateway = Pod(world, "server.yaml"), Pod(world, "gateway.yaml")
    job = Pod(world, "job.yaml", REPOSITORY=f"file://{world.project}", PROMPT="--begin with dashes")
    for name, content in {"tls/tls.crt": authority.leaf.read_text(),
                          "tls/tls.key": authority.leaf_key.read_text(),
                          "enrol/ca.crt": authority.certificate.read_text(),
                          "keys/ANTHROPIC_API_KEY": MODEL_KEY}.items():
        write(server.secret(f"ringfort-{name}"), content, 0o440)
    with server.serve("server"), Origin("192.0.2.3", 443, authority.context()) as api:
        url = f"https://origin.test:{server.port}"
        urllib.request.urlopen(url + server.containers["server"]["readinessProbe"]["httpGet"]["path"],
                               context=ssl.create_default_context(cafile=authority.certificate)).close()
        world.ringfort("team", "login", url, "--token-file", server.volume("data") / "server/admin-token")
        world.ringfort("team", "publish", world.policy(
            gateway={"url": "https://origin.test:8701", "keys": ["ANTHROPIC_API_KEY"]})[1])
        write(server.secret("ringfort-enrol/url"), url)
        write(server.secret("ringfort-enrol/token"),
              world.ringfort("team", "token", "create", "--role", "machine", "cluster").stdout, 0o440)
        assert gateway.run("enrol") and not gateway.run("enrol")
        with gateway.serve("gateway"):
            model = Model(api, [r"printf 'one\r\n' > dos.txt; printf '\0\377' > bytes; rm a.txt"])
            job.run("prepare")
            assert DONE in job.run("agent") and "--begin with dashes" in model.heard
    world.call(["git", "apply"], input=gzip.decompress(base64.b64decode(job.run("patch"))), text=False)
    assert world.host("git status --short") == " D a.txt\n?? bytes\n?? dos.txt\n"
    assert world.host("cat dos.txt bytes", text=False) == b"one\r\n\0\xff"
    assert MODEL_KEY in json.dumps(api.seen)
    world.call(["grep", "-rF", MODEL_KEY, world.root / "job"], status=1)

    # Out of the team there is no key, so the agent fails; and then so must the Job.
    assert "needs a model key" in job.run("agent")
    assert b"dos.txt" in gzip.decompress(base64.b64decode(job.run("patch", status=125)))


def test_a_sandbox_needs_a_proc_that_is_not_masked(world):
    for masking, status in (("true", 0), ("mount --bind /dev/null /proc/keys", 125)):
        world.call(["unshare", "--map-root-user", "--mount", "sh", "-ec",
                    f"{masking}; exec {' '.join(OWN_USERS)} {RINGFORT} run -- true"],
                   status=status)


def test_the_containerfile_names_what_the_build_and_the_programs_need():
    building, running = map(str.split, re.findall(r"--no-install-recommends ([^&\n]*)", CONTAINERFILE))
    packages = (TOP / "tools/packages.txt").read_text()
    assert set(building) == set(re.findall(r"(?m)^(?:build|team) +\S+:\S* +(\S+)", packages))
    copied = {name for line in re.findall(r"^COPY (?!--from)(.*) \S+$", CONTAINERFILE, re.MULTILINE)
              for name in line.split()}
    wanted = re.findall(r"(?:subdir\(|top / )'([\w.]+)", "".join(
        (TOP / name).read_text() for name in ("meson.build", "packaging/meson.build")))
    assert set(wanted) <= copied and all((TOP / name).exists() for name in copied)
    programs = [*PREFIX.glob("bin/*"), *PREFIX.glob("libexec/ringfort/*")]
    headers = subprocess.run(["readelf", "-d", *programs], capture_output=True, text=True, check=True).stdout
    libraries = set(re.findall(r"NEEDED.*\[(lib[^.]+?)(?:-[\d.]+)?\.so", headers))
    provided = {"libc", "libm", "libgcc_s", "libasan", "libubsan"}  # the last three are the sanitizers'
    provided |= {"libcrypto"} if "libssl3" in running else set()
    assert len(libraries) > 8
    assert [name for name in libraries - provided
            if not any(package.startswith(name.replace("_", "-")) for package in running)] == []
