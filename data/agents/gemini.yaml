version: 1
title: Gemini CLI
command: gemini
install: npm install -g @google/gemini-cli
tested: 0.72.0

env:
  GEMINI_CLI_TRUST_WORKSPACE: "true"
  GEMINI_SANDBOX: "false"
  GEMINI_TELEMETRY_ENABLED: "false"

pass: [GEMINI_MODEL, GOOGLE_CLOUD_PROJECT, GOOGLE_CLOUD_PROJECT_ID]
headers: {env: GEMINI_CLI_CUSTOM_HEADERS, separator: comma}

endpoint:
  host: generativelanguage.googleapis.com
  allow:
    - POST /v1beta/models/*:generateContent
    - POST /v1beta/models/*:streamGenerateContent
    - POST /v1beta/models/*:countTokens

key:
  env: GEMINI_API_KEY
  header: x-goog-api-key

logins:
  - name: host
    title: your Google login
    endpoint: &code_assist
      host: cloudcode-pa.googleapis.com
      allow:
        - POST /v1internal:loadCodeAssist
        - POST /v1internal:onboardUser
        - POST /v1internal:generateContent
        - POST /v1internal:streamGenerateContent
        - POST /v1internal:countTokens
        - POST /v1internal:retrieveUserQuota
        - POST /v1internal:listExperiments
        - POST /v1internal:fetchAdminControls
        - GET /v1internal:getCodeAssistGlobalUserSetting
        - GET /v1internal/operations/**
    key: {env: GOOGLE_CLOUD_ACCESS_TOKEN}
    hosts:
      - &account {host: www.googleapis.com, allow: [GET /oauth2/v2/userinfo]}
    env: {GOOGLE_GENAI_USE_GCA: "true", NO_BROWSER: "true"}
    home: &google
      .gemini/settings.json: '{"security": {"auth": {"selectedType": "oauth-personal"}}}'
    file:
      path: .gemini/oauth_creds.json
      remedy: run `gemini` outside the sandbox and sign in with Google
      token: access_token
      refresh_token: refresh_token
      expires_ms: expiry_date
      token_url: https://oauth2.googleapis.com/token
      refresh_args: [--list-sessions]
      locks: ["{folder}/.ringfort-refresh.lock"]
  - name: inside
    title: a sign-in inside the sandbox
    sign_in: open the address that it shows, and paste the code back
    endpoint: *code_assist
    hosts:
      - *account
      - {host: oauth2.googleapis.com, allow: [POST /token, POST /tokeninfo]}
    env: {NO_BROWSER: "true"}
    home: *google

acp: {args: [--acp]}

base_url: {env: GOOGLE_GEMINI_BASE_URL}
redirected_by: [GOOGLE_GENAI_USE_VERTEXAI]

home:
  .gemini/settings.json: >
    {"security": {"auth": {"selectedType": "gemini-api-key"}},
     "privacy": {"usageStatisticsEnabled": false},
     "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false}}
  .gemini/extensions/ringfort/gemini-extension.json: '{"name": "ringfort", "version": "1.0.0"}'
  .gemini/extensions/ringfort/GEMINI.md: "{guide}"

conversations:
  files: .gemini/tmp/*/chats/session-*
  holding: '"type":"gemini"'
  resume: [--resume, "{id}"]
  paths_in: [.gemini/projects.json, .gemini/*/*/.project_root]

moved_by: {GEMINI_CLI_HOME: ""} # it stands for the home itself

copy: [.gemini/GEMINI.md, .gemini/commands, .gemini/skills, .gemini/agents, .gemini/policies,
       .gemini/hooks, .gemini/keybindings.json, .agents/skills]

preferences:
  .gemini/settings.json:
    [model, modelConfigs, agents.overrides, general.plan, ui, output, context,
     general.vimMode, general.preferredEditor,
     general.defaultApprovalMode, general.checkpointing, general.sessionRetention, tools.allowed,
     tools.exclude, tools.core, skills, hooksConfig, mcp.allowed, mcp.excluded]
  .gemini/extensions/extension-enablement.json: ["*"]
  .gemini/mcp-server-enablement.json: ["*"]

with_files:
  .gemini/settings.json: [hooks, tools.discoveryCommand, tools.callCommand]

mcp:
  .gemini/settings.json: [mcpServers]
  .gemini/extensions/*/gemini-extension.json: [mcpServers]

plugins:
  folders: [.gemini/extensions/*]

local: [GEMINI.md, .gemini/commands, .gemini/skills, .gemini/agents, .gemini/policies,
        .gemini/hooks]

local_settings:
  .gemini/settings.json: .gemini/settings.json
