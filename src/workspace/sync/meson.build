sources += {'workspace/sync': files(
  'files.c',
  'rebase.c',
  'sync.c',
  'write.c',
)}
