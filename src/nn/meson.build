library_sources += files(
  'layers.c',
  'module.c',
  'norms.c',
  'parameters.c',
  'recurrent.c',
  'state_dict.c',
  'storage.c',
  'stored_state.c',
  'summary.c',
  'transformer.c',
)
