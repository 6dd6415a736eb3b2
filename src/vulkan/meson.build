summary('Vulkan', get_option('vulkan'), bool_yn: true)
if not get_option('vulkan')
  library_sources += files('absent.c')
  subdir_done()
endif

# Only the headers: the loader is opened at run time.
vulkan = dependency('vulkan', not_found_message: 'Install Vulkan\'s headers, or set -Dvulkan=false.')
library_dependencies += vulkan.partial_dependency(compile_args: true, includes: true)

glslc = find_program(get_option('glslc'), required: get_option('glslc') != 'glslc')
glslc_flags = ['--target-env=vulkan1.1', '-Werror', '-O']
if glslc.found()
  shader_compiler = [glslc, glslc_flags]
  depfile_flags = ['-MD', '-MF']
else
  # Ubuntu 22.04 has only this.
  shader_compiler = [find_program('glslangValidator'), '-V', '--target-env', 'vulkan1.1', '--quiet']
  depfile_flags = ['--depfile']
endif
shader_folder = meson.project_source_root() / 'shaders'
matrices_compiler = shader_compiler
if get_option('recent_lavapipe') != ''
  matrices_compiler = [find_program(get_option('recent_lavapipe') / 'bin/glslc'), glslc_flags]
endif
compiles_matrices = run_command(matrices_compiler, shader_folder / 'matrices_probe.comp',
  '-o', meson.current_build_dir() / 'matrices_probe.txt',
  check: false,
).returncode() == 0
summary('cooperative matrices', compiles_matrices, bool_yn: true)

# NAME is CM_VK_NAME in C. Its keys, all optional:
#   source   the file in shaders/, if not NAME.comp
#   defines  macros
#   builds   'basic' needs no optional feature, and is the default. 'full' defines FULL, and is for
#            devices with `features.full`. 'matrices' is the same, for those with `features.matrices`.
shaders = {
  'assemble': {},
  'attention': {'builds': ['basic', 'full']},
  'attention_matrices': {'builds': ['matrices']},
  'attention_merge': {'builds': ['basic', 'full']},
  'chain': {'builds': ['basic', 'full']},
  'chain_rare': {'source': 'chain', 'defines': ['RARE_FUNCTIONS'], 'builds': ['basic', 'full']},
  'chain_types': {'source': 'chain', 'defines': ['EVERY_TYPE'], 'builds': ['basic', 'full']},
  'cumsum': {'builds': ['basic', 'full']},
  'gather': {'builds': ['basic', 'full']},
  'norm': {'builds': ['basic', 'full']},
  'pool': {'builds': ['basic', 'full']},
  'pool_gradient': {'source': 'pool', 'defines': ['GRADIENTS'], 'builds': ['basic', 'full']},
  'random': {},
  'reduce': {'builds': ['basic', 'full']},
  'scatter_lines': {},
  'scatter_sorted': {},
  'softmax': {'builds': ['basic', 'full']},
  'sort': {},
  'squares': {'builds': ['basic', 'full']},
  'step_controls': {'builds': ['basic', 'full']},
  'transpose': {'builds': ['basic', 'full']},
  'update': {},
}
foreach product : ['conv', 'matmul']
  foreach engine, builds : {
    'texels': ['basic', 'full'], 'direct': ['basic', 'full'], 'tiles': ['basic', 'full'], 'thin': ['basic', 'full'],
    'matrices': ['matrices'], 'integers': ['basic'],
  }
    shaders += {product + '_' + engine: {'source': product, 'defines': [engine.to_upper()], 'builds': builds}}
  endforeach
endforeach

shader_names = []
compiled_shaders = []
foreach name, shader : shaders
  shader_names += 'CM_VK_' + name.to_upper()
  foreach build : shader.get('builds', ['basic'])
    if build == 'matrices' and not compiles_matrices
      continue
    endif
    defines = []
    foreach define : shader.get('defines', []) + (build == 'basic' ? [] : ['FULL'])
      defines += '-D' + define
    endforeach
    is_recent = build == 'matrices' and get_option('recent_lavapipe') != ''
    compiler = is_recent ? [matrices_compiler, '-MD', '-MF'] : [shader_compiler, depfile_flags]
    compiled_shaders += custom_target(
      input: shader_folder / shader.get('source', name) + '.comp',
      output: '@0@.@1@.spv'.format(name, build),
      depfile: '@0@.@1@.d'.format(name, build),
      command: [compiler, '@DEPFILE@', defines, '@INPUT@', '-o', '@OUTPUT@'],
    )
  endforeach
endforeach
configure_file(input: 'shader_names.h.in', output: 'shader_names.h',
  configuration: {'NAMES': ', '.join(shader_names), 'HAS_MATRICES': compiles_matrices.to_int()},
)

library_sources += custom_target(
  input: compiled_shaders,
  output: 'shader_code.c',
  command: [build_python, files('pack_shaders.py'), '@OUTPUT@', '@INPUT@'],
)

library_sources += files(
  'cache.c',
  'costs.c',
  'description.c',
  'descriptors.c',
  'device.c',
  'encoding.c',
  'failures.c',
  'features.c',
  'hazards.c',
  'kernels/assemble.c',
  'kernels/attention.c',
  'kernels/attention_tiles.c',
  'kernels/chain.c',
  'kernels/conv.c',
  'kernels/copy.c',
  'kernels/encode.c',
  'kernels/epilogue.c',
  'kernels/cumsum.c',
  'kernels/gather.c',
  'kernels/kernels.c',
  'kernels/matmul.c',
  'kernels/norm.c',
  'kernels/optimizer.c',
  'kernels/pieces.c',
  'kernels/pool.c',
  'kernels/product.c',
  'kernels/random.c',
  'kernels/reduce.c',
  'kernels/rows.c',
  'kernels/scatter.c',
  'kernels/softmax.c',
  'kernels/sort.c',
  'kernels/step_controls.c',
  'kernels/update.c',
  'kernels/stored.c',
  'kernels/tiling.c',
  'kernels/walk.c',
  'kernels/window.c',
  'loader.c',
  'memory.c',
  'pipelines.c',
  'program.c',
  'provider.c',
  'queue.c',
  'recording.c',
  'run.c',
  'shaders.c',
  'switches.c',
  'transfer.c',
)
