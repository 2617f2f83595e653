sources += {'supervisor': files(
  'broker.c',
  'confine.c',
  'events.c',
  'requests.c',
  'servers.c',
  'supervisor.c',
)}
