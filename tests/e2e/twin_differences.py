"""Each intended difference between inside and outside. docs/agents.md has the same list for agents, and
docs/walls.md for the system."""
import re
from pathlib import Path

from twin import Difference

GUIDE = (Path(__file__).parents[2] / "data/guide.md").read_text()


def asks(*places):
    """For all the facts of a request to one of these."""
    return [rf"^(request|header|body) \w+ {place}" for place in places]


# These hold for any program.
PLAIN_DIFFERENCES = [
    Difference(
        "Headers of the connection",
        "The gateway makes its own connection to each host. From a host that gets a key it asks for "
        "answers without compression, so that it can mask an echo of the key",
        inside=["^header .* accept-encoding: identity"],
        outside=["^header .* (accept-encoding|sec-websocket-extensions|connection): "]),
]

DIFFERENCES = [
    *PLAIN_DIFFERENCES,
    Difference(
        "The guide",
        "The agent is told how to ask for a host, how its files and git work, and what its limits are",
        inside=[*(re.escape(line.strip()) for line in GUIDE.splitlines() if line.strip()),
                "ringfort(.md|/GEMINI.md)", "said: (generic.)?developer_instructions$",
                # What each puts around instructions.
                "said: Codebase and user instructions are shown", "said: As you answer the user's questions",
                "said: Follow these instructions exactly", "</?(extension|loaded|project)_context>",
                "</project_instructions>", "Project-specific instructions and guidelines"]),
    Difference(
        "The remote `host`",
        "Your repository is a remote inside, so Codex lists it among the project's remotes",
        inside=[r"associated_remote_urls\.host: /\.ringfort/host/"]),
    Difference(
        "Telemetry and feedback",
        "They are off. Claude Code then also goes without its feature flags, as it does outside under "
        "`DISABLE_TELEMETRY`, so some of its prompts, tools and defaults can differ",
        inside=["analytics_enabled: False", "Text inside <pasted_content> tags",
                "about the user and their project", "The user's email address is"],
        outside=["analytics_enabled: True", "The user's email address is",
                 "x-gemini-api-privileged-user-id",
                 *asks("api.anthropic.com/api/(eval|event_logging|claude_code/organizations/metrics_enabled)",
                       "ab.chatgpt.com", "chatgpt.com/backend-api/codex/analytics-events",
                       "play.googleapis.com", r"telemetry\.\w+\.githubcopilot.com",
                       r"\S+\.rum\.aliyuncs.com")]),
    Difference(
        "Updates",
        "No agent looks for one, since it cannot change its own installation",
        outside=asks(r"mirror.test/(npm|opencode-ai/|@google|@xai)",
                     "api.github.com/repos/openai/codex/releases", "x.ai/cli/changelogs",
                     "api.github.com/repos/github/copilot-cli/releases")),
    Difference(
        "Plugins",
        "No marketplace is fetched, and OpenCode installs nothing from npm at its start",
        outside=asks("downloads.claude.ai/claude-code-releases/plugins", r"(api.)?github.com/.*plugins",
                     "chatgpt.com/backend-api/(ps/)?plugins", "mirror.test/@opencode-ai")),
    Difference(
        "Connectors, apps and artifacts",
        "They would act on your whole account, so they are off, and Claude Code's scratchpad with them",
        outside=[*asks("chatgpt.com/backend-api/ps/mcp",
                       "api.anthropic.com/(api/artifacts|api/frame/|v1/mcp_servers)"),
                 "^body .*[Aa]rtifact", "Scratchpad directory", "MCP servers are still connecting",
                 "served by one of these servers"]),
    Difference(
        "Codex's own sandbox",
        "It is off, which is what `--dangerously-bypass-approvals-and-sandbox` does to it outside. Its web "
        "search is then live, unless your `web_search` is `disabled`"),
    Difference(
        "Codex's models, with an API key",
        "It uses its built-in list, since asking for a newer one would send the key to chatgpt.com",
        outside=asks(r"chatgpt.com/backend-api/codex/models")),
    Difference(
        "Codex's titles, with `--login host`",
        "Your model names the conversation, in one short request. Outside, a small model does. Codex keeps "
        "that for its built-in provider, under which the sandbox's earlier conversations would not resume",
        inside=asks(r"chatgpt.com/\S+#title"), outside=asks(r"chatgpt.com/\S+#title")),
    Difference(
        "Claude Code's login to Google",
        "`gcloud` makes the token outside, so [on Vertex](clouds.md#limits-for-agents) it checks no model at "
        "its start",
        outside=[r"^\w+ POST oauth2.googleapis.com/token", r"^\w+ POST \S+:rawPredict"]),
    Difference(
        "Copilot CLI's use of GitHub",
        "Its built-in MCP servers, memory, tabs and export of conversations are off, since they would use "
        "your token for more than the model. Its search of GitHub's index of your code goes without "
        "the token",
        outside=asks(r"\S+githubcopilot.com/(mcp/|agents/swe/internal/memory)")),
    Difference(
        "Gemini CLI's account, with `--login host`",
        "Your token goes only to the model's API, so it does not check the token or learn your "
        "e-mail address",
        inside=["userinfo authorization: Bearer ringfort-placeholder"],
        outside=["userinfo authorization: ", *asks("oauth2.googleapis.com/tokeninfo")]),
]


