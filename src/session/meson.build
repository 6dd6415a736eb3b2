library_sources += files(
  'capabilities.c',
  'files.c',
  'jobs.c',
  'manager.c',
  'measure.c',
  'options.c',
  'options_json.c',
  'placement.c',
  'profile_reports.c',
  'run.c',
  'session.c',
  'traced.c',
)
