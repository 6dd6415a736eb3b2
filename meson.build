project('cameo', 'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>=0.61',
  # On a Debian without dpkg-dev, meson's own choice is lib64, where no tool looks.
  default_options: ['c_std=c11', 'buildtype=debugoptimized', 'warning_level=3', 'libdir=lib'],
)

# Another project gets the libraries alone, and none of the warnings that are for Cameo's authors.
is_subproject = meson.is_subproject()

cc = meson.get_compiler('c')
warnings = is_subproject ? ['-w'] : [
  '-Wshadow', '-Wconversion', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wvla', '-Wformat=2',
  '-Wno-missing-field-initializers',
]
add_project_arguments('-D_GNU_SOURCE', cc.get_supported_arguments(warnings), language: 'c')

public_includes = include_directories('include')
public_arguments = get_option('text') ? [] : ['-DCM_NO_TEXT']
math = cc.find_library('m', required: false)
threads = dependency('threads')
build_python = find_program('python3') # meson's own interpreter serves if there is no other

# Outside /usr, what is installed finds its libraries from its own place, so the prefix may move.
library_rpath = ''
command_rpath = ''
if get_option('prefix') != '/usr'
  library_rpath = '$ORIGIN'
  command_rpath = '$ORIGIN'
  foreach level : get_option('bindir').split('/')
    command_rpath = command_rpath / '..'
  endforeach
  if get_option('bindir').startswith('/')
    command_rpath = get_option('prefix')
  endif
  command_rpath = command_rpath / get_option('libdir')
endif

subdir('src')
if is_subproject
  subdir_done()
endif

subdir('src/cli')
cameo_command = executable('cameo', command_sources,
  dependencies: command_dependencies,
  install: true,
  install_rpath: command_rpath,
)
subdir('docs')
subdir('packaging')
subdir('examples')
subdir('bench')
subdir('tests')
