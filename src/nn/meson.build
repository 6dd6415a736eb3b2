library_sources += files(
  'layers.c',
  'module.c',
  'norms.c',
  'storage.c',
  'transformer.c',
)
