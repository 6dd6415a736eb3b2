check_programs += {
  'io': {
    'sources': files('files.c', 'loader.c', 'progress.c'),
    'dependencies': dependency('zlib'),
  },
}

convert_array = executable('convert_array', 'convert_array.c', dependencies: cameo_dep)
python_programs += {
  'numpy': {
    'script': files('test_numpy.py'),
    'env': {'CONVERT_ARRAY': convert_array.full_path()},
    'depends': convert_array,
  },
}
