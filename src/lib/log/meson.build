sources += {'lib/log': files(
  'follower.c',
  'ocsf.c',
  'reader.c',
  'run_events.c',
  'writer.c',
)}
