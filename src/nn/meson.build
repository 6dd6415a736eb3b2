library_sources += files(
  'layers.c',
  'module.c',
  'storage.c',
)
