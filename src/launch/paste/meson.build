sources += {'launch/paste': files(
  'helper.c',
  'keys.c',
  'keystroke.c',
  'paste.c',
  'paths.c',
)}
