check_programs += {'tensor': {'sources': files('borrow.c', 'dims.c', 'narrow.c', 'tensors.c')}}
