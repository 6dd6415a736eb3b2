check = dependency('check', required: get_option('tests'))
if not check.found()
  subdir_done()
endif

test_includes = include_directories('.')
subdir('support')
test_support = declare_dependency(
  link_with: static_library('test_support',
    test_support_sources,
    include_directories: test_includes,
    dependencies: [cameo_private_dep, check],
  ),
  include_directories: test_includes,
  dependencies: [cameo_private_dep, check],
)

# Tests in Python run if `python.found()`, in the suite 'python', and speak TAP. An interpreter that
# the user names must serve; the default one need not.
python_is_named = get_option('python') != ''
python = find_program(python_is_named ? get_option('python') : 'python3', required: python_is_named)
import_judges = ['-c', 'import numpy, onnx, onnxruntime']
if not python.found() or run_command(python, import_judges, check: false).returncode() != 0
  assert(not python_is_named, get_option('python') + ' cannot import numpy, onnx and onnxruntime')
  message('Leaving out the Python tests: python3 lacks numpy, onnx or onnxruntime. ./dev test runs them.')
  python = find_program('', required: false)
endif
summary('Python tests', python.found(), bool_yn: true)

# Each folder adds its Check programs here, as {'name': {'sources': ..., 'env': ..., ...}}, with
# optional 'env', 'dependencies' and 'depends'.
check_programs = {}

# Likewise for scripts of unittest cases that end in tap.main(), as {'name': {'script': ...}}, with
# optional 'env' and 'depends'.
python_programs = {}

foreach folder : [
  'base', 'tensor', 'trace', 'ops', 'autograd', 'cpu', 'vulkan', 'runtime', 'io', 'nn', 'onnx',
  'session', 'train', 'text', 'faults',
  'cli', 'mpi', 'project', 'parity', 'fuzz',
]
  subdir(folder)
endforeach

check_executables = {}
foreach name, program : check_programs
  built = executable('test_' + name, program['sources'],
    dependencies: [test_support, program.get('dependencies', [])],
  )
  check_executables += {name: built}
  test(name, built,
    env: program.get('env', {}),
    depends: program.get('depends', []),
    protocol: 'tap',
    suite: 'c',
    timeout: 1800,
  )
endforeach

foreach name, configuration : vulkan_configurations
  foreach program : configuration['programs']
    test(program + '_' + name, check_executables[program],
      env: {'CAMEO_TEST_AS_GPU': '1'} + configuration['env'],
      protocol: 'tap',
      suite: 'configurations',
      timeout: 1800,
    )
  endforeach
endforeach

python_environment = {
  'PYTHONPATH': meson.current_source_dir() / 'support',
  'HAS_TEXT': get_option('text').to_string(),
  'HAS_VULKAN': get_option('vulkan').to_string(),
}
foreach name, program : python.found() ? python_programs : {}
  test(name, python,
    args: ['-B', program['script']],
    env: python_environment + program.get('env', {}),
    depends: program.get('depends', []),
    protocol: 'tap',
    suite: 'python',
    timeout: 1800,
  )
endforeach
