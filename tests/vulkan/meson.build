vulkan_configurations = {}
if not get_option('vulkan')
  subdir_done()
endif

check_programs += {
  'shaders': {
    'sources': files('shaders.c'),
    'env': {'COMPILED_SHADERS': meson.project_build_root() / 'src/vulkan'},
  },
}

# For kernels that use subgroups: as on a GPU, they get 16 lanes.
wide = {'CAMEO_TEST_WIDE': '1'}

check_programs += {
  'vulkan_ops': {'sources': files('harness.c', 'cases.c', 'lines.c', 'numbers.c', 'types.c')},
  'vulkan_chains': {'sources': files('harness.c', 'chains.c', 'copies.c', 'pools.c')},
  'vulkan_rows': {'sources': files('harness.c', 'formulas.c', 'rows.c'), 'env': wide},
  'vulkan_attention': {'sources': files('harness.c', 'formulas.c', 'attention.c'), 'env': wide},
  'vulkan_indexing': {'sources': files('harness.c', 'indexing.c')},
  'vulkan_training': {'sources': files('harness.c', 'training.c')},
  'vulkan_products': {'sources': files('harness.c', 'products.c')},
  'vulkan_tilings': {'sources': files('harness.c', 'tilings.c')},
  'vulkan_sizes': {'sources': files('harness.c', 'sizes.c')},
  'vulkan_device': {'sources': files('harness.c', 'device.c', 'export.c', 'memory.c', 'programs.c', 'stored.c')},
}

check_programs += {
  'vulkan_provider': {'sources': files('harness.c', 'cache.c', 'driver.c', 'launches.c', 'limits.c', 'quirks.c') + workload_sources},
  'vulkan_models': {'sources': files('harness.c', 'models.c') + workload_sources},
  'vulkan_shortages': {
    'sources': files('harness.c', 'driver.c', 'shortages.c', '../faults/shortage.c', '../faults/world.c'),
  },
}

# The programs above run as on a software device and as on a GPU, with subgroups of 8 unless `wide`.
# Some run again as on a GPU in each of these. Each compiles its pipelines afresh, so switches that
# do not bear on each other are combined.
vulkan_configurations += {
  'cramped': {
    'programs': ['vulkan_models'],
    'env': {
      'CAMEO_TEST_WORKLOADS': '[mlp] [cnn] [gpt] [add_f32] [softmax_f32]',
      'LP_NATIVE_VECTOR_WIDTH': '128', # subgroups of 4
      'CAMEO_VULKAN_SMALLEST': '1',
      'CAMEO_VULKAN_MAX_BINDING': '65536',
      'CAMEO_VULKAN_MAX_GROUPS': '3',
      'CAMEO_VULKAN_MAX_ALLOCATION': '140000',
      'CAMEO_VULKAN_MAX_MEMORY': '20000000',
      'CAMEO_VULKAN_MAX_WORK': '500000',
    },
  },
  'basic': {
    'programs': ['vulkan_models'],
    'env': {
      'CAMEO_TEST_WORKLOADS': '[cnn] [gpt2] [softmax_f16] [layer_norm_f16]',
      'CAMEO_VULKAN_BASIC': '1',
      'LP_NATIVE_VECTOR_WIDTH': '256',
    },
  },
}

recent = get_option('recent_lavapipe')
if recent != ''
  assert(compiles_matrices, 'recent_lavapipe needs a glslc that knows cooperative matrices')
  driver = recent / 'share/vulkan/icd.d/lvp_icd.' + host_machine.cpu_family() + '.json'
  vulkan_configurations += {
    'matrices': {
      'programs': ['vulkan_tilings', 'vulkan_models'],
      'env': {
        'CAMEO_TEST_MATRICES': '1',
        'CAMEO_TEST_WORKLOADS': '[gpt2] [product_f16]',
        'LP_NATIVE_VECTOR_WIDTH': '256',
        'VK_DRIVER_FILES': driver,
        'VK_ICD_FILENAMES': driver,
        'VK_LAYER_PATH': recent / 'share/vulkan/explicit_layer.d',
        'LD_LIBRARY_PATH': recent / 'lib',
      },
    },
  }
endif

# It is built here only for the linters.
static_library('vulkan_absent', '../../src/vulkan/absent.c',
  include_directories: private_includes,
  build_by_default: false,
)
