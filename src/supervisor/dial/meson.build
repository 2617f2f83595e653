supervisor_sources += files(
  'connector.c',
  'dialler.c',
  'resolver.c',
)