def probed(name, reason, *labels):
    """test_walls.py has a probe for each label."""
    patterns = [f"^output 0: {label}:" for label in labels]
    return Difference(name, reason, patterns, patterns)


SYSTEM_DIFFERENCES = [
    probed("The user and the machine's name",
           "You are `sandbox` on `ringfort`. The only other accounts are `root` and `nobody`, who seems to "
           "own every file that is not yours. A change to any other id fails with \"Invalid argument\"",
           "user", "machine", "accounts"),
    probed("Root",
           "No program gains privileges, and the system is read-only. Install packages on the host, or use "
           "`--image`", "privileges", "system"),
    probed("Variables",
           "Only those of your terminal, locale, time zone and toolchains come in; `env.pass` names more. "
           "Some are added, most of them to make programs trust the gateway. `PATH` gains "
           "`/etc/ringfort-wrappers`", "variable", "wrappers"),
    probed("Your home and other folders",
           "The home is the sandbox's own, without your dotfiles. `--read` and `--write` show any path",
           "dotfile"),
    probed("`/tmp`, the home and the project",
           "They are separate mounts, so no hard link or `rename` crosses between them. `mv` copies",
           "link"),
    probed("`/run` and `/var`",
           "`/run` is empty and read-only, so there is no system or session bus, ssh agent, display or "
           "`/var/lock`. Of `/var`, you see the package database and the data of TeX, GHC, gems and aspell. "
           "`files.sockets` and `--read` show more", "var"),
    probed("`/dev`, `/sys` and `/proc`",
           "There is no GPU, KVM, FUSE, sound or USB device, `/sys` describes only the processors, and "
           "`/proc` only the sandbox's processes", "sys", "first"),
    probed("`localhost`",
           "It is the sandbox's own, and so is each name that your `/etc/hosts` gives to it, unless a rule "
           "lists that name. `--host-port` and `--publish` join ports", "port"),
    probed("Sockets",
           "There are Unix, TCP, UDP and route netlink sockets, and no others. So `ping` fails, and `ss` "
           "complains before it reads `/proc`", "netlink"),
    probed("Namespaces and the kernel's other tools",
           "No user namespace or mount can be made, so Podman, bubblewrap and FUSE do not work. Nor do "
           "io_uring, BPF, `perf` and the kernel's keyrings. Debuggers and `strace` do. Chromium "
           "[runs without its own sandbox](browsers.md)", "namespace"),
    probed("Sockets of i386 programs",
           "One that makes its sockets through `socketcall`, as Debian's 32-bit C library does, gets "
           "\"Function not implemented\". The direct call works"),
]

# Ids and durations that the agents make up.
NOISE = [
    # What is asked for in the background may not be before a short run ends. A refusal still shows.
    (r"(?m)^(request|header) \w+ \S*(CHANGELOG.md|announcement_tip|model-catalog|server-urls|api/hello|"
     r"v1/api-key|wham/(security-setup|rate-limit-reset|usage|settings)).*", ""),
    # Codex's first requests race with its naming itself.
    (r"(?m)^header GET \S*/(codex/models|wham/)\S* (user-agent|originator): .*", ""),
    # It asks git about the project in the background, and sends what it has so far.
    (r"(?m)^\w+ GET \S+(#title .*\.workspaces\.| .*\.has_changes: ).*", ""),
    # Gemini CLI loads its own skills side by side.
    (r"'(skill-creator|antigravity-support)'", "'ITS SKILL'"),
    (r"&program_badges=1|(?<=device_id: )\w+", ""),
    (r"(?<=cch=)\w+|(?<=wf_)[\w-]+|(?<=proj-)\w\w \[\w+\]|(?<=/tmp/claude-)\d+|\bses_\w+", "ID"),
    (r"( traceparent| b3|tool-durations): .*", r"\1"),
    (r"(\bID: |task_id: |task:? |tasks/|<task-id>|agentId: |agent-id: |to: '|job |chunk_id: |subagent_id: )"
     r"[0-9a-z]{6,17}\b", r"\1ID"),
    (r"(?m)(said: |result 13: )([0-9a-f]{6,8}\b|[bw][0-9a-z]{8}$|\d[\d.e-]*$)", r"\1ID"),
    (r"(duration_ms|PID|PGID|wall_time_seconds|session_id|imeUsedSeconds)\W+[\d.e-]+", r"\1 N"),
]
