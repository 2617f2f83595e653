login_sources = files('locks.c', 'main.c', 'record.c', 'refresh.c')
