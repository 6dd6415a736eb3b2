check_programs += {
  'vulkan_ops': {'sources': files('harness.c', 'cases.c', 'lines.c', 'numbers.c')},
  'vulkan_rows': {'sources': files('harness.c', 'rows.c')},
  'vulkan_training': {'sources': files('harness.c', 'training.c')},
  'vulkan_products': {'sources': files('harness.c', 'products.c')},
  'vulkan_sizes': {'sources': files('harness.c', 'sizes.c')},
  'vulkan_device': {'sources': files('harness.c', 'device.c', 'export.c', 'memory.c', 'programs.c', 'stored.c')},
}
