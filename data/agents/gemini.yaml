version: 1
title: Gemini CLI
command: gemini
install: npm install -g @google/gemini-cli
tested: 0.72.0

env:
  GEMINI_CLI_TRUST_WORKSPACE: "true"
  GEMINI_SANDBOX: "false"
  GEMINI_TELEMETRY_ENABLED: "false"

endpoint:
  host: generativelanguage.googleapis.com
  allow:
    - POST /v1beta/models/*:generateContent
    - POST /v1beta/models/*:streamGenerateContent
    - POST /v1beta/models/*:countTokens

key:
  env: GEMINI_API_KEY
  header: x-goog-api-key

base_url: {env: GOOGLE_GEMINI_BASE_URL}
redirected_by: [GOOGLE_GENAI_USE_VERTEXAI]

home:
  .gemini/settings.json: >
    {"security": {"auth": {"selectedType": "gemini-api-key"}},
     "privacy": {"usageStatisticsEnabled": false},
     "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false}}
  .gemini/extensions/ringfort/gemini-extension.json: '{"name": "ringfort", "version": "1.0.0"}'
  .gemini/extensions/ringfort/GEMINI.md: "{guide}"

copy: [.gemini/GEMINI.md, .gemini/commands, .gemini/skills, .gemini/agents, .gemini/policies,
       .gemini/keybindings.json, .agents/skills]

preferences:
  .gemini/settings.json:
    [model, ui, output, context, general.vimMode, general.preferredEditor,
     general.defaultApprovalMode, general.checkpointing, general.sessionRetention, tools.allowed,
     tools.exclude, skills]
