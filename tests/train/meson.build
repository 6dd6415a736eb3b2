check_programs += {'train': {'sources': files('optimizers.c', 'precision.c')}}
