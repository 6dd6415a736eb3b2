cpu_test_sources = files(
  'chains.c',
  'images.c',
  'kernels.c',
  'patterns.c',
  'recurrent.c',
  'rows.c',
  'shortcut.c',
  'stored.c',
)
check_programs += {'cpu': {'sources': cpu_test_sources}}

run_graphs = executable('run_graphs', 'run_graphs.c', dependencies: cameo_dep)
python_programs += {
  'cpu_graphs': {
    'script': files('test_graphs.py'),
    'env': {'RUN_GRAPHS': run_graphs.full_path()},
    'depends': run_graphs,
  },
}

# The same tests, for the instruction sets that an ordinary x86 machine cannot run.
if host_machine.cpu_family() == 'x86_64' and get_option('b_sanitize') == 'none'
  subdir('arm')
  subdir('wide')
endif
