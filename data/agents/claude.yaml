version: 1
title: Claude Code
command: claude
install: npm install -g @anthropic-ai/claude-code
tested: 2.1.358

# These come before the user's arguments. Its own sandbox cannot nest, and a project's settings
# could otherwise switch that on, or have it try to sign in to a cloud from inside.
args:
  - --settings
  - >-
    {"sandbox":{"enabled":false},"skipDangerousModePermissionPrompt":true,
    "awsAuthRefresh":"","awsCredentialExport":"","gcpAuthRefresh":""}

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
       API_TIMEOUT_MS, BASH_*_TIMEOUT_MS, BASH_MAX_OUTPUT_LENGTH,
       ANTHROPIC_BEDROCK_REGION_PREFIX, ANTHROPIC_BEDROCK_SERVICE_TIER]
env_in: .claude/settings.json
managed_in: /etc/claude-code/managed-settings.json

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
  placeholder: &placeholder sk-ant-ringfort-placeholder-not-a-real-key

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

# In Claude Code's own order of preference, as are the keys of each. gcloud and az may print a cached
# token that has only five minutes left.
clouds:
  - title: Amazon Bedrock
    if: [CLAUDE_CODE_USE_BEDROCK, CLAUDE_CODE_USE_MANTLE]
    values:
      region: {from: [AWS_REGION, AWS_DEFAULT_REGION, "aws:region"], default: us-east-1,
               more: ANTHROPIC_SMALL_FAST_MODEL_AWS_REGION}
      profile: {from: AWS_PROFILE, default: "", also: "_.@+=,:/ "}
    pass: [CLAUDE_CODE_SKIP_BEDROCK_AUTH, CLAUDE_CODE_SKIP_MANTLE_AUTH, AWS_USE_FIPS_ENDPOINT]
    sets: {AWS_REGION: "{region}"}
    endpoints:
      - if: CLAUDE_CODE_USE_BEDROCK
        url: https://bedrock-runtime.{region}.amazonaws.com
        moved_by: ANTHROPIC_BEDROCK_BASE_URL
        service: bedrock
        # An ARN has a slash in it.
        allow: [POST /model/**/invoke, POST /model/**/invoke-with-response-stream,
                POST /model/**/count-tokens]
      - if: CLAUDE_CODE_USE_BEDROCK
        unless: AWS_USE_FIPS_ENDPOINT
        url: https://bedrock.{region}.amazonaws.com
        moved_by: ANTHROPIC_BEDROCK_BASE_URL
        service: bedrock
        allow: [GET /inference-profiles/**]
      - if: AWS_USE_FIPS_ENDPOINT
        url: https://bedrock-fips.{region}.amazonaws.com
        moved_by: ANTHROPIC_BEDROCK_BASE_URL
        service: bedrock
        allow: [GET /inference-profiles/**]
      - if: CLAUDE_CODE_USE_MANTLE
        url: https://bedrock-mantle.{region}.api.aws/anthropic
        moved_by: ANTHROPIC_BEDROCK_MANTLE_BASE_URL
        service: bedrock-mantle
        allow: &messages [POST /v1/messages, POST /v1/messages/count_tokens]
    keys:
      - {env: AWS_BEARER_TOKEN_BEDROCK}
      - {env: ANTHROPIC_AUTH_TOKEN,
         if: &skip_aws [CLAUDE_CODE_SKIP_BEDROCK_AUTH, CLAUDE_CODE_SKIP_MANTLE_AUTH]}
      - {env: ANTHROPIC_API_KEY, header: x-api-key, placeholder: *placeholder, if: *skip_aws}
      - {env: AWS_ACCESS_KEY_ID, sign: aws, unless: *skip_aws, command_in: awsCredentialExport}
      - {env: AWS_ACCESS_KEY_ID, sign: aws, unless: *skip_aws, if: AWS_PROFILE,
         command: [aws, configure, export-credentials, --profile, "{profile}"]}
      - {env: AWS_ACCESS_KEY_ID, sign: aws, unless: *skip_aws}
    tool:
      env: [AWS_PROFILE, AWS_CONFIG_FILE, AWS_SHARED_CREDENTIALS_FILE]
      files: {.aws: "", .aws/config: AWS_CONFIG_FILE, .aws/credentials: AWS_SHARED_CREDENTIALS_FILE,
              .aws/cli/alias: ""}
      check: [aws, sts, get-caller-identity, --region, "{region}"]
      refresh_in: awsAuthRefresh
      # Settings that it reads inside may name the profile too.
      home:
        .aws/credentials: |
          [{profile}]
          aws_access_key_id = ringfort-placeholder-AWS_ACCESS_KEY_ID
          aws_secret_access_key = ringfort-placeholder-AWS_SECRET_ACCESS_KEY
  - title: Microsoft Foundry
    if: CLAUDE_CODE_USE_FOUNDRY
    values:
      resource: {from: ANTHROPIC_FOUNDRY_RESOURCE}
    pass: [ANTHROPIC_FOUNDRY_RESOURCE, CLAUDE_CODE_SKIP_FOUNDRY_AUTH]
    endpoints:
      - url: https://{resource}.services.ai.azure.com/anthropic
        moved_by: ANTHROPIC_FOUNDRY_BASE_URL
        allow: *messages
    keys:
      - {env: ANTHROPIC_FOUNDRY_AUTH_TOKEN}
      - {env: ANTHROPIC_FOUNDRY_API_KEY, header: x-api-key}
      - {env: ANTHROPIC_AUTH_TOKEN, if: CLAUDE_CODE_SKIP_FOUNDRY_AUTH}
      - env: ANTHROPIC_FOUNDRY_AUTH_TOKEN
        unless: CLAUDE_CODE_SKIP_FOUNDRY_AUTH
        command: [az, account, get-access-token, --resource, "https://cognitiveservices.azure.com",
                  --query, accessToken, --output, tsv]
        lifetime: 4m
    tool:
      env: [AZURE_CONFIG_DIR]
      files: {.azure: AZURE_CONFIG_DIR}
      remedy: >-
        with the Azure CLI installed, run `az login` outside the sandbox; or set
        ANTHROPIC_FOUNDRY_API_KEY
  - title: Google Vertex AI
    if: CLAUDE_CODE_USE_VERTEX
    values:
      region: {from: CLOUD_ML_REGION, default: us-east5, more: VERTEX_REGION_CLAUDE_*}
      project:
        from: [ANTHROPIC_VERTEX_PROJECT_ID, "google:project_id", "google:quota_project_id",
               GCLOUD_PROJECT, GOOGLE_CLOUD_PROJECT]
        also: ".:"
      billing project: {from: [GOOGLE_CLOUD_QUOTA_PROJECT, "google:quota_project_id"], default: "",
                        also: ".:"}
    pass: [CLAUDE_CODE_SKIP_VERTEX_AUTH]
    sets: {CLOUD_ML_REGION: "{region}", ANTHROPIC_VERTEX_PROJECT_ID: "{project}"}
    endpoints:
      - url:
          global: https://aiplatform.googleapis.com/v1
          "??": https://aiplatform.{region}.rep.googleapis.com/v1
          "*": https://{region}-aiplatform.googleapis.com/v1
        moved_by: ANTHROPIC_VERTEX_BASE_URL
        allow:
          - POST /projects/{project}/locations/{region}/publishers/anthropic/models/*:rawPredict
          - POST /projects/{project}/locations/{region}/publishers/anthropic/models/*:streamRawPredict
    keys:
      - {env: ANTHROPIC_AUTH_TOKEN, if: CLAUDE_CODE_SKIP_VERTEX_AUTH}
      - {env: ANTHROPIC_API_KEY, header: x-api-key, placeholder: *placeholder,
         if: CLAUDE_CODE_SKIP_VERTEX_AUTH}
      - env: VERTEX_ACCESS_TOKEN
        unless: CLAUDE_CODE_SKIP_VERTEX_AUTH
        command: &gcloud [gcloud, auth, application-default, print-access-token]
        lifetime: 4m
    tool:
      env: [GOOGLE_APPLICATION_CREDENTIALS, CLOUDSDK_CONFIG]
      files:
        .config/gcloud: CLOUDSDK_CONFIG
        .config/gcloud/application_default_credentials.json: GOOGLE_APPLICATION_CREDENTIALS
      # It then looks for no credential of Google's, and asks no metadata server.
      sets: {CLAUDE_CODE_SKIP_VERTEX_AUTH: "1",
             ANTHROPIC_AUTH_TOKEN: ringfort-placeholder-VERTEX_ACCESS_TOKEN}
      header: "x-goog-user-project: {billing project}"
      check: *gcloud
      refresh_in: gcpAuthRefresh
      remedy: >-
        with the Google Cloud CLI installed, run `gcloud auth application-default login` outside the
        sandbox

# With one of these set, the key or login that --login names is meant for somewhere other than the
# endpoint. The last two are not among `clouds`, so they stop every run.
redirected_by: [CLAUDE_CODE_USE_BEDROCK, CLAUDE_CODE_USE_MANTLE, CLAUDE_CODE_USE_VERTEX,
                CLAUDE_CODE_USE_FOUNDRY, CLAUDE_CODE_USE_ANTHROPIC_AWS,
                CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD]
redirected_in:
  .claude/settings.json: [env.ANTHROPIC_BASE_URL, env.CLAUDE_CODE_USE_BEDROCK,
                          env.CLAUDE_CODE_USE_MANTLE, env.CLAUDE_CODE_USE_VERTEX,
                          env.CLAUDE_CODE_USE_FOUNDRY, env.CLAUDE_CODE_USE_ANTHROPIC_AWS,
                          env.CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD]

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
