# The supervisor shares only the protocol.
protocol_sources = files('protocol.c')

gateway_main = files('main.c')

gateway_sources = files(
  'authority.c',
  'body.c',
  'channel.c',
  'confine.c',
  'dns.c',
  'exchange.c',
  'http.c',
  'keystore.c',
  'records.c',
  'refusal.c',
  'request.c',
  'roots.c',
  'session.c',
  'strays.c',
  'stub.c',
  'tls.c',
  'upstream.c',
)
