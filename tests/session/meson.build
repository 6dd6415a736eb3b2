check_programs += {
  'session': {
    'sources': files(
      'chains.c', 'fixtures.c', 'manager.c', 'measure.c', 'operators.c', 'options.c', 'registry.c',
      'runs.c',
    ),
  },
}
