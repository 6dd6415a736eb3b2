# A library of its own, on libcameo's public interface, so that libcameo does not link MPI.
mpi = dependency('mpi', language: 'c',
  required: get_option('mpi').disable_auto_if(is_subproject),
  include_type: 'system',
)
summary('MPI', mpi.found(), bool_yn: true)
if not mpi.found()
  subdir_done()
endif

libcameo_mpi = build_target('cameo-mpi', 'transport.c',
  dependencies: [cameo_dep, mpi, threads],
  install_rpath: library_rpath,
  kwargs: library_settings,
)

cameo_mpi_dep = declare_dependency(link_with: libcameo_mpi, dependencies: cameo_dep)
meson.override_dependency('cameo-mpi', cameo_mpi_dep)
