check_programs += {'runtime': {'sources': files('cases.c', 'functions.c', 'programs.c')}}
check_programs += {'caches': {'sources': files('../vulkan/harness.c', 'caches.c')}}
