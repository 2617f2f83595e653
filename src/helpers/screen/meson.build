sources += {'helpers/screen': files(
  'drawing.c',
  'emulator.c',
  'grid.c',
  'paint.c',
  'pen.c',
  'resize.c',
)}
