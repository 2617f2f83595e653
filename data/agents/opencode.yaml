version: 1
title: OpenCode
command: opencode
install: npm install -g opencode-ai
tested: 1.19.5

env:
  OPENCODE_DISABLE_AUTOUPDATE: "1"
  OPENCODE_DISABLE_MODELS_FETCH: "1"
  OPENCODE_DISABLE_LSP_DOWNLOAD: "1"
  OPENCODE_DISABLE_DEFAULT_PLUGINS: "1"
  # Its own hosted provider is on without a key, and is not reachable.
  OPENCODE_CONFIG_CONTENT: >-
    {"autoupdate": false, "share": "disabled", "disabled_providers": ["opencode"],
    "instructions": ["/sandbox/.config/opencode/ringfort.md"]}

endpoint:
  host: api.anthropic.com
  allow: [POST /v1/messages]

key:
  env: ANTHROPIC_API_KEY
  header: x-api-key
  placeholder: sk-ant-ringfort-placeholder-not-a-real-key

base_url: {env: ANTHROPIC_BASE_URL, path: /v1}
redirected_in:
  .config/opencode/opencode.json: [provider.anthropic.options.baseURL]
  .config/opencode/opencode.jsonc: [provider.anthropic.options.baseURL]

home:
  .config/opencode/ringfort.md: "{guide}"
  # With these three it installs nothing from npm at a start.
  .config/opencode/node_modules/.keep: "\n"
  .config/opencode/package.json: '{"dependencies": {"@opencode-ai/plugin": "*"}}'
  .config/opencode/package-lock.json: >
    {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}

moved_by: {XDG_CONFIG_HOME: .config}

copy: [.config/opencode/AGENTS.md, .config/opencode/agent, .config/opencode/agents,
       .config/opencode/command, .config/opencode/commands, .config/opencode/skill,
       .config/opencode/skills, .config/opencode/themes, .claude/CLAUDE.md, .claude/skills,
       .agents/skills]

preferences:
  .config/opencode/opencode.json: &settings
    [model, small_model, default_agent, username, permission, tools, command, compaction, theme,
     keybinds, tui]
  .config/opencode/opencode.jsonc: *settings
  .config/opencode/tui.json: [theme, keybinds, scroll_speed, scroll_acceleration, diff_style]
