library_sources += files(
  'array.c',
  'dlpack.c',
  'foreign.c',
  'idx.c',
  'loader.c',
  'npy.c',
  'print.c',
  'progress.c',
  'safetensors.c',
  'sources.c',
)
library_dependencies += [dependency('jansson'), dependency('zlib')]
