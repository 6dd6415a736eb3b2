check_programs += {'train': {'sources': files('cluster.c', 'dropout.c', 'optimizers.c', 'precision.c')}}
check_programs += {'finetune': {'sources': files('lora.c', 'nan.c', 'recompute.c')}}
check_programs += {
  'trainer': {
    'sources': files('checkpoints.c', 'fit.c', 'parameters.c', 'runs.c', 'trainer.c'),
    'env': {'CHECKPOINT_1': meson.current_source_dir() / 'checkpoint_1.safetensors'},
  },
}
