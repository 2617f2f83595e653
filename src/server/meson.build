server_main = files('main.c')

server_sources = files(
  '../team/bundle.c',
  '../team/terms.c',
  'call.c',
  'connection.c',
  'cookies.c',
  'core.c',
  'db/db.c',
  'db/postgres.c',
  'db/sqlite.c',
  'decisions/ingest.c',
  'decisions/module.c',
  'decisions/query.c',
  'decisions/seal.c',
  'decisions/search.c',
  'decisions/series.c',
  'dispatch.c',
  'front.c',
  'limiter.c',
  'listener.c',
  'metrics.c',
  'modules.c',
  'revisions.c',
  'say.c',
  'settings.c',
  'setup.c',
  'tokens.c',
  'workers.c',
)
subdir('fleet')
subdir('console')
