version: 1
title: OpenCode
command: opencode
install: npm install -g opencode-ai
tested: 1.19.5

env:
  OPENCODE_DISABLE_AUTOUPDATE: "1"
  OPENCODE_DISABLE_LSP_DOWNLOAD: "1"
  # Its own hosted provider is on without a key, and is not reachable.
  OPENCODE_CONFIG_CONTENT: >-
    {"autoupdate": false, "share": "disabled", "disabled_providers": ["opencode"],
    "instructions": ["/sandbox/.config/opencode/ringfort.md"]}

pass: [OPENCODE_PERMISSION, OPENCODE_DISABLE_AUTOCOMPACT, OPENCODE_DISABLE_PRUNE,
       OPENCODE_DISABLE_CLAUDE_CODE*, OPENCODE_EXPERIMENTAL_OUTPUT_TOKEN_MAX,
       OPENCODE_EXPERIMENTAL_BASH_DEFAULT_TIMEOUT_MS]

endpoint:
  host: api.anthropic.com
  allow: [POST /v1/messages]

key: &key
  env: ANTHROPIC_API_KEY
  header: x-api-key
  placeholder: sk-ant-ringfort-placeholder-not-a-real-key

logins:
  - name: host-key
    title: the Anthropic key that OpenCode keeps
    key: *key
    file:
      path: &auth .local/share/opencode/auth.json
      remedy: run `opencode auth login` outside the sandbox
      token: anthropic.key
  - name: openai
    title: your OpenAI key
    other_provider: true
    endpoint:
      host: api.openai.com
      allow: [POST /v1/responses]
    key: {env: OPENAI_API_KEY}
    redirected_by: [OPENAI_BASE_URL]
    redirected_in: [provider.openai.options.baseURL]
    file: {path: *auth, token: openai.key}
  - name: google
    title: your Google key
    other_provider: true
    endpoint:
      host: generativelanguage.googleapis.com
      allow: [POST /v1beta/models/*:generateContent, POST /v1beta/models/*:streamGenerateContent]
    key: {env: GOOGLE_GENERATIVE_AI_API_KEY, header: x-goog-api-key}
    redirected_in: [provider.google.options.baseURL]
    file: {path: *auth, token: google.key}
  - name: xai
    title: your xAI key
    other_provider: true
    endpoint:
      host: api.x.ai
      allow: [POST /v1/responses, POST /v1/chat/completions]
    key: {env: XAI_API_KEY}
    redirected_in: [provider.xai.options.baseURL]
    file: {path: *auth, token: xai.key}
  - name: openrouter
    title: your OpenRouter key
    other_provider: true
    endpoint:
      host: openrouter.ai
      allow: [POST /api/v1/chat/completions]
    key: {env: OPENROUTER_API_KEY}
    redirected_in: [provider.openrouter.options.baseURL]
    file: {path: *auth, token: openrouter.key}
  - name: inside
    title: a sign-in to ChatGPT inside the sandbox
    sign_in: type /connect, and choose OpenAI and the headless method
    endpoint: {host: chatgpt.com, allow: [POST /backend-api/codex/responses]}
    hosts:
      - host: auth.openai.com
        allow: [POST /api/accounts/deviceauth/*, POST /oauth/token]
    file:
      path: *auth
      unusable: >-
        only the API keys of those providers and of Anthropic are taken from it. A subscription
        there stays on the host, and any other provider needs a catalog entry of your own

base_url: {env: ANTHROPIC_BASE_URL, path: /v1}
redirected_in:
  .config/opencode/opencode.json: [provider.anthropic.options.baseURL]
  .config/opencode/opencode.jsonc: [provider.anthropic.options.baseURL]

# Its list of models, without which it knows only those that are older than itself.
hosts:
  - host: models.opencode.ai
    allow: [GET /api.json]

home:
  .config/opencode/ringfort.md: "{guide}"
  # With these three it installs nothing from npm at a start.
  .config/opencode/node_modules/.keep: "\n"
  .config/opencode/package.json: '{"dependencies": {"@opencode-ai/plugin": "*"}}'
  .config/opencode/package-lock.json: >
    {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}

conversations:
  files: .local/share/opencode/opencode.db*
  holding: '"role":"assistant"'
  resume: [--continue]
  move:
    - db
    - >-
      UPDATE session SET directory = {new} || substr(directory, length({old}) + 1)
      WHERE instr(directory || '/', {old} || '/') = 1
      AND (instr(directory || '/', {new} || '/') != 1 OR length({new}) < length({old}))

moved_by: {XDG_CONFIG_HOME: .config, XDG_DATA_HOME: .local/share, XDG_CACHE_HOME: .cache}

copy: [.config/opencode/AGENTS.md, .config/opencode/agent, .config/opencode/agents,
       .config/opencode/command, .config/opencode/commands, .config/opencode/skill,
       .config/opencode/skills, .config/opencode/plugin, .config/opencode/plugins,
       .config/opencode/tool, .config/opencode/tools, .config/opencode/themes, .claude/CLAUDE.md,
       .claude/skills, .agents/skills]

preferences:
  .config/opencode/opencode.json: &settings
    [model, small_model, default_agent, username, permission, tools, compaction, theme, keybinds,
     tui]
  .config/opencode/opencode.jsonc: *settings
  .config/opencode/tui.json: [theme, keybinds, scroll_speed, scroll_acceleration, diff_style]

with_files:
  .config/opencode/opencode.json: &naming [agent, command, instructions, plugin, formatter, lsp]
  .config/opencode/opencode.jsonc: *naming

mcp:
  .config/opencode/opencode.json: [mcp]
  .config/opencode/opencode.jsonc: [mcp]
mcp_server: '{"type": "local", "command": ["{command}"], "timeout": 360000}'

plugins:
  folders: [.config/opencode/node_modules, .cache/opencode/packages/*]

local: [AGENTS.md, CLAUDE.md, .opencode/agent, .opencode/agents, .opencode/command,
        .opencode/commands, .opencode/skills, .opencode/plugin, .opencode/plugins]

local_settings:
  opencode.json: .config/opencode/opencode.json
  opencode.jsonc: .config/opencode/opencode.jsonc
