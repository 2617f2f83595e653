sources += {'lib/message': files(
  'graphql.c',
  'graphql_document.c',
  'graphql_lexer.c',
  'json_scan.c',
  'mcp.c',
  'message.c',
)}
