sources += {'lib/aws': files(
  'credentials.c',
  'request.c',
  'sigv4.c',
)}
