sources += {'plan/push': files(
  'forge.c',
  'push.c',
  'remote.c',
)}
