library_sources += files(
  'autograd.c',
  'history.c',
  'recompute.c',
)
