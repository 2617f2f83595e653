"""`ringfort setup --with push`: from a task to a pull request, with the real git and gh."""
import json
import re

import pytest
from asking import Shell, request
from forge import TOKEN, Forge
from origins import Origin
from test_agent import fake_agent
from test_push_lines import refs
from world import write

WORK = "git switch -qc feat/x; echo x > x; git add x; git commit -qm work; git push -qu origin HEAD\n"
STATUS = "curl -so /dev/null -w '%{http_code}'"


@pytest.fixture
def forge(world, authority):
    """The public hosts. A colleague has the branch `theirs`."""
    world.host("""for name in me/app me/other org/app me/sub/app; do
        git clone -q --bare . ../../forge/$name.git; git -C ../../forge/$name.git branch theirs; done""")
    route = Forge(world.root / "forge", "github.com")
    with Origin("192.0.2.40", 443, authority.context()) as web:
        with Origin("192.0.2.2", 443, authority.context()) as api:
            web.patterns["*"] = api.patterns["*"] = route
            yield route


def gh_login(world, host):
    write(world.home / ".config/gh/hosts.yml", f"{host}:\n    user: me\n    oauth_token: {TOKEN}\n")
    write(world.home / ".config/gh/config.yml", 'version: "1"\n')


def accept(world, url, **options):
    world.host(f"git remote add origin {url}")
    listed = world.ringfort("setup", "--with", "push", "--json", **options).stdout
    return next(item for item in json.loads(listed)["items"] if item["item"] == "push")


def branches(world, name="me/app"):
    return refs(world, f"../../forge/{name}.git")


def test_from_a_branch_to_a_pull_request_with_the_login_of_gh(world, forge):
    gh_login(world, "github.com")
    world.host("git symbolic-ref refs/remotes/origin/HEAD refs/remotes/origin/trunk")
    assert accept(world, "git@github.com:me/app.git")["terms"] == ["github.com/me/app.git"]
    world.run(WORK + """gh auth status; gh pr create --title Faster --body 'It is.' | grep pull/7
        gh pr view | grep Faster; gh pr list | grep Faster; gh pr status | grep Faster
        gh pr checks | grep 'unit tests'; gh pr diff | grep a.txt; gh pr comment 7 --body Done
        gh issue list | grep slow; gh issue view 3 | grep slow; gh run list | grep 'a run'
        gh run view 5 | grep build
        { env; gh auth token; git config -l; } > ~/seen
        lacks -r 'forge-toke[n]' ~/ /tmp""")
    assert [(pull["headRefName"], pull["baseRefName"]) for pull in forge.opened] == [("feat/x", "main")]
    assert "addComment" in forge.done and TOKEN not in json.dumps(world.log())

    forge.done.clear()
    world.run("""git commit -q --amend -m better; git push -qf; git tag v1
        refused 'rejected.*main.*a deny rule' git push origin HEAD:main
        refused 'rejected.*trunk.*a deny rule' git push origin HEAD:trunk
        refused 'rejected.*release/9.*a deny rule' git push origin HEAD:release/9
        refused 'rejected.*theirs.*not made by a sandbox' git push origin HEAD:theirs
        refused 'rejected.*v1.*no rule allows' git push origin v1
        refused 'rejected.*never allows deleting' git push origin :feat/x
        refused 'mutation.mergePullRequest: no rule allows' gh pr merge 7 --merge
        refused 'mutation.closePullRequest: no rule allows' gh pr close 7
        refused 'HTTP 403' gh api -X PUT repos/me/app/pulls/7/merge
        refused 'HTTP 403' gh api -X PATCH repos/me/app -f private=false
        refused 'HTTP 403' gh api repos/me/app/git/refs -f ref=refs/tags/v1
        for path in repos/me/other/issues repos/me/app/hooks repos/me/app/issues/../../other user/repos; do
            refused 'HTTP 401' gh api $path
        done
        gh api repos/me/app/issues
        refused 403 git ls-remote https://x:$GH_TOKEN@github.com/me/other.git""")
    assert branches(world) == ["feat/x=better", "main=first", "theirs=first"]
    assert {done for done in forge.done if " " in done} == {
        "GET /me/app.git/info/refs", "POST /me/app.git/git-receive-pack", "GET /repos/me/app/issues"}
    assert not {"mergePullRequest", "closePullRequest"} & set(forge.done)


