library_sources += files(
  'apply.c',
  'closure.c',
  'deferred.c',
  'dims.c',
  'eager.c',
  'node.c',
  'op.c',
  'registry.c',
  'repeats.c',
  'trace.c',
  'transfer.c',
  'variable.c',
)
