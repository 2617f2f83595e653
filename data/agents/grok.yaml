version: 1
title: Grok
command: grok
install: npm install -g @xai-official/grok
tested: 1.0.41

env:
  GROK_SANDBOX: "off"
  GROK_FOLDER_TRUST: "0"
  GROK_DISABLE_AUTOUPDATER: "1"
  GROK_CHANGELOG_OFFLINE: "1"
  GROK_CRASH_HANDLER: "0"
  GROK_TELEMETRY_ENABLED: "0"
  GROK_FEEDBACK_ENABLED: "0"
  GROK_OFFICIAL_MARKETPLACE_AUTO_REGISTER: "0"
  DISABLE_ERROR_REPORTING: "1"

endpoint:
  host: api.x.ai
  allow:
    - POST /v1/responses
    - POST /v1/chat/completions
    - GET /v1/models
    - GET /v1/api-key # it checks the key, and asks for a login if it cannot

key:
  env: XAI_API_KEY
  placeholder: xai-ringfort-placeholder-not-a-real-key

base_url: {env: GROK_XAI_API_BASE_URL, path: /v1}
redirected_by: [GROK_MODELS_BASE_URL]

# It opens its connection early, with a request that needs no key.
hosts:
  - host: api.x.ai
    allow: [GET /]

home:
  .grok/rules/ringfort.md: "{guide}"
  .grok/managed_config.toml: |
    [cli]
    use_leader = false
    [features]
    remote_fetch = false
    managed_config = false

moved_by: {GROK_HOME: .grok}

copy: [.grok/AGENTS.md, .grok/rules, .grok/skills, .grok/commands, .grok/agents, .claude/CLAUDE.md,
       .claude/rules, .claude/skills, .claude/commands, .agents/skills]

preferences:
  .grok/config.toml: [models.default, models.default_reasoning_effort, ui, permission, compat]
