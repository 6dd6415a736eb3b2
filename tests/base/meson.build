check_programs += {'base': {'sources': files('files.c', 'map.c', 'scopes.c', 'system.c', 'threads.c')}}
