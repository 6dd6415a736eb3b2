mpirun = find_program('mpirun', required: false)
if not mpi.found() or not mpirun.found()
  subdir_done()
endif

mpi_rank = executable('rank', 'rank.c', dependencies: cameo_mpi_dep)
python_programs += {
  'mpi': {
    'script': files('test_ranks.py'),
    'env': {
      'MPIRUN': mpirun.full_path(),
      'RANK': mpi_rank.full_path(),
      'EXAMPLE': data_parallel.full_path(),
      'LIBRARY': libcameo.get_shared_lib().full_path(),
    },
    'depends': [mpi_rank, data_parallel],
  },
}
