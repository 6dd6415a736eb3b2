check_programs += {'cpu': {'sources': files('kernels.c', 'stored.c')}}
