project('cameo', 'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>=0.61',
  default_options: ['c_std=c11', 'buildtype=debugoptimized', 'warning_level=3'],
)

cc = meson.get_compiler('c')
add_project_arguments('-D_GNU_SOURCE', language: 'c')
add_project_arguments(
  cc.get_supported_arguments(
    '-Wshadow', '-Wconversion', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wvla', '-Wformat=2',
    '-Wno-missing-field-initializers',
  ),
  language: 'c',
)

if not get_option('text')
  add_project_arguments('-DCM_NO_TEXT', language: 'c')
endif

public_includes = include_directories('include')
math = cc.find_library('m', required: false)
threads = dependency('threads')

subdir('src')
cameo_command = executable('cameo', command_sources, dependencies: command_dependencies)
subdir('examples')
subdir('bench')
subdir('tests')
