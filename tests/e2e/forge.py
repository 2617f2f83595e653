"""GitHub and GitLab, as far as git, git-lfs, gh and glab need them. The token opens everything."""
import base64
import json
import re

import registries

TOKEN = "made-up-forge-token"
TIME = "2026-01-02T03:04:05Z"
WORD = re.compile(r'\.\.\.|"(?:[^"\\]|\\.)*"|\w+|\S')


def read_selection(words):
    """Consumes `{...}`, and gives (alias, name, selection or None). A fragment's name is `...`."""
    fields = []
    assert words.pop() == "{"
    while (alias := words.pop()) != "}":
        if alias == ",":
            continue
        name = alias
        if alias == "...":
            alias = words.pop()
            alias = f"on {words.pop()}" if alias == "on" else alias
        elif words[-1] == ":":
            _, name = words.pop(), words.pop()
        if words[-1] == "(":
            while words.pop() != ")":
                pass
        fields.append((alias, name, read_selection(words) if words[-1] == "{" else None))
    return fields


def answer_graphql(text, root):
    """Gives what the document selects of `root`, and the names of its root fields."""
    words, parts = WORD.findall(text)[::-1], {}
    while words:
        name = words[-2] if words[-1] == "fragment" else None
        while words[-1] != "{":
            words.pop()
        parts[name] = read_selection(words)

    def select(value, fields):
        if isinstance(value, list):
            return [select(item, fields) for item in value]
        if value is None or fields is None:
            return value
        found = {}
        for alias, name, inner in fields:
            if name != "...":
                found[alias] = select(value.get(name), inner)
            elif not inner or alias == f"on {value.get('__typename')}":
                found.update(select(value, inner or parts[alias]))
        return found
    return select(root, parts[None]), [name for _, name, _ in parts[None]]


def page(*nodes):
    return {"nodes": list(nodes), "edges": [{"node": node} for node in nodes], "totalCount": len(nodes),
            "issueCount": len(nodes), "pageInfo": {"hasNextPage": False}}


