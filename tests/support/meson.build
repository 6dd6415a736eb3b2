configure_file(input: 'built.h.in', output: 'built.h',
  configuration: {'HAS_VULKAN': get_option('vulkan').to_int()},
)

test_support_sources = files('files.c', 'op_cases.c', 'op_inputs.c', 'references.c', 'stored.c', 'test.c')
