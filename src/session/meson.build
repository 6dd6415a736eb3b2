library_sources += files(
  'files.c',
  'jobs.c',
  'json.c',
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
