check_programs += {'autograd': {'sources': files('gradients.c')}}
