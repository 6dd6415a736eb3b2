check_programs += {'tensor': {'sources': files('borrow.c', 'dims.c', 'tensors.c')}}
