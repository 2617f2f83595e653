sources += {'plan/servers': files(
  'code.c',
  'servers.c',
)}
