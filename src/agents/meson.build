agents_sources = files(
  'catalog.c',
  'home.c',
  'presets.c',
  'registries.c',
  'toolchains.c',
)
