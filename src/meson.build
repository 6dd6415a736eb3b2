private_includes = [public_includes, include_directories('.')]

# Each layer adds to these. `library_parts` are static libraries built with flags of their own.
library_sources = []
library_parts = []
sources_by_layer = {}
library_dependencies = [math, threads]

# A layer includes only from those before it.
foreach layer : [
  'base', 'tensor', 'trace', 'ops', 'autograd', 'cpu', 'vulkan', 'runtime', 'io', 'nn', 'onnx',
  'session', 'train', 'text',
]
  earlier_sources = library_sources
  library_sources = []
  subdir(layer)
  sources_by_layer += {layer: library_sources}
  library_sources = earlier_sources + library_sources
endforeach

# A subproject builds the kind that default_library asks for, and installs only what programs load.
library_settings = {
  'target_type': is_subproject ? 'library' : 'both_libraries',
  'gnu_symbol_visibility': 'hidden',
  # Its workers, and what it frees as a thread ends, outlast a dlclose.
  'link_args': cc.get_supported_link_arguments('-Wl,-z,nodelete'),
  'version': meson.project_version(),
  'install': not is_subproject or get_option('default_library') != 'static',
}

libcameo = build_target('cameo', library_sources,
  include_directories: private_includes,
  dependencies: library_dependencies,
  link_whole: library_parts,
  kwargs: library_settings,
)

cameo_dep = declare_dependency(
  link_with: libcameo,
  include_directories: public_includes,
  compile_args: public_arguments,
)
meson.override_dependency('cameo', cameo_dep)

subdir('mpi')
if is_subproject
  subdir_done()
endif

# For tests, which reach past the public interface.
cameo_private_dep = declare_dependency(
  link_with: libcameo.get_static_lib(),
  include_directories: private_includes,
  dependencies: library_dependencies,
)
