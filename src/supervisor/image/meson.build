supervisor_sources += files('cache.c', 'programs.c', 'source.c', 'system.c')
