/* Choosing among the instruction sets. */
#include "cpu/kernels.h"

#include <stdlib.h>

extern const cm_kernels cm_kernels_portable, cm_kernels_avx2, cm_kernels_avx512;

static _Atomic(const cm_kernels *) in_use;

const cm_kernels *cm_kernels_at(size_t index) {
    const cm_kernels *usable[3] = {&cm_kernels_portable};
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        usable[1] = &cm_kernels_avx2;
    if (usable[1] && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
        __builtin_cpu_supports("avx512bw"))
        usable[2] = &cm_kernels_avx512;
#endif
    return index < CM_COUNT(usable) ? usable[index] : NULL;
}

void cm_use_kernels(const cm_kernels *kernels) {
    in_use = kernels;
}

const cm_kernels *cm_kernels_in_use(void) {
    const cm_kernels *chosen = in_use;
    if (chosen) return chosen;
    const char *wanted = getenv("CAMEO_CPU_KERNELS");
    for (size_t i = 0; cm_kernels_at(i); i++) {
        chosen = cm_kernels_at(i);
        if (wanted && !strcmp(wanted, chosen->name)) break;
    }
    in_use = chosen;
    return chosen;
}
