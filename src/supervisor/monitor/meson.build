supervisor_sources += files('callers.c', 'outbox.c', 'reports.c', 'sockets.c')