def test_a_colleagues_branch_takes_an_approval_of_just_that_branch(world, forge):
    gh_login(world, "github.com")
    accept(world, "git@github.com:me/app.git")
    world.run("""git commit -q --allow-empty -m more
        refused 'ask the person for .*PUSH /me/app.git refs/heads/theirs' git push origin HEAD:theirs""")
    why = ("why", "PUSH", "https://github.com/me/app.git")
    assert "allowed if the ref is new" in world.ringfort(*why, "refs/heads/theirs", status=1).stdout
    assert "allowed if" not in world.ringfort(*why, "refs/tags/v1", status=1).stdout
    world.ringfort(*why, "own:refs/heads/x")
    request = re.search(r"\b[0-9a-f]{8}\b", world.ringfort("requests").stdout)[0]
    world.ringfort("approve", request)
    world.run("git push -q origin HEAD:theirs; refused 'never allows deleting' git push origin :theirs")
    assert "theirs=more" in branches(world)


def test_a_pushed_branch_is_applied_and_synced_and_pushed_again(world, forge):
    world.host("git commit -q --allow-empty -m second; git push -q ../../forge/me/app.git main")
    gh_login(world, "github.com")
    accept(world, "https://github.com/me/app")
    world.run(WORK)
    world.ringfort("apply", "--yes")
    assert world.host("git rev-parse feat/x") == world.host("git -C ../../forge/me/app.git rev-parse feat/x")
    world.host("echo y > y; git add y; git commit -qm third; git push -q ../../forge/me/app.git main")
    world.ringfort("sync")
    world.run("git commit -q --allow-empty -m more; git push -q --force-with-lease")
    world.ringfort("apply", "--yes")
    pushed = world.host("git -C ../../forge/me/app.git log --format=%s feat/x")
    assert pushed.split() == ["more", "work", "third", "second", "first"]
    assert world.host("git log --format=%s feat/x") == pushed


def test_nothing_is_pushed_that_a_filter_would_have_encrypted(world, forge):
    gh_login(world, "github.com")
    accept(world, "git@github.com:me/app.git")
    world.host("""git config filter.crypt.clean 'tr a-z n-za-m'
        git config filter.crypt.smudge 'tr a-z n-za-m'
        echo '*.key filter=crypt' > .gitattributes; git add .; git commit -qm keys
        git push -q ../../forge/me/app.git main""")
    world.run("""git switch -qc feat/x; echo plain > new.key; git add .; git commit -qm work
        for to in origin https://github.com/me/app.git; do
            refused 'no push; it would skip the git filters.*ringfort apply' git push $to HEAD
        done
        git fetch -q; gh issue list | grep slow""")
    assert not any("receive-pack" in done for done in forge.done)
    world.ringfort("apply", "--yes")
    assert world.host("git cat-file blob feat/x:new.key") == "cynva\n"


def test_commits_on_a_base_that_was_made_again_are_not_pushed(world, forge):
    gh_login(world, "github.com")
    accept(world, "git@github.com:me/app.git")
    world.run(WORK.replace("git push", "refused 'no push; files are hidden' git push"),
              "--name", "hiding", *world.policy(workspace={"hide": ["a.txt"]}))
    running = world.start(WORK + """echo; read
        refused 'no push; without the history.*--with history' git push -f""")
    world.host("""for n in 2 3; do echo $n > $n; git add $n; git commit -qm $n; done
        git push -q ../../forge/me/app.git main""")
    world.ringfort("sync", "default")
    world.finish(running)
    world.ringfort("apply", "default", "--yes")
    world.host("""git merge -q feat/x; git push -q ../../forge/me/app.git main
        git update-ref refs/remotes/origin/main main""")
    world.ringfort("setup", "--with", "history")
    world.run(WORK.replace("x", "y").replace("work", "more") + "gh pr create --fill")
    assert [pull["title"] for pull in forge.opened] == ["more"]
    assert world.host("git -C ../../forge/me/app.git log --format=%s main..feat/y") == "more\n"


