sources += {'launch/terminal': files(
  'answers.c',
  'clipboard.c',
  'confine.c',
  'console.c',
  'feed.c',
  'filter.c',
  'modes.c',
  'relay.c',
  'sequences.c',
  'streams.c',
  'terminal.c',
)}
