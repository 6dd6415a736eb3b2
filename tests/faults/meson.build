tokenizers = get_option('text') ? files('../text/tiny_tokenizers.c') : []
check_programs += {
  'allocations': {
    'sources': [files('allocations.c', 'shortage.c', 'works.c', 'world.c'), tokenizers],
    'dependencies': [pictures, declare_dependency(compile_args: public_arguments)],
  },
  'writes': {'sources': files('writes.c', 'world.c')},
  'threads': {'sources': files('threads.c', 'world.c')},
}
