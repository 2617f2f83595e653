policy_sources += files(
  'addresses.c',
  'automaton.c',
  'describe.c',
  'endpoints.c',
  'files.c',
  'keys.c',
  'paths.c',
  'prove.c',
  'readings.c',
  'requests.c',
  'widenings.c',
)
