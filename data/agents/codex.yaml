version: 1
title: Codex
command: codex
install: npm install -g @openai/codex
tested: 0.177.3

# Its built-in provider does not read OPENAI_API_KEY, so it is given a copy of it that does. That
# keeps its name, since Codex resumes no conversation under another provider. Its own sandbox
# cannot nest, and its daemon would copy 400 MB into the home. Model discovery would send the key to
# chatgpt.com.
args:
  - --no-daemon
  - -c
  - model_provider="ringfort"
  - -c
  - >-
    model_providers.ringfort={name="OpenAI", base_url="https://api.openai.com/v1",
    env_key="OPENAI_API_KEY", supports_websockets=true}
  - -c
  - &headers >-
    model_providers.ringfort.env_http_headers={version="RINGFORT_CODEX_VERSION",
    OpenAI-Organization="OPENAI_ORGANIZATION", OpenAI-Project="OPENAI_PROJECT"}
  # So that it does not take up what a run with a login left in the home.
  - -c
  - cli_auth_credentials_store="ephemeral"
  - -c
  - sandbox_mode="danger-full-access"
  - -c
  - notice.hide_full_access_warning=true
  - -c
  - projects={"{project}"={trust_level="trusted"}}
  - -c
  - features.plugins=false
  - -c
  - features.apps=false
  - -c
  - features.api_key_model_discovery=false
  - -c
  - analytics.enabled=false
  - -c
  - feedback.enabled=false
  - -c
  - check_for_update_on_startup=false
  # A login shell would take its PATH from /etc/profile, and lose the user's toolchains.
  - -c
  - allow_login_shell=false
  - -c
  - developer_instructions={guide}

version_variable: RINGFORT_CODEX_VERSION
pass: [OPENAI_ORGANIZATION, OPENAI_PROJECT]

endpoint:
  host: api.openai.com
  allow:
    - POST /v1/responses
    - WEBSOCKET /v1/responses
    - POST /v1/responses/compact
    - POST /v1/alpha/search

key: &key
  env: OPENAI_API_KEY
  placeholder: sk-ringfort-placeholder-not-a-real-key

