check_programs += {'nn': {'sources': files('modules.c', 'storage.c')}}
