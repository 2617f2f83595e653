cli_sources = files(
  'apply.c',
  'args.c',
  'choose.c',
  'diff.c',
  'inspect.c',
  'log.c',
  'main.c',
  'output.c',
  'run.c',
  'sandboxes.c',
)
