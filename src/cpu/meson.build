library_dependencies += dependency('openblas')

library_sources += files(
  'attention.c',
  'chain.c',
  'chain_program.c',
  'conv.c',
  'copy.c',
  'elementwise.c',
  'epilogue.c',
  'factor.c',
  'forest.c',
  'grid.c',
  'image.c',
  'image_conv.c',
  'image_pool.c',
  'index.c',
  'lines.c',
  'matmul.c',
  'norm.c',
  'packed.c',
  'patches.c',
  'phases.c',
  'plain_windows.c',
  'pool.c',
  'product.c',
  'provider.c',
  'random.c',
  'recurrent.c',
  'reduce.c',
  'select.c',
  'shortcut.c',
  'softmax.c',
  'stored.c',
  'tally.c',
  'update.c',
  'winograd.c',
)

# These are compiled once for each instruction set.
kernel_sources = files(
  'cell_kernels.c',
  'image_kernels.c',
  'kernels.c',
  'move_kernels.c',
  'random_kernels.c',
  'row_kernels.c',
  'step_kernels.c',
  'stored_kernels.c',
  'pair_kernels.c',
  'tile_kernels.c',
)

instruction_sets = {'portable': []}
if host_machine.cpu_family() == 'x86_64'
  instruction_sets += {
    'avx2': ['-mavx2', '-mfma', '-mf16c'],
    'avx512': ['-mavx512f', '-mavx512vl', '-mavx512bw', '-mfma', '-mprefer-vector-width=512'],
  }
endif

# None of these lets the compiler reorder arithmetic or ignore NaN. A loop that calls the maths
# library cannot be vectorized, which clang would warn of.
kernel_arguments = cc.get_supported_arguments(
  '-ffp-contract=fast', '-fno-math-errno', '-fno-trapping-math', '-Wno-pass-failed',
)

is_sanitized = get_option('b_sanitize') != 'none'
if is_sanitized
  kernel_arguments += '-DCM_SANITIZED'
endif

foreach name, arguments : instruction_sets
  library_parts += static_library('kernels_' + name, kernel_sources,
    c_args: ['-DCM_ISA=' + name, arguments, kernel_arguments],
    include_directories: private_includes,
    gnu_symbol_visibility: 'hidden',
    override_options: get_option('optimization') in ['1', '2'] and not is_sanitized ? ['optimization=3'] : [],
    pic: true,
  )
endforeach
