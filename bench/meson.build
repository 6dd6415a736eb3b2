executable('export', 'export.c', dependencies: cameo_dep, build_by_default: false)
executable('scale', 'scale.c', dependencies: cameo_dep)

workload_sources = files('models.c', 'workloads.c')
if get_option('vulkan')
  executable('measure', 'gpu/measure.c', 'gpu/probe.c', workload_sources,
    dependencies: [cameo_private_dep, dependency('jansson')],
  )
  executable('tilings', 'gpu/tilings.c', dependencies: cameo_private_dep)
endif

machine_probes = static_library('machine_probes', 'cpu/machine.c',
  c_args: ['-O2', '-ffp-contract=fast'],
)
executable('contender', 'cpu/contender.c', workload_sources,
  link_with: machine_probes,
  dependencies: [cameo_dep, math, threads, dependency('jansson')],
)

if mpi.found()
  executable('ranks', 'ranks.c', 'models.c', dependencies: cameo_mpi_dep)
endif

if get_option('text')
  executable('tokenize', 'tokenize.c', dependencies: [cameo_dep, math])
endif
