# The CPU's tests with AVX-512's vectors and tiles, on AVX2's instructions: see halves.h.
kernels_in_halves = static_library('kernels_halves', kernel_sources,
  c_args: [
    '-DCM_ISA=halves', '-include', meson.current_source_dir() / 'halves.h', '-w', '-Wno-psabi',
    instruction_sets['avx2'], kernel_arguments, '-ffp-contract=off',
  ],
  include_directories: private_includes,
  override_options: ['optimization=1', 'debug=false', 'werror=false'],
  build_by_default: false,
)

test('cpu_wide',
  executable('test_cpu_wide', 'select.c', cpu_test_sources,
    link_with: kernels_in_halves,
    dependencies: test_support,
  ),
  protocol: 'tap',
  suite: 'instruction_sets',
  timeout: 1800,
)
