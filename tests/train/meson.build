check_programs += {'train': {'sources': files('dropout.c', 'optimizers.c', 'precision.c')}}
