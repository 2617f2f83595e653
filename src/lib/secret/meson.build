sources += {'lib/secret': files(
  'capture.c',
  'mask.c',
  'secret.c',
)}
