# For ./dev parity. It is no test, since it needs PyTorch.
executable('run_layers', 'run_layers.c', dependencies: cameo_dep)
