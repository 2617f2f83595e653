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

# CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC would also cost the account's models and fast mode.
env:
  CLAUDE_CODE_DISABLE_ARTIFACT: "1" # artifacts and connectors act on the whole account
  ENABLE_CLAUDEAI_MCP_SERVERS: "false"
  DISABLE_TELEMETRY: "1"
  DISABLE_ERROR_REPORTING: "1"
  DISABLE_FEEDBACK_COMMAND: "1"
  CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL: "1"
  DISABLE_AUTOUPDATER: "1"

# What chooses the model, and what it is asked for and costs. None of these holds a secret.
pass: [ANTHROPIC_MODEL, ANTHROPIC_*_MODEL, ANTHROPIC_*_MODEL_*, ANTHROPIC_BETAS, CLAUDE_CODE_*_MODEL,
       CLAUDE_CODE_SUBAGENT_MODEL_FORCE, CLAUDE_CODE_NO_MODEL_FALLBACK, CLAUDE_CODE_EFFORT_LEVEL,
       CLAUDE_CODE_MAX_*, MAX_THINKING_TOKENS, MAX_MCP_OUTPUT_TOKENS, CLAUDE_CODE_AUTO_COMPACT_WINDOW,
       CLAUDE_AUTOCOMPACT_PCT_OVERRIDE, DISABLE_AUTO_COMPACT, DISABLE_COMPACT, CLAUDE_CODE_DISABLE_*,
       DISABLE_INTERLEAVED_THINKING, DISABLE_PROMPT_CACHING*, ENABLE_PROMPT_CACHING*,
       FORCE_PROMPT_CACHING*, CLAUDE_CODE_*PROMPT_CACHE_TTL,
       CLAUDE_CODE_ATTRIBUTION_HEADER, CLAUDE_CODE_ENABLE_GATEWAY_MODEL_DISCOVERY, ENABLE_TOOL_SEARCH,
       API_TIMEOUT_MS, BASH_*_TIMEOUT_MS, BASH_MAX_OUTPUT_LENGTH]
env_in: .claude/settings.json

headers:
  env: ANTHROPIC_CUSTOM_HEADERS
  separator: line
  plain: [anthropic-beta, anthropic-version]

# The key is added to these requests and to no others.
endpoint:
  host: api.anthropic.com
  allow:
    - POST /v1/messages
    - POST /v1/messages/count_tokens
    - GET /v1/models/**
    - GET /api/claude_code/settings
    - GET /api/claude_code/policy_limits
    - POST /api/oauth/org # these two name the key's organization, for forceLoginOrgUUID
    - POST /api/oauth/validate
    - GET /api/oauth/profile # a subscription's plan
    - GET /api/oauth/usage
    - GET /api/claude_code_grove # whether a notice about privacy is due
    - GET /api/oauth/organizations/*/referral/eligibility # whether it has guest passes
    - GET /api/claude_cli/bootstrap # the account's models
    - GET /api/claude_code_penguin_mode # whether it may use fast mode

key:
  env: ANTHROPIC_API_KEY
  header: x-api-key
  # Stable, because the agent asks about each key that it has not seen before.
  placeholder: sk-ant-ringfort-placeholder-not-a-real-key

