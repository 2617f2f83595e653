"""Real clients, with no settings of their own, trust the gateway and the hosts that it passes by."""
import os
import shutil
import ssl
import subprocess
import time
from pathlib import Path

import pytest
import registries
from origins import Origin
from world import PREFIX, write

GO = """package main
import ("io"; "net/http"; "os")
func main() { for _, url := range os.Args[1:] {
    answer, err := http.Get(url); if err != nil { panic(err) }; io.Copy(os.Stdout, answer.Body) } }"""
JAVA = """import java.net.URI; import java.net.http.*;
class Get { public static void main(String[] urls) throws Exception { for (String url : urls)
    System.out.print(HttpClient.newHttpClient().send(HttpRequest.newBuilder(URI.create(url)).build(),
                                                     HttpResponse.BodyHandlers.ofString()).body()); } }"""
STRICT = """import ssl, sys, urllib.request
context = ssl.create_default_context()
context.verify_flags |= ssl.VERIFY_X509_STRICT
context.hostname_checks_common_name = False
print(end=urllib.request.urlopen(sys.argv[1], context=context).read().decode())"""
CLIENTS = {
    "curl": "curl -sSf $A $B",
    "curl, with no variables": "env -i curl -sSf $A $B",
    "requests": "python3 -c 'import requests, sys; [print(end=requests.get(u).text) for u in sys.argv[1:]]' "
                "$A $B",
    "strict python": "python3 strict.py $A; curl -sSf $B",
    "node": "node -e '(async () => { for (const url of process.argv.slice(1))"
            " process.stdout.write(await (await fetch(url)).text()) })()' $A $B",
    "go": "go run get.go $A $B",
    "java": "java Get.java $A $B",
}
DAY = 24 * 60 * 60


@pytest.fixture
def two_hosts(world, origin):
    """Flags under which $A is inspected and $B is not."""
    origin.routes["/a"] = lambda handler: handler.reply(b"inspected ")
    origin.routes["/b"] = lambda handler: handler.reply(b"passed")
    for name, text in {"get.go": GO, "Get.java": JAVA, "strict.py": STRICT}.items():
        write(world.project / name, text)
    return world.policy(
        hosts=[{"host": "origin.test", "port": origin.port},
               {"host": "other.test", "port": origin.port, "access": "tcp"}],
        env={"pass": ["JAVA_TOOL_OPTIONS"], "set": {"A": f"https://origin.test:{origin.port}/a",
                                                    "B": f"https://other.test:{origin.port}/b"}})


@pytest.mark.parametrize("client", CLIENTS)
def test_client_reaches_an_inspected_host_and_a_passed_one(world, two_hosts, client):
    assert world.inside(CLIENTS[client], *two_hosts, timeout=300) == "inspected passed"
    assert [entry["path"] for entry in world.log() if entry["kind"] == "http"] == ["/a"]


def test_jdk_under_the_home_with_a_store_of_its_own(world, two_hosts):
    installed = Path(shutil.which("java")).resolve().parent.parent
    jdk = world.home / "jdk"

    def copy(source, target):  # the JVM finds its home from these two files' real places
        real = Path(source).name in ("java", "libjvm.so", "libjli.so")
        shutil.copy(source, target) if real else os.symlink(os.path.realpath(source), target)

    shutil.copytree(installed, jdk, copy_function=copy, ignore_dangling_symlinks=True,
                    ignore=shutil.ignore_patterns("cacerts", "legal", "man", "docs", "jmods", "src.zip"))
    world.host(f"openssl req -x509 -newkey ed25519 -nodes -subj /CN=vendor -keyout /dev/null |"
               f"keytool -importcert -noprompt -storepass changeit -keystore {jdk}/lib/security/cacerts")
    world.env["PATH"] = f"{jdk}/bin:{world.env['PATH']}"
    done = world.run("java -XshowSettings:properties Get.java $A $B", *two_hosts,
                     env={"JAVA_TOOL_OPTIONS": "-Dmine=kept"})
    assert done.stdout == "inspected passed"
    assert f"java.home = {jdk}\n" in done.stderr and "mine = kept" in done.stderr
    # An empty value switches the option off, and shows that it was needed.
    assert "PKIX" in world.run("java Get.java $A", *two_hosts, env={"JAVA_TOOL_OPTIONS": ""}, status=1).stderr


def test_git_pushes_100_mb_and_fetches_with_a_compressed_request(world, origin):
    world.host(f"git init -q --bare {world.root}/forge/big.git;"
               f"git -C {world.root}/forge/big.git config core.compression 0")
    origin.routes = registries.Routes()
    origin.routes.rest = registries.git_backend(world.root / "forge")
    pushed = world.inside(f"""
        git init -q /tmp/work; cd /tmp/work; git config core.compression 0
        git remote add origin https://origin.test:{origin.port}/big.git
        for n in $(seq 40); do git commit -q --allow-empty -m $n; git branch b$n; done
        git push -q origin --all; git clone -q $(git remote get-url origin) ../again
        head -c 100000000 /dev/urandom > big; git add big; git commit -qm big
        git push -q origin HEAD:big; git rev-parse HEAD:big
    """, *world.policy(hosts=[{"host": "origin.test", "port": origin.port, "access": "full"}]), timeout=300)
    assert world.host(f"cd {world.root}/forge/big.git; git rev-parse big:big; git cat-file -s big:big") == (
        f"{pushed}100000000\n")
    assert "gzip" in [request["headers"].get("content-encoding") for request in origin.seen]


