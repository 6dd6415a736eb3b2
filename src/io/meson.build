library_sources += files(
  'array.c',
  'dlpack.c',
  'foreign.c',
  'idx.c',
  'loader.c',
  'npy.c',
  'print.c',
  'progress.c',
)
library_dependencies += dependency('zlib')
