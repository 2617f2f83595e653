sources += {'helpers/mcp': files(
  'client.c',
  'filter.c',
  'relay.c',
)}
