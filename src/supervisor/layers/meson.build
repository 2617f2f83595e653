supervisor_sources += files(
  'boundary.c',
  'explain.c',
  'holdings.c',
  'consent.c',
  'layers.c',
  'reach.c',
  'second.c',
  'spelling.c',
  'team.c',
)
