# The reference is made from the headers, and installed with the other pages.
builder = import('python').find_installation()
reference = custom_target('reference',
  output: 'reference.md',
  depfile: 'reference.d',
  command: [
    builder, files('../scripts/make_reference.py'), meson.project_source_root() / 'include/cameo',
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
