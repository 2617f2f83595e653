sources += {'lib/state': files(
  'holder.c',
  'lock.c',
  'places.c',
)}
