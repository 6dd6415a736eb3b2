library_sources += files(
  'error.c',
  'file.c',
  'map.c',
  'memory.c',
  'object.c',
  'scope.c',
  'system.c',
  'text.c',
  'threads.c',
)
