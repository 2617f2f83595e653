supervisor_sources += files(
  'keyring.c',
)
