check_programs += {'base': {'sources': files('files.c', 'scopes.c', 'system.c', 'threads.c')}}
