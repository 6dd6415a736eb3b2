library_sources += files(
  'blocks.c',
  'lora.c',
  'methods.c',
  'nan.c',
  'optimizer.c',
  'step.c',
)
