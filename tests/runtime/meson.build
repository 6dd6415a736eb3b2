check_programs += {'runtime': {'sources': files('cases.c', 'functions.c', 'programs.c')}}
check_programs += {'caches': {'sources': files('../vulkan/harness.c', 'caches.c')}}

unload = executable('unload', 'unload.c',
  include_directories: public_includes,
  dependencies: [threads, cc.find_library('dl', required: false)],
)
test('unload', unload, args: libcameo.get_shared_lib(), protocol: 'tap', suite: 'c')
