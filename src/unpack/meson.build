unpack_sources = files('folder.c', 'layer.c', 'manifest.c', 'writer.c')
unpack_main = files('main.c')