@pytest.mark.parametrize("fork, source", [("origin", "upstream"), ("fork", "origin")])
def test_a_fork_is_pushed_to_and_its_source_is_read(world, forge, fork, source):
    gh_login(world, "github.com")
    world.host(f"""git remote add {fork} git@github.com:me/app.git
        git remote add {source} git@github.com:org/app
        [ {fork} = origin ] || git config remote.pushDefault {fork}
        git config --global push.autoSetupRemote true""")
    shown = world.ringfort("setup", "--with", "push").stdout
    assert "github.com/me/app.git, and read github.com/org/app" in shown
    world.run(f"git fetch -q {source};" + WORK.replace("u origin HEAD", "") + f"""
        gh pr create --title T --body B
        gh api repos/org/app/issues; refused 403 git push {source} HEAD""")
    assert [(pull["headRefName"], pull["repositoryId"]) for pull in forge.opened] == [("me:feat/x", "R-org")]
    assert branches(world, "org/app") == ["main=first", "theirs=first"]


def test_another_host_gets_the_token_of_gh_only_if_gh_is_signed_in_there(world, forge):
    world.host("git remote add origin git@packages.test:me/app.git")
    elsewhere = {"GH_ENTERPRISE_TOKEN": TOKEN}
    assert "no HTTPS token" in world.ringfort("setup", "--with", "push", env=elsewhere, status=2).stderr
    gh_login(world, "packages.test")
    world.ringfort("setup", "--with", "push")
    world.run(WORK + "gh pr create --title T --body B; gh run list | grep 'a run'")
    assert "GET /api/v3/repos/me/app/actions/runs" in forge.done and len(forge.opened) == 1


@pytest.mark.parametrize("host", ["gitlab.com", "packages.test"])
def test_gitlab_with_lfs_and_push_options(world, forge, host):
    forge.host = host
    write(world.home / ".config/glab-cli/config.yml", f"hosts:\n    {host}:\n        token: x\n")
    write(world.home / "tools/glab",
          f'#!/bin/sh\n[ "$*" = "config get token --host {host}" ] && echo {TOKEN}', 0o755)
    world.env["PATH"] = f"{world.home}/tools:{world.env['PATH']}"
    world.host("""git lfs install --local; git lfs track '*.bin'; git add .; git commit -qm lfs
        git push -q --no-verify ../../forge/me/sub/app.git main
        git -C ../../forge/me/sub/app.git config receive.advertisePushOptions true""")
    accept(world, f"git@{host}:me/sub/app.git")
    api = f"https://{host}/api/v4/projects/me%2Fsub%2Fapp"
    world.run(f"""git switch -qc feat/x; echo large > a.bin; git add .; git commit -qm work
        refused 'option:merge_request.auto_merge: no rule' git push -o merge_request.auto_merge origin HEAD
        git push -q -o merge_request.create origin HEAD
        status() {{ {STATUS} -H "PRIVATE-TOKEN: $GITLAB_TOKEN" "$@"; }}
        [ $(status {api}/merge_requests -d '{{"title": "T", "source_branch": "feat/x"}}') = 200 ]
        [ $(status {api}/pipelines/5/jobs) = 200 ]; [ $GITLAB_HOST = {host} ]
        [ $(status -X PUT {api}/merge_requests/7/merge) = 403 ]
        [ $(status {api}/merge_requests/7/notes -d body=/merge) = 403 ]
        [ $(status {api}/pipelines/5/variables) = 403 ]; [ $(status {api}%2Fissues%2Fother) = 403 ]""")
    assert list(forge.objects.values()) == [b"large\n"] and len(forge.opened) == 1
    assert "feat/x=work" in branches(world, "me/sub/app")


