library_sources += files(
  'crew.c',
  'error.c',
  'file.c',
  'folder.c',
  'library.c',
  'map.c',
  'memory.c',
  'object.c',
  'pattern.c',
  'quota.c',
  'scope.c',
  'system.c',
  'text.c',
  'threads.c',
  'worker.c',
)
library_dependencies += cc.find_library('dl', required: false)