class Forge:
    """`done` lists what was asked with the token: "METHOD /path", or GraphQL's root fields."""

    def __init__(self, root, host):
        self.git, self.host = registries.git_backend(root), host
        self.done, self.opened, self.objects = [], [], {}

    def __call__(self, handler):
        path = handler.path.partition("?")[0]
        given = [handler.headers.get("Private-Token", ""), *handler.headers.get_all("Authorization", [])]
        if any(TOKEN in (base64.b64decode(value[6:]).decode() if value.startswith("Basic ") else value)
               for value in given):
            self.done.append(f"{handler.command} {path}")
        elif not path.startswith("/all/") or "receive" in handler.path:
            handler.send_response(401)
            handler.send_header("WWW-Authenticate", 'Basic realm="forge"')
            handler.send_header("Content-Length", "0")
            return handler.end_headers()
        if path.endswith("/graphql"):
            self.graphql(handler)
        elif "lfs/" in path:
            self.lfs(handler, path)
        elif path.startswith("/api/v4/"):
            self.gitlab(handler, path.removeprefix("/api/v4"))
        elif re.search("/(info/refs|git-.*-pack)$", path):
            self.git(handler)
        else:
            self.github(handler, path.removeprefix("/api/v3"))

    def lfs(self, handler, path):
        """As GitLab does it: an object's address comes with a password of its own."""
        if handler.command == "PUT":
            self.objects[path.split("/")[-2]] = handler.body
        asked = json.loads(handler.body) if path.endswith("/batch") else {"objects": []}
        base = f"https://{self.host}{path.partition('/info/')[0]}/gitlab-lfs/objects"
        handler.reply(json.dumps({"objects": [{**item, "actions": {"upload": {
            "href": f"{base}/{item['oid']}/{item['size']}", "header": {"Authorization": "Basic eDp5"}}}}
            for item in asked["objects"]]}).encode(), kind="application/vnd.git-lfs+json")

    def graphql(self, handler):
        asked = json.loads(handler.body)
        variables, me = asked.get("variables") or {}, {"login": "me", "id": "U1", "__typename": "User"}
        if "createPullRequest" in asked["query"]:
            self.opened.append(variables["input"])
        common = {"state": "OPEN", "author": me, "body": "", "createdAt": TIME, "updatedAt": TIME}
        check = {"__typename": "CheckRun", "name": "unit tests", "status": "COMPLETED",
                 "conclusion": "SUCCESS", "startedAt": TIME, "completedAt": TIME}
        commits = page({"commit": {"oid": "1" * 40, "statusCheckRollup": {"contexts": page(check)}}})
        pulls = [{**common, "__typename": "PullRequest", "id": "P7", "number": 7, "title": pull["title"],
                  "url": f"https://{self.host}/me/app/pull/7", "commits": commits, "baseRefName": "main",
                  "headRefName": pull["headRefName"], "headRepositoryOwner": me, "mergeStateStatus": "CLEAN"}
                 for pull in self.opened[-1:]]
        pull = pulls[0] if pulls else None
        issue = {**common, "__typename": "Issue", "id": "I3", "number": 3, "title": "It is slow"}
        owner = variables.get("owner", "me")
        repository = {"id": f"R-{owner}", "name": "app", "owner": {"login": owner}, "hasIssuesEnabled": True,
                      "viewerPermission": "ADMIN", "defaultBranchRef": {"name": "main"},
                      "pullRequests": page(*pulls), "pullRequest": pull, "issues": page(issue),
                      "issue": issue, "issueOrPullRequest": issue}
        data, roots = answer_graphql(asked["query"], {
            "repository": repository, "viewer": me, "node": pull, "search": page(*pulls),
            "__type": {"fields": []}, "createPullRequest": {"pullRequest": pull},
            "addComment": {"commentEdge": {"node": {"url": "https://comment.test/1"}}}})
        self.done[-1:] = roots
        handler.reply(json.dumps({"data": data}).encode())

    def github(self, handler, path):
        run = {"id": 5, "name": "CI", "display_title": "a run", "status": "completed", "workflow_id": 2,
               "conclusion": "success", "created_at": TIME, "updated_at": TIME, "head_branch": "feat/x",
               "jobs_url": f"https://{handler.headers['Host']}{handler.path.partition('?')[0]}/jobs"}
        workflow = {"id": 2, "name": "CI", "state": "active"}
        if "/pulls/" in path:
            return handler.reply(b"diff --git a/a.txt b/a.txt\n", kind="text/plain")
        answers = {"/actions/runs": {"workflow_runs": [run]}, "/actions/runs/5": run, "/annotations": [],
                   "/actions/workflows": {"workflows": [workflow]}, "/actions/workflows/2": workflow,
                   "/jobs": {"jobs": [{**run, "id": 6, "name": "build"}]},
                   "/meta": {"installed_version": "3.17.0"}}
        handler.reply(json.dumps(next((v for k, v in answers.items() if path.endswith(k)), {})).encode())

    def gitlab(self, handler, path):
        me = {"id": 1, "username": "me"}
        common = {"id": 70, "iid": 7, "project_id": 42, "state": "opened", "author": me, "created_at": TIME,
                  "updated_at": TIME, "web_url": f"https://{self.host}/me/app/-/merge_requests/7"}
        if handler.command == "POST":
            self.opened.append(json.loads(handler.body))
        pipeline = {**common, "id": 5, "status": "success", "ref": "feat/x", "user": me}
        requests = [{**common, "title": opened["title"], "source_branch": opened["source_branch"],
                     "head_pipeline": pipeline} for opened in self.opened[-1:]]
        issue = {**common, "iid": 3, "title": "It is slow", "references": {}, "time_stats": {}}
        answers = {
            "/user": me, "/merge_requests/7": requests and requests[0], "/issues": [issue],
            "/merge_requests": requests[0] if handler.command == "POST" else requests, "/issues/3": issue,
            "/pipelines": [pipeline], "/pipelines/5": pipeline, "/pipelines/latest": pipeline,
            "/jobs": [{**pipeline, "id": 6, "name": "build"}], "/approval_state": {},
            "/versions": [{"id": 1}], "/versions/1": {"diffs": [{"new_path": "a.txt"}]},
            "%2Fapp": {"id": 42, "path": "app", "path_with_namespace": "me/app", "default_branch": "main",
                       "merge_requests_enabled": True, "merge_requests_access_level": "enabled",
                       "web_url": f"https://{self.host}/me/app", "namespace": {"full_path": "me"},
                       "http_url_to_repo": f"https://{self.host}/me/app.git"}}
        handler.reply(json.dumps(next((v for k, v in answers.items() if path.endswith(k)), [])).encode())
