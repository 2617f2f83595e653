supervisor_sources += files(
  'command.c',
  'dotenv.c',
  'envfiles.c',
  'helper.c',
  'keyring.c',
  'scrub.c',
  'secret.c',
  'vault.c',
)
