supervisor_sources += files(
  'carrier.c',
  'door.c',
  'link.c',
  'ports.c',
  'sockets.c',
)
