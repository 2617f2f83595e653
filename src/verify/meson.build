verify_sources = files(
  'janitor.c',
  'launch.c',
  'report.c',
  'rules.c',
  'scene.c',
  'walls.c',
)
