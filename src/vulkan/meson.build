# Only the headers: the loader is opened at run time.
library_dependencies += dependency('vulkan').partial_dependency(compile_args: true, includes: true)

glslc = find_program('glslc', required: false)
if glslc.found()
  compile_shader = [glslc, '--target-env=vulkan1.1', '-Werror', '-O', '-mfmt=num', '-MD', '-MF']
else
  # Ubuntu 22.04 has only this.
  glslang = find_program('glslangValidator')
  compile_shader = [glslang, '-V', '--target-env', 'vulkan1.1', '--quiet', '-x', '--depfile']
endif

foreach shader : [
  'adamw', 'conv', 'conv_texels', 'copy', 'elementwise', 'gather', 'lines', 'matmul',
  'matmul_texels', 'pool', 'reduce', 'scatter_add', 'softmax', 'uniform',
]
  # NAME_texels is NAME.comp again, reading its operands as texels.
  library_sources += custom_target(
    input: meson.project_source_root() / 'shaders' / shader.replace('_texels', '') + '.comp',
    output: shader + '.spv.h',
    depfile: shader + '.spv.d',
    command: [
      compile_shader, '@DEPFILE@',
      shader.endswith('_texels') ? ['-DTEXELS'] : [], '@INPUT@', '-o', '@OUTPUT@',
    ],
  )
endforeach

library_sources += files(
  'device.c',
  'failures.c',
  'kernels/adamw.c',
  'kernels/conv.c',
  'kernels/copy.c',
  'kernels/elementwise.c',
  'kernels/index.c',
  'kernels/kernels.c',
  'kernels/lines.c',
  'kernels/matmul.c',
  'kernels/pool.c',
  'kernels/product.c',
  'kernels/random.c',
  'kernels/reduce.c',
  'kernels/softmax.c',
  'kernels/walk.c',
  'kernels/window.c',
  'loader.c',
  'memory.c',
  'pipelines.c',
  'program.c',
  'provider.c',
  'queue.c',
  'recording.c',
  'shaders.c',
  'transfer.c',
)
