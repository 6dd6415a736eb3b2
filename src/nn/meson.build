library_sources += files(
  'layers.c',
  'module.c',
)
