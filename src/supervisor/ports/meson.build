supervisor_sources += files(
  'ports.c',
)
