sources += {'plan/personal': files(
  'copies.c',
  'mcp.c',
  'mcp_local.c',
  'named.c',
  'personal.c',
  'preferences.c',
  'secrets.c',
  'shown.c',
)}
