library_sources += files(
  'dim.c',
  'dim_algebra.c',
  'dtype.c',
  'layout.c',
  'tensor.c',
  'tuple.c',
  'type.c',
)
