if not get_option('text')
  subdir_done()
endif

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
