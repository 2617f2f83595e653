supervisor_sources += files(
  'dialler.c',
  'resolver.c',
)
