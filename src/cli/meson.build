# The top meson.build links these, so that the command is build/cameo.
command_sources = files(
  'bench.c',
  'convert.c',
  'inputs.c',
  'inspect.c',
  'main.c',
  'print.c',
  'run.c',
  'runtime.c',
  'tensors.c',
  'test.c',
  'usage.c',
)
command_dependencies = [cameo_dep, math, dependency('jansson')]
