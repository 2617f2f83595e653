sources += {'broker': files(
  'answers.c',
  'broker.c',
  'calls.c',
  'narrow.c',
  'notifier.c',
  'reload.c',
  'revise.c',
  'rules.c',
  'side.c',
  'team.c',
)}
