check = dependency('check', required: get_option('tests'))
if not check.found()
  subdir_done()
endif

test_includes = include_directories('.')
test_support = declare_dependency(
  link_with: static_library('test_support',
    'support/op_cases.c', 'support/op_inputs.c', 'support/test.c',
    include_directories: test_includes,
    dependencies: [cameo_private_dep, check],
  ),
  include_directories: test_includes,
  dependencies: [cameo_private_dep, check],
)

# Each folder adds its Check programs here, as {'name': {'sources': ..., 'env': ..., ...}}, with
# optional 'env', 'dependencies' and 'depends'. Tests in other languages declare themselves.
check_programs = {}

foreach folder : [
  'base', 'tensor', 'trace', 'ops', 'autograd', 'cpu', 'vulkan', 'runtime', 'io', 'nn', 'onnx', 'train',
  'cli', 'project',
]
  subdir(folder)
endforeach

foreach name, program : check_programs
  test(name,
    executable('test_' + name, program['sources'],
      dependencies: [test_support, program.get('dependencies', [])],
    ),
    env: program.get('env', {}),
    depends: program.get('depends', []),
    protocol: 'tap',
    suite: 'c',
    timeout: 600,
  )
endforeach