def test_a_wider_rule_does_not_get_the_token(world, forge):
    gh_login(world, "github.com")
    accept(world, "git@github.com:me/app.git")
    wide = [{"host": "github.com", "access": "full"}, {"host": "api.github.com", "allow": ["POST /graphql"]}]
    said = world.run("""git fetch -q; refused 'HTTP 401' env GH_TOKEN=$GIT_TOKEN_GITHUB_COM gh pr view 7
        refused 'Authentication failed|HTTP 401' git push origin :theirs""", *world.policy(hosts=wide)).stderr
    assert said.count("could delete or merge there, and so it is not sent") == 2
    assert "theirs=first" in branches(world)
    write(world.home / ".config/ringfort/policy.yaml", json.dumps({"version": 1, "hosts": wide}))
    assert "narrow that rule" in world.ringfort("setup", "--with", "push", status=2).stderr


def test_nor_does_one_that_comes_during_the_run(world, forge):
    gh_login(world, "github.com")
    accept(world, "git@github.com:me/app.git")
    shell = Shell(world)
    shell.local("/v1/proposals", {"host": "api.github.com", "allow": ["POST /graphql"], "reason": "all"})
    world.ringfort("approve", request(world, path="/graphql")["id"])
    assert "HTTP 401" in shell("gh issue list 2>&1")
    mine = write(world.home / ".config/ringfort/policy.yaml",
                 json.dumps({"version": 1, "hosts": [{"host": "github.com", "access": "full"}]}))
    world.ringfort("policy", "reload")
    assert re.search("Authentication failed|HTTP 401", shell("git push origin :theirs 2>&1"))
    write(mine, "version: 1")
    world.ringfort("policy", "reload")
    shell(WORK.strip())
    assert shell.finish().count("could delete or merge there, and so it is not sent") == 2
    assert branches(world) == ["feat/x=work", "main=first", "theirs=first"]
    records = world.log()
    call = next(record for record in records if record["kind"] == "http" and record["path"] == "/graphql")
    approval = [record for record in records[:records.index(call)] if record["kind"] == "approval"][-1]
    assert approval["revision"] == call["revision"]


def test_an_earlier_answer_that_allowed_every_push_is_renewed(world, forge):
    gh_login(world, "github.com")
    accept(world, "git@github.com:me/app.git")
    record, = world.state.glob("setup/*.json")
    write(record, record.read_text().replace("PUSH /me/app.git own:refs/heads/**",
                                             "POST /me/app.git/git-receive-pack"))
    said = world.run("refused 'Authentication failed|HTTP 401' git push origin :theirs").stderr
    assert "run `ringfort setup --with push` again" in said
    world.ringfort("setup", "--with", "push")
    world.run(WORK)


def test_the_guide_says_how_to_push_and_a_boundary_can_forbid_it(world):
    world.env.update(ANTHROPIC_API_KEY="made-up-key", GIT_TOKEN_GITHUB_COM=TOKEN)
    fake_agent(world, 'echo "$@"; grep -rh "" ~/.claude')
    assert "Pushing from" not in world.ringfort("run", "claude").stdout
    policy, = accept(world, "git@github.com:me/app.git")["policies"]
    assert "branches of your own to github.com/me/app.git" in world.ringfort("run", "claude").stdout
    for glob, status in (("refs/heads/**", 0), ("refs/heads/agent/**", 125)):
        boundary = write(world.root / "boundary.yaml", json.dumps(policy).replace("own:refs/heads/**", glob))
        said = world.run("true", "--boundary", boundary, status=status).stderr
        assert ("--without push" in said) == bool(status)
