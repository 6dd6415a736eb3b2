check_programs += {'nn': {'sources': files('modules.c', 'recurrent.c', 'state_dicts.c', 'storage.c')}}
