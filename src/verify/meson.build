verify_sources = files(
  'agent/claims.c',
  'agent/denials.c',
  'agent/drill.c',
  'agent/host.c',
  'agent/inside.c',
  'agent/model.c',
  'agent/script.c',
  'agent/session.c',
  'agent/stage.c',
  'attempts_files.c',
  'attempts_network.c',
  'attempts_process.c',
  'cache.c',
  'island.c',
  'janitor.c',
  'launch.c',
  'listeners.c',
  'plan.c',
  'preflight.c',
  'report.c',
  'rules.c',
  'scene.c',
  'walls.c',
  'wrapper.c',
)
probe_sources = files('probe/files.c', 'probe/kernel.c', 'probe/main.c', 'probe/sockets.c')

verify_fuzzed_sources = files('agent/claims.c', 'agent/model.c', 'agent/script.c')
