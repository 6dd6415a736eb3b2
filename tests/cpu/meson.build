check_programs += {
  'cpu': {
    'sources': files(
      'chains.c',
      'images.c',
      'kernels.c',
      'patterns.c',
      'recurrent.c',
      'rows.c',
      'shortcut.c',
      'stored.c',
    ),
  },
}
