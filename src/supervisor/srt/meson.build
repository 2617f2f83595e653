supervisor_sources += files(
  'machine.c',
)
