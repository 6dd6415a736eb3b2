if not get_option('text')
  subdir_done()
endif

check_programs += {
  'pipelines': {'sources': files('../session/fixtures.c', 'pipelines.c', 'sampler.c')},
  'tokenizer': {
    'sources': files(
      'encoding.c', 'own_tokenizer.c', 'streams.c', 'tiny_tokenizers.c', 'tokenizer_files.c',
    ),
    'env': {'SANITIZE': get_option('b_sanitize')},
  },
}
python_programs += {
  'command_pipelines': {
    'script': files('test_pipelines.py'),
    'env': {'CAMEO': cameo_command.full_path()},
    'depends': cameo_command,
  },
  'embedding_service': {
    'script': files('test_service.py'),
    'env': {'SERVICE': embedding_service.full_path()},
    'depends': embedding_service,
  },
}

if python.found() and run_command(python, '-c', 'import tokenizers', check: false).returncode() == 0
  python_programs += {
    'tokenizer_components': {
      'script': files('test_components.py'),
      'env': {'LIBRARY': libcameo.get_shared_lib().full_path()},
      'depends': libcameo.get_shared_lib(),
    },
  }
else
  message('Leaving out the tests against the tokenizers package, which Python lacks. ./dev test runs them.')
endif
