verify_sources = files(
  'attempts_files.c',
  'attempts_network.c',
  'attempts_process.c',
  'island.c',
  'janitor.c',
  'launch.c',
  'listeners.c',
  'plan.c',
  'report.c',
  'rules.c',
  'scene.c',
  'walls.c',
  'wrapper.c',
)
probe_sources = files('probe/files.c', 'probe/kernel.c', 'probe/main.c', 'probe/sockets.c')
