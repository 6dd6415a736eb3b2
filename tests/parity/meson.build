# For ./dev parity. They are no tests, since they need PyTorch.
executable('run_layers', 'run_layers.c', dependencies: cameo_dep)
executable('run_training', 'run_training.c', dependencies: cameo_dep)
