sources += {'plan/clouds': files(
  'cloud.c',
  'logins.c',
  'provider.c',
  'switched.c',
  'variables.c',
)}
