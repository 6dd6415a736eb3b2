manual = get_option('datadir') / 'doc/cameo'

# The reference is made from the headers, and installed with the other pages.
reference = custom_target('reference',
  output: 'reference.md',
  depfile: 'reference.d',
  command: [
    build_python, files('../scripts/make_reference.py'), meson.project_source_root() / 'include/cameo',
    '@OUTPUT@', '@DEPFILE@',
  ],
  install: true,
  install_dir: manual / 'docs',
)

# They lie as they do here, for the sake of their links.
install_data('../CHANGELOG.md', '../CONTRIBUTING.md', '../README.md', '../SECURITY.md',
  install_dir: manual,
)
foreach folder : ['docs', 'examples']
  install_subdir('..' / folder, install_dir: manual, exclude_files: ['meson.build'])
endforeach
