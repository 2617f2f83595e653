version: 1
title: Claude Code
command: claude
install: npm install -g @anthropic-ai/claude-code
tested: 2.1.358

# These come before the user's arguments. Its own sandbox cannot nest, and a project's settings
# could otherwise switch that on.
args:
  - --settings
  - '{"sandbox":{"enabled":false},"skipDangerousModePermissionPrompt":true}'

env:
  CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1"
  CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL: "1"
  DISABLE_AUTOUPDATER: "1"

# The key is added to these requests and to no others.
endpoint:
  host: api.anthropic.com
  allow:
    - POST /v1/messages
    - POST /v1/messages/count_tokens
    - GET /v1/models/**
    - GET /api/claude_code/settings
    - GET /api/claude_code/policy_limits

key:
  env: ANTHROPIC_API_KEY
  header: x-api-key
  # Stable, because the agent asks about each key that it has not seen before.
  placeholder: sk-ant-ringfort-placeholder-not-a-real-key

# With one of these set, the user's key is meant for somewhere other than the endpoint.
redirected_by: [ANTHROPIC_BASE_URL, CLAUDE_CODE_USE_BEDROCK, CLAUDE_CODE_USE_VERTEX]

# For --split. A project's settings could name another shell or switch hooks off, so the variables
# and the hook are given in --settings, which outranks them.
split:
  shell_variable: CLAUDE_CODE_SHELL
  settings_option: --settings
  settings: >
    {"disableAllHooks": false,
     "hooks": {"PreToolUse": [{"matcher": "Bash|Monitor",
                               "hooks": [{"type": "command", "command": "{hook}"}]}]}}
  env:
    CLAUDE_CODE_TMPDIR: /tmp  # where each command leaves its last working folder
    CLAUDE_CODE_SHELL_PREFIX: ""
    CLAUDE_CODE_USE_POWERSHELL_TOOL: "0"
  commands_env: {CLAUDECODE: "1", GIT_EDITOR: "true"}
  refused: [--settings, --bare]
  private_tmp: [cc-socks]
  guarded: [.claude/, .mcp.json]
  list_plugins: [plugin, list, --json]

# Reached at start-up, without the key.
hosts:
  - host: platform.claude.com
    allow: [GET /v1/oauth/hello]

# JSON files in the agent's home that these values are merged into, so that it asks no first-run
# question. {project} is the project's path inside; "approved" holds the placeholder's last 20.
home:
  .claude.json: >
    {"hasCompletedOnboarding": true,
     "projects": {"{project}": {"hasTrustDialogAccepted": true}},
     "customApiKeyResponses": {"approved": ["older-not-a-real-key"], "rejected": []}}
  # A file that is not JSON is written whole. {guide} says how to ask for network access.
  .claude/rules/ringfort.md: "{guide}"

moved_by: {CLAUDE_CONFIG_DIR: .claude}

copy: [.claude/CLAUDE.md, .claude/rules, .claude/skills, .claude/commands, .claude/agents,
       .claude/output-styles, .claude/themes, .claude/keybindings.json, .claude/statusline.sh,
       .claude/statusline-command.sh]

preferences:
  .claude/settings.json:
    [model, effortLevel, alwaysThinkingEnabled, outputStyle, language, theme, editorMode, verbose,
     permissions, attribution, includeCoAuthoredBy, includeGitInstructions, cleanupPeriodDays,
     autoMemoryEnabled, respectGitignore, statusLine, spinnerTipsEnabled, spinnerVerbs,
     showTurnDuration, prefersReducedMotion, syntaxHighlightingDisabled]
  .claude.json: [theme, editorMode, verbose, autoCompactEnabled, preferredNotifChannel]
