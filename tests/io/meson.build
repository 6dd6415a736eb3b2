pictures = declare_dependency(
  sources: files('pictures.c'),
  dependencies: [dependency('libjpeg'), dependency('libpng'), dependency('zlib')],
)

check_programs += {
  'io': {
    'sources': files('csv.c', 'files.c', 'images.c', 'json.c', 'loader.c', 'print.c', 'progress.c'),
    'dependencies': pictures,
  },
  'forms': {
    'sources': files('forms.c'),
    'dependencies': declare_dependency(compile_args: public_arguments),
  },
}

convert_array = executable('convert_array', 'convert_array.c', dependencies: cameo_dep)
python_programs += {
  'dlpack': {
    'script': files('test_dlpack.py'),
    'env': {'LIBRARY': libcameo.get_shared_lib().full_path()},
    'depends': libcameo.get_shared_lib(),
  },
  'numpy': {
    'script': files('test_numpy.py'),
    'env': {'CONVERT_ARRAY': convert_array.full_path()},
    'depends': convert_array,
  },
}
