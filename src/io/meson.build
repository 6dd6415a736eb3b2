library_sources += files(
  'array.c',
  'foreign.c',
  'idx.c',
  'loader.c',
  'npy.c',
  'progress.c',
)
library_dependencies += dependency('zlib')
