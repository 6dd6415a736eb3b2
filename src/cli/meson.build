# The top meson.build links these, so that the command is build/cameo.
command_sources = files(
  'bench.c',
  'completion.c',
  'convert.c',
  'dataset.c',
  'diff.c',
  'files.c',
  'grad.c',
  'images.c',
  'inputs.c',
  'inspect.c',
  'made_up.c',
  'main.c',
  'manual.c',
  'print.c',
  'providers.c',
  'run.c',
  'runtime.c',
  'step.c',
  'tensors.c',
  'test.c',
  'train.c',
  'usage.c',
)
if get_option('text')
  command_sources += files(
    'classify.c',
    'embed.c',
    'generate.c',
    'lines.c',
    'pipelines.c',
    'texts.c',
    'tokenize.c',
  )
endif
command_dependencies = [cameo_dep, math, dependency('jansson')]
