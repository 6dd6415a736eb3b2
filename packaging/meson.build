# What is installed beside the libraries and the command. `installed` has the targets among it.
installed = [cameo_command, libcameo.get_shared_lib(), libcameo.get_static_lib(), reference]
data_folder = get_option('datadir')

install_subdir('../include/cameo',
  install_dir: get_option('includedir'),
  exclude_files: mpi.found() ? [] : ['mpi.h'],
)
install_data('../LICENSE', install_dir: data_folder / 'doc/cameo')

# What a program must add to the static library: pkg-config's names, and the C library's parts.
static_modules = []
foreach each : library_dependencies
  if each.found() and each.type_name() == 'pkgconfig' and each.name() != 'vulkan'
    static_modules += each.name()
  endif
endforeach
static_flags = ['-pthread', '-lm', '-ldl']

pkgconfig = import('pkgconfig')
pkgconfig.generate(
  name: 'cameo',
  description: 'Train neural networks in C, and export and run ONNX models',
  libraries: ['-L${libdir}', '-lcameo'],
  libraries_private: static_flags,
  requires_private: static_modules,
  extra_cflags: public_arguments,
)
if mpi.found()
  installed += [libcameo_mpi.get_shared_lib(), libcameo_mpi.get_static_lib()]
  pkgconfig.generate(
    name: 'cameo-mpi',
    description: 'Train with Cameo on several machines. Link with mpicc to use the static library',
    libraries: ['-L${libdir}', '-lcameo-mpi'],
    requires: 'cameo =' + meson.project_version(),
  )
endif

foreach name : ['cameo-config.cmake', 'cameo-config-version.cmake']
  configure_file(input: name + '.in', output: name,
    format: 'cmake@',
    configuration: {
      'VERSION': meson.project_version(),
      'POINTER_BYTES': cc.sizeof('void *'),
      'LIBDIR': get_option('prefix') / get_option('libdir'),
      'INCLUDEDIR': get_option('prefix') / get_option('includedir'),
      'ARGUMENTS': ';'.join(public_arguments),
      'STATIC_MODULES': ' '.join(static_modules),
      'STATIC_FLAGS': ';'.join(static_flags),
      'HAS_MPI': mpi.found().to_int(),
      'HAS_TEXT': get_option('text').to_int(),
      'HAS_VULKAN': get_option('vulkan').to_int(),
    },
    install_dir: get_option('libdir') / 'cmake/cameo',
  )
endforeach

# The command prints these from the tables that it parses with, so a cross build has to run it.
summary('man page and completion', meson.can_run_host_binaries(), bool_yn: true)
printed = {
  'cameo.1': [['--manual'], get_option('mandir') / 'man1'],
  'cameo': [['--completion', 'bash'], data_folder / 'bash-completion/completions'],
  '_cameo': [['--completion', 'zsh'], data_folder / 'zsh/site-functions'],
  'cameo.fish': [['--completion', 'fish'], data_folder / 'fish/vendor_completions.d'],
}
foreach file, recipe : meson.can_run_host_binaries() ? printed : {}
  installed += custom_target('printed_' + file,
    output: file,
    command: [cameo_command, recipe[0]],
    capture: true,
    install: true,
    install_dir: recipe[1],
  )
endforeach
