wrapped = declare_dependency(link_args: '-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=strdup')
check_programs += {
  'allocations': {'sources': files('allocations.c', 'world.c'), 'dependencies': wrapped},
  'writes': {'sources': files('writes.c', 'world.c')},
  'threads': {'sources': files('threads.c', 'world.c')},
}
