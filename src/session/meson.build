library_sources += files(
  'json.c',
  'profile_reports.c',
)
