# The reference is made from the headers, and installed with the other pages.
reference = custom_target('reference',
  output: 'reference.md',
  depfile: 'reference.d',
  command: [
    build_python, files('../scripts/make_reference.py'), meson.project_source_root() / 'include/cameo',
    '@OUTPUT@', '@DEPFILE@',
  ],
  install: true,
  install_dir: get_option('datadir') / 'doc/cameo',
)
install_subdir('.',
  install_dir: get_option('datadir') / 'doc/cameo',
  exclude_files: ['meson.build'],
  strip_directory: true,
)
