login_sources = files('exchange.c', 'locks.c', 'main.c', 'record.c', 'refresh.c')
