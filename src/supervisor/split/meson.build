supervisor_sources += files('agent.c', 'sibling.c', 'split.c')