def dates(pem):
    said = subprocess.run(["openssl", "x509", "-noout", "-dates"], input=pem, text=True,
                          capture_output=True, check=True).stdout
    return [ssl.cert_time_to_seconds(line.split("=")[1]) for line in said.splitlines()]


def fetch_leaf(host, port):
    return f"openssl s_client -connect {host}:{port} </dev/null 2>/dev/null | openssl x509"


@pytest.mark.parametrize("host, check", [("origin.test", "hostname"), ("192.0.2.1", "ip")])
def test_certificates_pass_strict_checks_and_their_dates_nest(world, origin, host, check):
    leaf, authority = world.inside(f"""
        {fetch_leaf(host, origin.port)} | tee /tmp/leaf; echo :; openssl x509 -in $NODE_EXTRA_CA_CERTS
        openssl verify -x509_strict -check_ss_sig -auth_level 2 -purpose sslserver \
            -verify_{check} {host} /tmp/leaf >&2
    """, "--allow-host", f"{host}:{origin.port}").split(":\n")
    (start, end), (ca_start, ca_end) = dates(leaf), dates(authority)
    now = time.time()
    assert ca_start < start < now - DAY / 2 and now + 7 * DAY < end < ca_end
    assert ca_end > now + 365 * DAY


def certificates(text):
    return {block.split("-----END")[0] for block in text.split("-----BEGIN CERTIFICATE-----")[1:]}


@pytest.mark.unsanitized  # the other build's tests have few roots
def test_bundles_hold_the_systems_roots_and_the_persons_but_no_key(world, authority):
    system = certificates(Path(ssl.get_default_verify_paths().openssl_cafile).read_text())
    own = authority.certificate.read_text()
    with_key = write(world.root / "own.pem", authority.leaf_key.read_text() + own)
    script = "cat $SSL_CERT_FILE; cmp $SSL_CERT_FILE /etc/ssl/certs/ca-certificates.crt"
    first = world.start(f"echo up; read; {script}")
    inside = world.inside(script, env={"SSL_CERT_FILE": str(with_key)})
    assert len(system) > 50 and certificates(inside) > system | certificates(own)
    assert "PRIVATE" not in inside
    plain = certificates(world.inside(script, env={"SSL_CERT_FILE": ""}))
    assert plain == certificates(inside) - certificates(own)
    assert certificates(world.finish(first)[0]) == certificates(inside)
    assert f"contains {len(system) + 2} entries" in world.inside(
        "keytool -list -storepass changeit -keystore /etc/ssl/certs/java/cacerts")


# The gateway gives up its files, so the offset is mapped before it does.
CLOCK = """#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
static const volatile unsigned char *days;
__attribute__((constructor)) static void map(void) {
    int fd = open(DAYS, O_RDONLY); days = mmap(0, 1, PROT_READ, MAP_SHARED, fd, 0); close(fd); }
int clock_gettime(clockid_t clock, struct timespec *out) {
    int r = syscall(SYS_clock_gettime, clock, out);
    out->tv_sec += days && clock == CLOCK_REALTIME ? *days * 86400L : 0; return r; }
time_t time(time_t *out) {
    struct timespec now; clock_gettime(CLOCK_REALTIME, &now); if (out) *out = now.tv_sec; return now.tv_sec; }
"""


def test_leaves_are_renewed_in_a_long_run(world, authority):
    prefix = Path(shutil.copytree(PREFIX, world.root / "prefix"))
    gateway = next(prefix.rglob("ringfort-gateway"))
    days = write(world.root / "days", b"\0")
    world.call(["cc", "-shared", "-fPIC", f'-DDAYS="{days}"', "-o", prefix / "clock.so", "-xc", "-"],
               input=CLOCK)
    write(gateway, f"#!/bin/sh\nASAN_OPTIONS=verify_asan_link_order=0 LD_PRELOAD={prefix}/clock.so "
                   f"exec {gateway.rename(prefix / 'real')} \"$@\"\n", 0o755)
    later = f"openssl verify -attime {int(time.time()) + 45 * DAY}"
    with Origin("192.0.2.1", tls=authority.context()) as origin, subprocess.Popen(
            [prefix / "bin/ringfort", "run", "--quiet", "--allow-host", f"*.test:{origin.port}", "--",
             "bash", "-c", f"{fetch_leaf('origin.test', origin.port)} | {later} 2>&1 | grep expired; read;"
             f"{fetch_leaf('origin.test', origin.port)} | {later};"
             f"{fetch_leaf('other.test', origin.port)} | {later}"],
            env=world.env, cwd=world.project, text=True, stdin=subprocess.PIPE,
            stdout=subprocess.PIPE) as run:
        assert "certificate has expired" in run.stdout.readline()
        with open(days, "r+b") as offset:
            offset.write(bytes([45]))
        assert run.communicate("\n", timeout=60)[0] == "stdin: OK\n" * 2
