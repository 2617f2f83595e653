sources += {'lib/log': files(
  'ocsf.c',
  'reader.c',
  'run_events.c',
  'writer.c',
)}
