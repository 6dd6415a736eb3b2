check_programs += {'tensor': {'sources': files('dims.c', 'tensors.c')}}
