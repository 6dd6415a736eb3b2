library_sources += files(
  'arena.c',
  'control.c',
  'executor.c',
  'function.c',
  'passes.c',
  'plan.c',
  'providers.c',
  'schedule.c',
  'session.c',
)
