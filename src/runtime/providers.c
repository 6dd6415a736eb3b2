#include "cpu/cpu.h"
#include "vulkan/provider.h"

const cm_provider *const cm_builtin_providers[] = {&cm_cpu_provider, &cm_vulkan_provider, NULL};
