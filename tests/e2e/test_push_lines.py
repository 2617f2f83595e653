"""PUSH lines, with git on both ends."""
import json

import pytest
import registries
from world import write

ZERO, ONE = "0" * 40, "1" * 40
REJECTED = r"\[remote rejected\]"
TYPE = "Content-Type: application/x-git-receive-pack-request"


@pytest.fixture
def served(world, origin):
    """The project's remote is on the origin, where a colleague has the branch `theirs`."""
    origin.patterns["/git/*"] = registries.git_backend(world.root / "served")
    world.host(f"""git clone -q --bare . ../../served/git/app.git
        git -C ../../served/git/app.git branch theirs
        git remote add origin https://origin.test:{origin.port}/git/app.git""")
    return world.root / "served/git/app.git"


def allowing(world, origin, *globs, deny=()):
    return world.policy(hosts=[{"host": "origin.test", "port": origin.port,
                                "allow": [f"PUSH /git/*.git {glob}" for glob in globs],
                                "deny": [f"PUSH /git/*.git {glob}" for glob in deny]}])


def refs(world, served):
    return world.host(f"git -C {served} for-each-ref --format='%(refname:short)=%(subject)'").split()


def test_listed_refs_are_made_and_moved_and_git_shows_why_others_are_not(world, origin, served):
    world.run(f"""git commit -q --allow-empty -m one; git push -q origin HEAD:agent/a HEAD:agent/größe
        git commit -q --amend --allow-empty -m two; git push -qf origin HEAD:agent/a; git tag v1
        refused '{REJECTED} HEAD -> main .ringfort refused refs/heads/main: no rule' git push origin HEAD
        refused '{REJECTED} v1 -> v1 .ringfort refused refs/tags/v1: no rule allows' git push origin v1
        refused '{REJECTED} agent/a .*never allows deleting' git push origin :agent/a
        refused '{REJECTED} HEAD -> agent/kept .*a deny rule' git push origin HEAD:agent/kept
        refused 'HEAD -> agent/b .ringfort refused another part' git push origin HEAD:agent/b HEAD:main
        refused 403 git fetch origin""",
              *allowing(world, origin, "refs/heads/agent/**", deny=["refs/heads/agent/kept"]))
    assert refs(world, served) == ["agent/a=two", "agent/größe=one", "main=first", "theirs=first"]
    assert sum(path.endswith("/git-receive-pack") for path in origin.paths()) == 2
    logged = {(entry["action"], entry.get("operation")) for entry in world.log()}
    assert {("allow", "refs/heads/agent/a"), ("deny", ":refs/heads/agent/a")} <= logged


def test_own_refs_are_those_that_the_host_let_a_sandbox_make(world, origin, served):
    flags = allowing(world, origin, "own:refs/heads/**")
    write(served / "hooks/update", "#!/bin/sh\necho ok refs/heads/late; [ $1 != refs/heads/late ]\n", 0o755)
    claim = packets(f"{ZERO} {world.host('git rev-parse HEAD').strip()} refs/heads/theirs\0report-status", "")
    write(world.project / "claim", claim)
    world.run(f"""git commit -q --allow-empty -m one
        refused 'hook declined' git push origin HEAD:mine HEAD:late
        git commit -q --allow-empty -m two; git push -q origin HEAD:mine
        git pack-objects -q --stdout < /dev/null >> claim
        curl -s -H '{TYPE}' --data-binary @claim $(git remote get-url origin)/git-receive-pack |
            grep -a 'ng refs/heads/theirs'
        refused '{REJECTED} HEAD -> theirs .*not made by a sandbox.*new name' git push -f origin HEAD:theirs
        """, *flags)
    world.host(f"cd {served}; rm hooks/update; git branch late; git clone -q --bare . ../b.git")
    world.run("""git commit -q --allow-empty -m three; git push -qf origin HEAD:mine
        refused 'not made by a sandbox' git push -f origin HEAD:late
        other=$(git remote get-url origin | sed s/app.git/b.git/)
        refused 'not made by a sandbox' git push -f $other HEAD:mine
        """, *flags, "--name", "another")
    assert refs(world, served) == ["late=first", "main=first", "mine=three", "theirs=first"]


