check_programs += {
  'nn': {'sources': files('layers.c', 'modules.c', 'recurrent.c', 'state_dicts.c', 'storage.c')},
}
