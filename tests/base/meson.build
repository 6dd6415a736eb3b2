check_programs += {
  'base': {'sources': files('files.c', 'map.c', 'options.c', 'scopes.c', 'system.c', 'threads.c')},
}
