sources += {'launch/replica': files(
  'replica.c',
)}
