foreach name : ['bench', 'convert', 'external', 'inspect', 'run', 'test', 'usage', 'values']
  python_programs += {
    'command_' + name: {
      'script': files('test_@0@.py'.format(name)),
      'env': {'CAMEO': cameo_command.full_path()},
      'depends': cameo_command,
    },
  }
endforeach
