supervisor_sources += files(
  'boundary.c',
  'consent.c',
  'layers.c',
  'spelling.c',
)
