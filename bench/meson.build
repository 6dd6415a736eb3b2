executable('export', 'export.c', dependencies: cameo_dep, build_by_default: false)
