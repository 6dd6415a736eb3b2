check_programs += {
  'onnx': {'sources': files('cases.c', 'export.c', 'files.c', 'round_trip.c', 'stored.c')},
  'onnx_devices': {'sources': files('devices.c', 'stages.c', '../vulkan/harness.c')},
  'onnx_options': {'sources': files('cases.c', 'export_faults.c', 'verify.c')},
  'onnx_scale': {'sources': files('scale.c'), 'env': {'SANITIZE': get_option('b_sanitize')}},
  'onnx_saving': {'sources': files('saving.c')},
}

write_cases = executable('write_cases', 'write_cases.c', 'cases.c', dependencies: test_support)
run_models = executable('run_models', 'run_models.c', dependencies: cameo_dep)
write_options = executable('write_options', 'write_options.c', dependencies: cameo_dep)
python_programs += {
  'onnx_backend': {
    'script': files('test_backend.py'),
    'env': {'RUN_MODELS': run_models.full_path()},
    'depends': run_models,
  },
  'onnx_export': {
    'script': files('test_export.py'),
    'env': {'WRITE_CASES': write_cases.full_path()},
    'depends': write_cases,
  },
  'onnx_import': {
    'script': files('test_import.py'),
    'env': {'RUN_MODELS': run_models.full_path()},
    'depends': run_models,
  },
  'onnx_options_judged': {
    'script': files('test_options.py'),
    'env': {'WRITE_OPTIONS': write_options.full_path()},
    'depends': write_options,
  },
  'onnx_values': {
    'script': files('test_values.py'),
    'env': {'RUN_MODELS': run_models.full_path()},
    'depends': run_models,
  },
  'onnx_schema': {
    'script': files('test_schema.py'),
    'env': {
      'PROTOC': protoc.full_path(),
      'SCHEMA': meson.project_source_root() / 'src/onnx/onnx.proto',
    },
  },
}

python_programs += {
  'onnx_gallery': {
    'script': files('test_gallery.py'),
    'env': {'GALLERY': export_gallery.full_path(), 'CAMEO': cameo_command.full_path()},
    'depends': [export_gallery, cameo_command],
  },
}

write_programs = executable('write_programs', 'write_programs.c', 'random_program.c',
  dependencies: test_support,
)
python_programs += {
  'onnx_programs': {
    'script': files('test_programs.py'),
    'env': {'WRITE_PROGRAMS': write_programs.full_path()},
    'depends': write_programs,
  },
}

foreach name : ['microsoft', 'ml', 'quantized'] + (get_option('vulkan') ? ['backend_vulkan'] : [])
  python_programs += {
    'onnx_' + name: {
      'script': files('test_' + name + '.py'),
      'env': {'RUN_MODELS': run_models.full_path()},
      'depends': run_models,
    },
  }
endforeach

survey_operators = executable('survey_operators', 'survey_operators.c',
  dependencies: cameo_private_dep,
)
run_operators = executable('run_operators', 'run_operators.c', dependencies: cameo_dep)
python_programs += {
  'onnx_operators': {
    'script': files('test_operators.py'),
    'env': {'RUN_OPERATORS': run_operators.full_path()},
    'depends': run_operators,
  },
  'onnx_catalog': {
    'script': files('test_catalog.py'),
    'env': {'SURVEY_OPERATORS': survey_operators.full_path()},
    'depends': survey_operators,
  },
}

python_programs += {
  'onnx_training_modes': {
    'script': files('test_training_modes.py'),
    'env': {'LIBRARY': libcameo.get_shared_lib().full_path()},
    'depends': libcameo.get_shared_lib(),
  },
}
