sources += {'plan/setup': files(
  'forge.c',
  'local_server.c',
  'offers.c',
  'push.c',
  'remote.c',
  'survey.c',
)}
