exchange_sources = files('exchange.c', 'reach.c')
