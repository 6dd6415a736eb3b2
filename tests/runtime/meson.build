check_programs += {'runtime': {'sources': files('cases.c')}}
