supervisor_sources += files('agent.c', 'guard.c', 'sibling.c', 'split.c')