def test_large_pushes_pass_and_are_refused_in_the_same_words(world, origin, served):
    """Beyond 1 MiB, git sends a probe and then chunks. The sandbox's repository is shallow."""
    world.host(f"git commit -q --allow-empty -m second; git push -q {served} main")
    world.run(f"""head -c 12M /dev/urandom > big; git add big; git commit -qm big
        refused '{REJECTED} HEAD -> main .ringfort refused' git push origin HEAD
        refused '{REJECTED} HEAD -> main' git -c http.version=HTTP/1.1 push origin HEAD
        git push -q origin HEAD:agent/big; git rev-parse --is-shallow-repository | grep true
        seq 500 | sed 's|.*|create refs/heads/agent/many/& HEAD|' | git update-ref --stdin; git branch zz
        refused 'zz .ringfort refused refs/heads/zz' git push origin 'refs/heads/agent/*' zz
        git push -q origin 'refs/heads/agent/*'""", *allowing(world, origin, "refs/heads/agent/**"))
    assert len(refs(world, served)) == 503
    assert any(seen["headers"].get("content-length") == "4" for seen in origin.seen)


def test_sha256_options_and_signed_pushes(world, origin, served):
    other = served.with_name("new.git")
    world.host(f"""git init -q --bare --object-format=sha256 {other}
        git -C {other} config receive.advertisePushOptions true
        git -C {other} config receive.certNonceSeed s""")
    write(other / "hooks/pre-receive", "#!/bin/sh\necho got $GIT_PUSH_OPTION_0\n", 0o755)
    write(world.project / "sign", "#!/bin/sh\ncat > /dev/null; echo '\n[GNUPG:] SIG_CREATED ' >&2\n"
          "echo '-----BEGIN PGP SIGNATURE-----'\n", 0o755)
    world.run(f"""git init -qb main --object-format=sha256 new; cd new
        git -c user.name=a -c user.email=a@a commit -q --allow-empty -m one
        git remote add origin https://origin.test:{origin.port}/git/new.git
        refused '{REJECTED}.*option:merge.now: no rule' git push -o merge.now origin main
        refused 'signed push cannot be judged' git -c gpg.program=../sign -c user.signingkey=k \
            -c user.name=a -c user.email=a@a push --signed origin main
        git push -o ci.skip=hush origin main 2>&1 | grep 'got ci.skip=hush'
        refused 'never allows deleting' git push origin :main""",
              *allowing(world, origin, "**", "option:ci.*"))
    assert refs(world, other) == ["main=one"]
    assert "hush" not in json.dumps(world.log())


def packets(*lines):
    return "".join(f"{len(line) + 4:04x}{line}" if line else "0000" for line in lines)


def test_a_push_that_could_be_read_otherwise_is_refused_with_the_cause(world, origin):
    def move(ref):
        return f"{ONE} {ONE} {ref}"
    first = move("refs/heads/a") + "\0 agent=x"
    cases = {
        "/git/app.git/git-receive-pack": packets(first, "") + "PACK",
        "names a ref twice": packets(first, move("refs/heads/a"), "") + "PACK",
        "not a full and valid": packets(first, move("refs/heads/a/../main"), "") + "PACK",
        "not a full and valid one": packets(first, move("refs/heads/b\0 push-options"), "") + "PACK",
        "no capabilities": packets(move("refs/heads/a"), "") + "PACK",
        "command of the push is malformed": packets(first, f"shallow {ONE}", "") + "PACK",
        "and then a pack": packets("", first, "") + "PACK",
        "then a pack": packets(first, "", "merge_request.auto_merge", "") + "PACK",
        "a list of commands": packets(first),
        "4 MiB": packets(*[f"shallow {ONE}"] * 90000),
    }
    for number, body in enumerate(cases.values()):
        write(world.project / f"body{number}", body)
    post = f"curl -s -H '{TYPE}' https://origin.test:{origin.port}/git/app.git/git-receive-pack"
    world.run("\n".join(f"{post} --data-binary @body{number} | grep -F '{cause}'"
                        for number, cause in enumerate(cases)) + f"""
        gzip < body0 | {post} -H 'Content-Encoding: gzip' --data-binary @- | grep compressed
        {post}?service=x --data-binary @body0 | grep 'with no query'""", *allowing(world, origin, "**"))
    assert len(origin.seen) == 1
