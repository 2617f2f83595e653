team_sources = files('bundle.c', 'client.c', 'forward.c', 'membership.c', 'sync.c', 'vouch.c')
team_main = files('main.c')
