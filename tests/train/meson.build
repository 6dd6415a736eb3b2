check_programs += {'train': {'sources': files('dropout.c', 'optimizers.c', 'precision.c')}}
check_programs += {'finetune': {'sources': files('lora.c', 'nan.c', 'recompute.c')}}
