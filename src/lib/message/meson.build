sources += {'lib/message': files(
  'event_stream.c',
  'graphql.c',
  'graphql_document.c',
  'graphql_lexer.c',
  'json_scan.c',
  'mcp.c',
  'mcp_http.c',
  'message.c',
  'push.c',
)}
