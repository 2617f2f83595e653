supervisor_sources += files(
  'boundary.c',
  'layers.c',
)
