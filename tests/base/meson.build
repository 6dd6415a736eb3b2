check_programs += {'base': {'sources': files('files.c', 'scopes.c', 'threads.c')}}
