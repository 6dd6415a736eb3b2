library_sources += files(
  'layers.c',
  'module.c',
  'norms.c',
  'recurrent.c',
  'storage.c',
  'transformer.c',
)
