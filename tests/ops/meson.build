check_programs += {'ops': {'sources': files('cases.c', 'edges.c')}}
