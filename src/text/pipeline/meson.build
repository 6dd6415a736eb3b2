library_sources += files(
  'batches.c',
  'classify.c',
  'embed.c',
  'folder.c',
  'generate.c',
  'measure.c',
  'pipeline.c',
  'ports.c',
  'sampler.c',
  'transcript.c',
)
