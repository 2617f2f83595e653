version: 1
title: GitHub Copilot CLI
command: copilot
install: npm install -g @github/copilot
tested: 1.0.102

# Its built-in MCP servers would read your repositories with the token, and an export would put the
# conversation on GitHub.
args: [--disable-builtin-mcps, --disable-client-telemetry, --no-remote-export]

env:
  COPILOT_AUTO_UPDATE: "false"
  COPILOT_SETUP_TERMINAL: "false"

pass: [COPILOT_MODEL, COPILOT_AUTO_TIER, COPILOT_ALLOW_ALL, USE_BUILTIN_RIPGREP, USE_TGREP]

# The token may open all of an account's repositories, so it goes with these requests alone. GitHub's
# answer to the first request for the account says which of the other hosts is the plan's.
endpoint:
  - host: api.githubcopilot.com
    allow: &model
      - GET /models
      - POST /models/session # these three let it choose a model
      - POST /models/session/intent
      - POST /auto
      - POST /chat/completions
      - POST /responses
      - WEBSOCKET /responses
      - POST /v1/messages
      - GET /agents/swe/custom-agents/*/* # the sub-agents that an organization defines
  - {host: api.individual.githubcopilot.com, allow: *model}
  - {host: api.business.githubcopilot.com, allow: *model}
  - {host: api.enterprise.githubcopilot.com, allow: *model}
  - host: api.github.com
    allow:
      - GET /copilot_internal/user
      - GET /copilot_internal/managed_settings # these three are what an organization requires
      - GET /copilot_internal/content_exclusion
      - GET /copilot_internal/team_customizations

# It passes over a token of any other shape.
key:
  env: COPILOT_GITHUB_TOKEN
  placeholder: github_pat_ringfort_placeholder_for_copilot

logins:
  - name: gh-token
    title: your GitHub token
    key: {env: GH_TOKEN, placeholder: github_pat_ringfort_placeholder_for_gh}
  - name: github-token
    title: your GitHub token
    key: {env: GITHUB_TOKEN, placeholder: github_pat_ringfort_placeholder_for_github}

redirected_by: [COPILOT_PROVIDER_BASE_URL, COPILOT_API_URL, COPILOT_GH_HOST, GH_HOST]

home:
  .copilot/config.json: '{"trustedFolders": ["{project}"]}'
  .copilot/settings.json: '{"memory": false, "tabs": {"enabled": false}}'
  .copilot/instructions/ringfort.instructions.md: "{guide}"

conversations:
  files: .copilot/session-state/*/events.jsonl
  holding: '"type":"assistant.message"'
  resume: ["--resume={id}"]

moved_by: {COPILOT_HOME: .copilot}

copy: [.copilot/hooks, .copilot/copilot-instructions.md, .copilot/instructions, .copilot/skills, .copilot/agents,
       .agents/skills]

preferences:
  .copilot/settings.json:
    [model, effortLevel, contextTier, autoTier, subagents, continueOnAutoMode, stayInAutopilot,
     defaultMode, defaultPermissionMode, allowedUrls, deniedUrls, includeCoAuthoredBy, experimental,
     theme, banner, bannerStyle, beep, beepOnSchedule, compactPaste, copyOnSelect, mouse,
     renderMarkdown, inlineImages, scrollbar, respectGitignore, screenReader, showTipsOnStartup,
     stream, streamerMode, terminalProgress, updateTerminalTitle]

with_files:
  .copilot/settings.json: [hooks, disableAllHooks, statusLine]
  .copilot/hooks/*.json: ["*"]
  .copilot/lsp-config.json: [lspServers]

mcp:
  .copilot/mcp-config.json: [mcpServers]
mcp_server: '{"type": "local", "command": "{command}", "args": [], "tools": ["*"]}'

local: [.github/copilot-instructions.md, .github/instructions, .github/agents, .github/skills,
        .github/hooks]

local_settings:
  .github/copilot/settings.local.json: .copilot/settings.json
