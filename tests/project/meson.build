python_programs += {
  'interface': {
    'script': files('test_interface.py'),
    'env': {
      'CC': ' '.join(cc.cmd_array()),
      'HAS_TEXT': get_option('text').to_string(),
      'LIBRARY': libcameo.get_shared_lib().full_path(),
      'SANITIZE': get_option('b_sanitize'),
      'VERSION': meson.project_version(),
    },
    'depends': libcameo.get_shared_lib(),
  },
  'example': {
    'script': files('test_example.py'),
    'env': {'EXAMPLE': fashion_mnist.full_path()},
    'depends': fashion_mnist,
  },
  'char_gpt': {
    'script': files('test_char_gpt.py'),
    'env': {'CHAR_GPT': char_gpt.full_path()},
    'depends': char_gpt,
  },
  'scripts': {'script': files('test_scripts.py')},
}
