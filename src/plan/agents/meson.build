sources += {'plan/agents': files(
  'acp.c',
  'base_url.c',
  'catalog.c',
  'conversations.c',
  'entry.c',
  'installed.c',
  'login.c',
  'login_entry.c',
  'presets.c',
  'redirects.c',
  'settings.c',
  'split.c',
)}
