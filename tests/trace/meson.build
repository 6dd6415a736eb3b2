check_programs += {'trace': {'sources': files('tracing.c')}}
