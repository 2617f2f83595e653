supervisor_sources += files(
  'guard.c',
  'machine.c',
  'srt.c',
  'updates.c',
  'view.c',
)