# In Claude Code's own order of preference.
logins:
  - name: bearer
    title: your bearer token
    before_key: true
    key: {env: ANTHROPIC_AUTH_TOKEN}
  - name: setup-token
    title: your subscription's token
    subscription: true
    prefix: sk-ant-oat
    key: &oauth
      env: CLAUDE_CODE_OAUTH_TOKEN
      placeholder: sk-ant-oat01-ringfort-placeholder-not-a-real-token
  - name: host
    title: your Claude Code login
    key: *oauth
    env: {CLAUDE_CODE_OAUTH_SCOPES: "user:inference user:profile"}
    file:
      path: .claude/.credentials.json
      remedy: run `claude auth login` outside the sandbox
      token: claudeAiOauth.accessToken
      refresh_token: claudeAiOauth.refreshToken
      expires_ms: claudeAiOauth.expiresAt
      token_url: https://platform.claude.com/v1/oauth/token
      # `auth status` refreshes too, but leaves after 8 s, and would lose a slow answer.
      refresh_args: [mcp, list]
      locks: ["{folder}/.oauth_refresh.lock", "{folder}.lock"]
      write_lock: "{folder}/.storage-write.lock"
      details:
        CLAUDE_CODE_SUBSCRIPTION_TYPE: claudeAiOauth.subscriptionType
        CLAUDE_CODE_RATE_LIMIT_TIER: claudeAiOauth.rateLimitTier
  - name: inside
    title: a sign-in inside the sandbox
    sign_in: type /login, open the address that it shows, and paste the code back
    hosts:
      - host: platform.claude.com
        allow: [POST /v1/oauth/token, POST /v1/oauth/token/revoke]
      - host: api.anthropic.com
        allow: [GET /api/oauth/profile, GET /api/oauth/claude_cli/roles, GET /api/oauth/usage,
                GET /api/organization/claude_code_first_token_date, GET /api/claude_code_grove,
                GET /api/oauth/organizations/*/referral/eligibility]

# It would else go on to ask api.anthropic.com about the account, with the gateway's key.
base_url:
  env: ANTHROPIC_BASE_URL
  sets: {CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1"}

# With one of these set, the user's key is meant for somewhere other than the endpoint.
redirected_by: [CLAUDE_CODE_USE_BEDROCK, CLAUDE_CODE_USE_VERTEX, CLAUDE_CODE_USE_FOUNDRY]
redirected_in:
  .claude/settings.json: [env.ANTHROPIC_BASE_URL, env.CLAUDE_CODE_USE_BEDROCK,
                          env.CLAUDE_CODE_USE_VERTEX, env.CLAUDE_CODE_USE_FOUNDRY]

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

# For --acp. The adapter would otherwise run a Claude Code of its own, without `args`.
acp:
  adapter: claude-agent-acp
  install: npm install -g @agentclientprotocol/claude-agent-acp
  agent_variable: CLAUDE_CODE_EXECUTABLE

# Reached without the key.
hosts:
  - host: api.anthropic.com
    allow:
      - GET /api/web/domain_info # WebFetch asks whether a site is safe
      - HEAD /api/hello # opens the connection early
      - GET /api/directory/server-urls # the list of known MCP servers
  - host: platform.claude.com
    allow: [GET /v1/oauth/hello]
  - host: downloads.claude.ai
    allow: [GET /model-catalog/v1/*]
  - host: raw.githubusercontent.com
    allow: [GET /anthropics/claude-code/refs/heads/main/CHANGELOG.md]

# JSON files in the agent's home that these values are merged into, so that it asks no first-run
# question. {project} is the project's path inside; "approved" holds the placeholder's last 20.
home:
  .claude.json: >
    {"hasCompletedOnboarding": true,
     "projects": {"{project}": {"hasTrustDialogAccepted": true}},
     "customApiKeyResponses": {"approved": ["older-not-a-real-key"], "rejected": []}}
  # A file that is not JSON is written whole. {guide} says how to ask for network access.
  .claude/rules/ringfort.md: "{guide}"

conversations:
  files: .claude/projects/*/*.jsonl
  holding: '"type":"assistant"'
  resume: [--resume, "{id}"]
  folders: .claude/projects/{dashes}
  paths_in: [.claude.json]

moved_by: {CLAUDE_CONFIG_DIR: [.claude, .claude.json]}

copy: [.claude/CLAUDE.md, .claude/rules, .claude/skills, .claude/commands, .claude/agents,
       .claude/hooks, .claude/output-styles, .claude/themes, .claude/keybindings.json,
       .claude/statusline.sh, .claude/statusline-command.sh, .config/ccstatusline]

preferences:
  .claude/settings.json:
    [model, availableModels, modelOverrides, fallbackModel, advisorModel, fastMode,
     autoCompactWindow, skipWebFetchPreflight, effortLevel, alwaysThinkingEnabled, outputStyle,
     language, theme, editorMode, verbose, permissions, attribution, includeCoAuthoredBy,
     includeGitInstructions, cleanupPeriodDays, autoMemoryEnabled, respectGitignore,
     spinnerTipsEnabled, spinnerVerbs, showTurnDuration, prefersReducedMotion,
     syntaxHighlightingDisabled, agent, autoMode, claudeMdExcludes, plansDirectory, skillOverrides,
     disableAllHooks, enabledPlugins, extraKnownMarketplaces, pluginConfigs,
     enableAllProjectMcpServers, enabledMcpjsonServers, disabledMcpjsonServers]
  .claude.json:
    [theme, editorMode, verbose, autoCompactEnabled, preferredNotifChannel,
     "projects.{project}.allowedTools", "projects.{project}.disabledMcpServers",
     "projects.{project}.enabledMcpjsonServers", "projects.{project}.disabledMcpjsonServers",
     "projects.{project}.hasClaudeMdExternalIncludesApproved"]
  .claude/plugins/installed_plugins.json: ["*"]

with_files:
  .claude/settings.json: [hooks, statusLine, subagentStatusLine, fileSuggestion]
  .claude/plugins/known_marketplaces.json: ["*"]

mcp:
  .claude.json: [mcpServers, "projects.{project}.mcpServers"]
  .claude/plugins/cache/*/*/*/.mcp.json: [mcpServers, "*"]

plugins:
  folders: [.claude/plugins/cache/*/*/*, .claude/plugins/marketplaces/*]
  signs: [.claude-plugin]

local: [CLAUDE.md, CLAUDE.local.md, .claude/CLAUDE.md, .claude/rules, .claude/skills,
        .claude/commands, .claude/agents, .claude/hooks]

local_settings:
  .claude/settings.json: .claude/settings.json
  .claude/settings.local.json: .claude/settings.json
  .mcp.json: .claude.json
