python_programs += {
  'interface': {
    'script': files('test_interface.py'),
    'env': {
      'CC': ' '.join(cc.cmd_array()),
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
  'small_examples': {
    'script': files('test_small_examples.py'),
    'env': {'AUTOENCODER': autoencoder.full_path(), 'GAN': gan.full_path()},
    'depends': [autoencoder, gan],
  },
  'docs': {
    'script': files('test_docs.py'),
    'env': {
      'CC': ' '.join(cc.cmd_array()),
      'LIBRARY': libcameo.get_shared_lib().full_path(),
      'REFERENCE': reference.full_path(),
      'SANITIZE': get_option('b_sanitize'),
    },
    'depends': [libcameo.get_shared_lib(), reference],
  },
  'scripts': {'script': files('test_scripts.py')},
}

python_programs += {
  'manual': {
    'script': files('test_manual.py'),
    'env': {'CAMEO': cameo_command.full_path()},
    'depends': cameo_command,
  },
}

# The record is of a 64-bit system.
if find_program('abidiff', required: false).found() and cc.sizeof('long') == 8
  python_programs += {'record': {'script': files('test_record.py')}}
endif

# A sanitizer's libraries are not for installing.
meson_program = find_program('meson', required: false)
if meson_program.found() and get_option('b_sanitize') == 'none'
  python_programs += {
    'install': {
      'script': files('test_install.py'),
      'env': {
        'BUILD': meson.project_build_root(),
        'HAS_MPI': mpi.found().to_string(),
        'MESON': meson_program.full_path(),
        'OPTIMIZATION': get_option('optimization'),
      },
      'depends': installed,
    },
    'subproject': {
      'script': files('test_subproject.py'),
      'env': {'MESON': meson_program.full_path()},
    },
  }
endif
