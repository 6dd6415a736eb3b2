foreach name : ['bench', 'convert', 'external', 'grad', 'images', 'inspect', 'run', 'test', 'train', 'usage', 'values']
  python_programs += {
    'command_' + name: {
      'script': files('test_@0@.py'.format(name)),
      'env': {'CAMEO': cameo_command.full_path()},
      'depends': cameo_command,
    },
  }
endforeach

python_programs += {
  'command_limits': {
    'script': files('test_limits.py'),
    'env': {'CAMEO': cameo_command.full_path(), 'SANITIZE': get_option('b_sanitize')},
    'depends': cameo_command,
  },
}

faulty_plugin = shared_module('faulty', 'faulty_plugin.c', dependencies: [cameo_dep, math])
python_programs += {
  'command_providers': {
    'script': files('test_providers.py'),
    'env': {
      'CAMEO': cameo_command.full_path(),
      'LIBRARY': libcameo.get_shared_lib().full_path(),
      'PROVIDER_PLUGIN': provider_plugin.full_path(),
      'OPERATOR_PLUGIN': custom_operator.full_path(),
      'FAULTY_PLUGIN': faulty_plugin.full_path(),
    },
    'depends': [cameo_command, provider_plugin, custom_operator, faulty_plugin],
  },
}

if get_option('text')
  python_programs += {
    'command_tokenize': {
      'script': files('test_tokenize.py'),
      'env': {'CAMEO': cameo_command.full_path()},
      'depends': cameo_command,
    },
  }
endif
