# The CPU's tests and the layers that they need, cross-compiled for NEON and run under qemu.

# It is built here only for the linters.
static_library('absent', 'absent.c', dependencies: test_support, build_by_default: false)

arm_compiler = find_program('aarch64-linux-gnu-gcc', required: false)
qemu = find_program('qemu-aarch64', required: false)
summary('NEON tests', arm_compiler.found() and qemu.found(), bool_yn: true)
if not arm_compiler.found() or not qemu.found()
  subdir_done()
endif

root = meson.project_source_root()
arm_arguments = [
  '-std=c11', '-D_GNU_SOURCE', '-ffunction-sections', '-fdata-sections',
  '-Wall', '-Wextra', '-Wconversion', '-Wno-missing-field-initializers',
  '-I' + meson.current_source_dir(), '-I' + root / 'include', '-I' + root / 'src',
  '-I' + root / 'tests', '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@',
]
arm_arguments += get_option('werror') ? ['-Werror'] : []
compile_for_arm = generator(arm_compiler,
  arguments: arm_arguments + ['@EXTRA_ARGS@'],
  output: '@BASENAME@.o',
  depfile: '@BASENAME@.d',
)

# Each folder has a target of its own, since their files' names repeat.
arm_parts = {
  'kernels': [kernel_sources, ['-O3', '-DCM_ISA=portable'] + kernel_arguments],
  'tests': [cpu_test_sources, ['-O1']],
  'support': [test_support_sources + files('absent.c'), ['-O1']],
}
foreach layer : ['base', 'tensor', 'trace', 'ops', 'autograd', 'cpu', 'runtime', 'nn']
  arm_parts += {layer: [sources_by_layer[layer], [layer in ['tensor', 'cpu'] ? '-O1' : '-O0']]}
endforeach

arm_objects = []
foreach name, part : arm_parts
  arm_objects += custom_target('arm_' + name,
    input: compile_for_arm.process(part[0], extra_args: part[1]),
    output: name + '.o',
    command: [arm_compiler, '-r', '-Wl,--unique', '@INPUT@', '-o', '@OUTPUT@'],
  )
endforeach

# What the tests do not reach is dropped, and with it the need for the other layers.
test('cpu_neon', qemu,
  env: {'QEMU_CPU': 'cortex-a72'}, # the baseline, which is also the quickest to emulate
  args: custom_target('test_cpu_neon',
    input: arm_objects,
    output: 'test_cpu_neon',
    command: [arm_compiler, '-static', '-Wl,--gc-sections,--wrap=dlopen', '@INPUT@', '-lm', '-o', '@OUTPUT@'],
  ),
  protocol: 'tap',
  suite: 'instruction_sets',
  timeout: 1800,
)
