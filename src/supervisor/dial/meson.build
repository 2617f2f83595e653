supervisor_sources += files(
  'connector.c',
  'dialler.c',
  'proxies.c',
  'proxy_wire.c',
  'resolver.c',
  'tunnel.c',
  'vetting.c',
)
