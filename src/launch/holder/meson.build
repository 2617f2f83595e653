sources += {'launch/holder': files(
  'client.c',
  'display.c',
  'holder.c',
  'start.c',
)}
