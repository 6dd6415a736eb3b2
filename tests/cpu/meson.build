check_programs += {'cpu': {'sources': files('chains.c', 'kernels.c', 'stored.c')}}
