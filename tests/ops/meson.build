check_programs += {'ops': {'sources': files('cases.c', 'control.c', 'edges.c', 'tensors.c', 'values.c')}}
