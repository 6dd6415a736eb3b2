library_sources += files(
  'array.c',
  'csv/numbers.c',
  'csv/read.c',
  'csv/records.c',
  'csv/table.c',
  'dlpack.c',
  'foreign.c',
  'idx.c',
  'image/folder.c',
  'image/jpeg.c',
  'image/png.c',
  'image/prepare.c',
  'image/read.c',
  'loader.c',
  'npy.c',
  'print.c',
  'progress.c',
  'safetensors.c',
  'sources.c',
)
library_dependencies += [
  dependency('jansson'), dependency('libjpeg'), dependency('libpng'), dependency('zlib'),
]
