sources += {'helpers/acp': files(
  'display.c',
  'filter.c',
  'inside.c',
  'methods.c',
  'outside.c',
  'rpc.c',
  'serve.c',
  'shape.c',
)}
