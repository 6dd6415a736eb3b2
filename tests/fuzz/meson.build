fuzz_targets = declare_dependency(
  link_with: static_library('fuzz_targets', 'targets.c',
    c_args: public_arguments,
    include_directories: test_includes,
    dependencies: cameo_private_dep,
  ),
  include_directories: test_includes,
  dependencies: cameo_private_dep,
)
replay = executable('replay', 'replay.c', dependencies: fuzz_targets)

# ./dev fuzz builds it, with clang.
executable('fuzzer', 'fuzzer.c', 'mutate.c',
  dependencies: fuzz_targets,
  link_args: '-fsanitize=fuzzer',
  build_by_default: false,
)

check_programs += {
  'findings': {
    'sources': files('findings.c'),
    'dependencies': fuzz_targets,
    'env': {'FINDINGS': meson.current_source_dir() / 'findings'},
  },
}
python_programs += {
  'fuzz_seeds': {
    'script': files('test_seeds.py'),
    'env': {'REPLAY': replay.full_path()},
    'depends': replay,
  },
}
