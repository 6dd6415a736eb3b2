library_sources += files(
  'batches.c',
  'classify.c',
  'configs.c',
  'embed.c',
  'generate.c',
  'measure.c',
  'pipeline.c',
  'ports.c',
  'sampler.c',
  'transcript.c',
)
