sources += {'lib/message': files(
  'json_scan.c',
  'mcp.c',
  'message.c',
)}
