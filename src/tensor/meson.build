library_sources += files(
  'borrow.c',
  'dim.c',
  'dim_algebra.c',
  'dtype.c',
  'layout.c',
  'like.c',
  'narrow.c',
  'strings.c',
  'tensor.c',
  'tuple.c',
  'type.c',
  'values.c',
)
