sources += {'plan/setup': files(
  'local_server.c',
  'offers.c',
  'survey.c',
)}
