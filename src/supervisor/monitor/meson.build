sources += {'supervisor/monitor': files(
  'chatter.c',
  'inspect.c',
  'monitor.c',
  'own_refs.c',
  'reports.c',
)}
