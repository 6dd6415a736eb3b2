library_sources += files(
  'methods.c',
  'optimizer.c',
  'step.c',
)
