#include "cpu/cpu.h"

const cm_provider *const cm_builtin_providers[] = {&cm_cpu_provider, NULL};
