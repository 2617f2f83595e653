sources += {'lib/message': files(
  'json_scan.c',
  'message.c',
)}
