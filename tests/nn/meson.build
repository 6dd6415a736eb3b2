check_programs += {'nn': {'sources': files('modules.c', 'recurrent.c', 'storage.c')}}
