agents_sources = files(
  'catalog.c',
  'home.c',
  'registries.c',
  'toolchains.c',
)
