"""A company's CA, wherever the person's tools are told of it."""
import json
import os

import pytest
from origins import Authority
from verdicts import OUR_SRT, save_settings
from world import write


@pytest.fixture
def company_ca(world, authority):
    """Nothing trusts it yet. Its file has a key too, which must stay outside."""
    del world.env["SSL_CERT_FILE"]
    text = authority.certificate.read_text() + authority.key.read_text()
    return write(world.home / "company ca/root.pem", text)


def reason(world, origin, *flags, **options):
    host = f"origin.test:{origin.port}"
    out = world.inside(f"curl -sS https://{host}/", "--allow-host", host, *flags, **options)
    return json.loads(out).get("reason")


@pytest.mark.parametrize("variable", ["NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE",
                                      "npm_config_cafile", "GIT_SSL_CAPATH"])
def test_variable_names_it(world, origin, company_ca, variable):
    assert "NODE_EXTRA_CA_CERTS" in reason(world, origin, env={variable: "/missing.pem"})
    world.call(["openssl", "rehash", company_ca.parent])
    value = os.path.relpath(company_ca.parent if variable == "GIT_SSL_CAPATH" else company_ca, world.project)
    assert reason(world, origin, env={variable: value}) is None


@pytest.mark.parametrize("file, text", [
    (".claude/settings.json", '{"model":"a","env":{"NODE_EXTRA_CA_CERTS": "PATH","A":"b"}}'),
    (".npmrc", "cafile=/missing.pem\ncafile = PATH\n"),
    (".yarnrc", 'cafile "PATH"\n'),
    (".yarnrc.yml", "httpsCaFilePath: 'PATH'\n"),
    (".curlrc", '--cacert "PATH"\n'),
    (".condarc", "ssl_verify: PATH  # ours\n"),
    (".config/git/config", "[http]\n\tsslcainfo = ~/company ca/root.pem\n"),
    (".config/pip/pip.conf", "[global]\r\ncert = PATH\r\n"),
    (".cargo/config.toml", '[http]\ncainfo = "PATH"\n'),
], ids=lambda value: value if value.startswith(".") else "")
def test_setting_names_it(world, origin, company_ca, file, text):
    write(world.home / file, text.replace("PATH", str(company_ca)))
    assert reason(world, origin) is None


def test_project_and_settings_for_one_host_do_not(world, origin, company_ca):
    write(world.project / "true", company_ca.read_text())
    write(world.project / ".npmrc", f"cafile={company_ca}\n")
    write(world.home / ".npmrc", f"; cafile={company_ca}\n//other.test/:cafile={company_ca}\ncafile=true\n")
    write(world.home / ".yarnrc.yml", f"networkSettings:\n  other.test:\n    httpsCaFilePath: {company_ca}\n")
    write(world.home / ".config/git/config", f'[http "https://other.test"]\nsslCAInfo = {company_ca}\n')
    assert "issuer certificate" in reason(world, origin, env={"CONDA_SSL_VERIFY": "true"})
    assert origin.seen == []


@pytest.mark.parametrize("variable", ["NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE", "SSL_CERT_DIR"])
def test_sandbox_cannot_put_its_own_in_the_place_of_yours(world, origin, company_ca, tmp_path, variable):
    """The gateway starts, and reads the roots, only at the first request."""
    hashed = world.call(["openssl", "x509", "-noout", "-hash", "-in", company_ca]).stdout.strip()
    named = write(world.home / f"certs/{hashed}.0", Authority(tmp_path).certificate.read_text())
    env = {variable: str(named.parent if variable == "SSL_CERT_DIR" else named)}
    host = f"origin.test:{origin.port}"
    done = world.run(f"cat >{named}; curl -sS https://{host}/", "--allow-host", host, "--write", named.parent,
                     env=env, input=company_ca.read_text())
    assert "issuer certificate" in json.loads(done.stdout).get("reason", "") and origin.seen == []
    assert f"not trusting the certificates in {env[variable]}" in done.stderr
    assert reason(world, origin, "--read", named.parent, env=env) is None


@pytest.mark.parametrize("variable", ["SSL_CERT_DIR", "GIT_SSL_CAPATH"])
def test_folder_that_links_to_what_a_sandbox_can_write_does_not_count(world, origin, company_ca, variable):
    hashed = world.call(["openssl", "x509", "-noout", "-hash", "-in", company_ca]).stdout.strip()
    named = write(world.home / "certs/ca.pem", company_ca.read_text())
    (world.home / "hashed").mkdir()
    (world.home / f"hashed/{hashed}.0").symlink_to(named)
    env = {variable: str(world.home / "hashed")}
    assert "issuer certificate" in (reason(world, origin, "--write", named.parent, env=env) or "")
    assert reason(world, origin, "--read", named.parent, env=env) is None


def test_file_or_link_in_the_project_does_not_count(world, origin, company_ca):
    write(world.project / "ca.pem", company_ca.read_text())
    (world.project / "link.pem").symlink_to(company_ca)
    (world.home / "link.pem").symlink_to(world.project / "ca.pem")
    for named in "ca.pem", "link.pem", str(world.home / "link.pem"):
        assert "issuer certificate" in (reason(world, origin, env={"NODE_EXTRA_CA_CERTS": named}) or "")
    assert reason(world, origin, env={"NODE_EXTRA_CA_CERTS": "ca.pem", "PIP_CERT": str(company_ca)}) is None


def test_srt_too_leaves_out_what_its_sandbox_can_write(world, company_ca):
    for writable in [], [str(company_ca.parent)]:
        save_settings(world, filesystem={"allowWrite": writable})
        done = world.call([*OUR_SRT, "true"], env={"NODE_EXTRA_CA_CERTS": str(company_ca)})
        assert ("not trusting" in done.stderr) == bool(writable)


def test_it_adds_to_other_roots_and_counts_inside_too(world, origin, authority, company_ca, tmp_path):
    other = Authority(tmp_path).certificate
    for own, extra in (other, company_ca), (company_ca, other):
        env = {"SSL_CERT_FILE": str(own), "NODE_EXTRA_CA_CERTS": str(extra)}
        assert reason(world, origin, env=env) is None
    world.env["NODE_EXTRA_CA_CERTS"] = str(company_ca)
    policy = world.policy(hosts=[{"host": "origin.test", "port": origin.port, "access": "tcp"}])
    fetch = f"curl -sSf --cacert $NODE_EXTRA_CA_CERTS https://origin.test:{origin.port}/"
    world.run(f"{fetch}; lacks PRIVATE $NODE_EXTRA_CA_CERTS $SSL_CERT_FILE", *policy)
    write(company_ca, other.read_text())
    world.run(f"refused 'issuer certificate' {fetch}", *policy)
