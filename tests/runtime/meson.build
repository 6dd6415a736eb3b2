check_programs += {'runtime': {'sources': files('cases.c', 'functions.c', 'programs.c')}}
