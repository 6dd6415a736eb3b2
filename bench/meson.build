executable('export', 'export.c', dependencies: cameo_dep, build_by_default: false)

workload_sources = files('models.c', 'workloads.c')
executable('measure', 'gpu/measure.c', 'gpu/probe.c', workload_sources,
  dependencies: [cameo_private_dep, dependency('jansson')],
)
executable('tilings', 'gpu/tilings.c', dependencies: cameo_private_dep)
