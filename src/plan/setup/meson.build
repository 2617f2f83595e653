sources += {'plan/setup': files(
  'forge.c',
  'offers.c',
  'push.c',
  'remote.c',
  'survey.c',
)}
