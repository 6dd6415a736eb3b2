# A library of its own, on libcameo's public interface, so that libcameo does not link MPI.
mpi = dependency('mpi', language: 'c', required: get_option('mpi'), include_type: 'system')
summary('MPI', mpi.found(), bool_yn: true)
if not mpi.found()
  subdir_done()
endif

libcameo_mpi = both_libraries('cameo-mpi', 'transport.c',
  dependencies: [cameo_dep, mpi, threads],
  gnu_symbol_visibility: 'hidden',
  version: meson.project_version(),
)

cameo_mpi_dep = declare_dependency(
  link_with: libcameo_mpi.get_shared_lib(),
  dependencies: cameo_dep,
)