logins:
  - name: host
    title: your ChatGPT login
    endpoint:
      host: chatgpt.com
      allow:
        - POST /backend-api/codex/responses
        - WEBSOCKET /backend-api/codex/responses
        - POST /backend-api/codex/responses/compact
        - POST /backend-api/codex/alpha/search
        - POST /backend-api/codex/images/generations
        - POST /backend-api/codex/images/edits
        - GET /backend-api/codex/models
        - GET /backend-api/wham/accounts/check
        - GET /backend-api/wham/config/bundle # what a workspace's admin requires
        - GET /backend-api/wham/settings/user
        - GET /backend-api/wham/usage
        - GET /backend-api/wham/rate-limit-reset-credits
        - GET /backend-api/wham/security-setup
    key: {env: CHATGPT_ACCESS_TOKEN}
    args:
      - -c
      - >-
        model_providers.ringfort={name="OpenAI", requires_openai_auth=true, supports_websockets=true}
      - -c
      - *headers
      - -c
      - cli_auth_credentials_store="file"
    # In this mode it leaves refreshing to whoever gave it the token.
    home:
      .codex/auth.json: >
        {"auth_mode": "chatgptAuthTokens", "last_refresh": "2999-01-01T00:00:00Z",
         "tokens": {"access_token": "{$CHATGPT_ACCESS_TOKEN}", "refresh_token": "",
                    "id_token": "e30.{$CHATGPT_ID_CLAIMS}.unsigned",
                    "account_id": "{$CHATGPT_ACCOUNT_ID}"}}
    file:
      path: .codex/auth.json
      remedy: run `codex login` outside the sandbox
      token: tokens.access_token
      refresh_token: tokens.refresh_token
      refreshed_at: last_refresh
      token_url: https://auth.openai.com/oauth/token
      refresh_args: [debug, models]
      locks: ["{folder}/.ringfort-refresh.lock"] # Codex takes none while it asks
      write_flock: "{folder}/auth.lock"
      details: {CHATGPT_ACCOUNT_ID: tokens.account_id, CHATGPT_ID_CLAIMS: claims of tokens.id_token}
  - name: host-key
    title: the API key that Codex keeps
    key: *key
    file:
      path: .codex/auth.json
      remedy: run `codex login --with-api-key` outside the sandbox
      token: OPENAI_API_KEY
  - name: inside
    title: a sign-in inside the sandbox
    sign_in: choose the device code, or pass --publish 1455 for the browser
    endpoint:
      host: chatgpt.com
      allow:
        - POST /backend-api/codex/**
        - WEBSOCKET /backend-api/codex/responses
        - GET /backend-api/codex/models
        - GET /backend-api/wham/accounts/check
        - GET /backend-api/wham/config/bundle
        - GET /backend-api/wham/settings/user
        - GET /backend-api/wham/usage
        - GET /backend-api/wham/rate-limit-reset-credits
        - GET /backend-api/wham/security-setup
    hosts:
      - host: auth.openai.com
        allow: [POST /api/accounts/deviceauth/*, POST /oauth/token, POST /oauth/revoke]
    args: [-c, model_provider="openai", -c, cli_auth_credentials_store="file"]

# Few other servers speak its WebSocket protocol, and it takes seconds to give up on one.
base_url:
  env: OPENAI_BASE_URL
  path: /v1
  args:
    - -c
    - model_providers.ringfort.base_url="{base_url}"
    - -c
    - model_providers.ringfort.supports_websockets=false

# Azure, or any other provider that its settings describe.
clouds:
  - providers_in: .codex/config.toml
    profiles_in: .codex/*.config.toml
    allow: [POST /responses, WEBSOCKET /responses, POST /responses/compact, POST /alpha/search,
            GET /models]
    keep: [name, wire_api, request_max_retries, stream_max_retries, stream_idle_timeout_ms,
           websocket_connect_timeout_ms, supports_websockets, supports_standalone_web_search]
    args: [-c, features.api_key_model_discovery=true] # it then asks that provider

redirected_in:
  .codex/config.toml:
    [openai_base_url, model_provider=openai, "profiles.{profile}.model_provider=openai"]

# For --acp. The adapter's other modes would switch Codex's own sandbox on again.
acp:
  adapter: codex-acp
  install: npm install -g @agentclientprotocol/codex-acp
  agent_variable: CODEX_PATH
  env: {INITIAL_AGENT_MODE: agent-full-access}
  modes: false

# No setting stops it from fetching this at an interactive start.
hosts:
  - host: raw.githubusercontent.com
    allow: [GET /openai/codex/main/announcement_tip.toml]

# It finds them after a move by itself, through the link at the project's old path.
conversations:
  files: .codex/sessions/*/*/*/rollout-*.jsonl
  holding: '"role":"assistant"'
  resume: [resume, "{id}"]

moved_by: {CODEX_HOME: .codex}

copy: [.codex/AGENTS.md, .codex/AGENTS.override.md, .codex/prompts, .codex/rules, .codex/skills,
       .codex/agents, .codex/hooks, .codex/themes, .agents/skills]

preferences:
  .codex/config.toml: &preferences
    [model, review_model, model_reasoning_effort, model_reasoning_summary, model_verbosity,
     plan_mode_reasoning_effort, service_tier, personality, approval_policy, hide_agent_reasoning,
     web_search, tools, model_context_window, model_auto_compact_token_limit, compact_prompt,
     features.mcp_2026_07_28,
     features.image_generation, features.multi_agent, features.fast_mode, features.hooks,
     show_raw_agent_reasoning, file_opener, project_doc_max_bytes, project_doc_fallback_filenames,
     history, notice, tui, skills, plugins]
  .codex/*.config.toml: *preferences

with_files:
  .codex/config.toml: [hooks, notify, marketplaces]
  .codex/hooks.json: [hooks]

mcp:
  .codex/config.toml: [mcp_servers]
  .codex/plugins/cache/*/*/*/.mcp.json: [mcpServers]
# By itself it would give up on a call after a minute, while the person may still be asked.
mcp_server: '{"command": "{command}", "args": [], "startup_timeout_sec": 60, "tool_timeout_sec": 360}'

plugins:
  folders: [.codex/plugins/cache/*/*, .codex/.tmp/marketplaces/*]
  signs: [.agents/plugins/marketplace.json, .claude-plugin, .codex-plugin]
  args: [-c, features.plugins=true, -c, features.remote_plugin=false]

# With plugins on it would fetch a marketplace at each start, unless it cannot open this lock.
home:
  .codex/.tmp/plugins.sync.lock/README: "This folder keeps Codex from fetching a marketplace.\n"

local: [AGENTS.md, AGENTS.override.md, .codex/hooks, .codex/rules, .codex/skills, .agents/skills]

local_settings:
  .codex/config.toml: .codex/config.toml
  .codex/hooks.json: .codex/hooks.json
