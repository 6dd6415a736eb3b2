/* Takes the place of the library's select.c, and offers only the kernels built with halves.h. */
#include "cpu/kernels.h"

#include <stdio.h>
#include <stdlib.h>

extern const cm_kernels cm_kernels_halves;

const cm_kernels *cm_kernels_at(size_t index) {
    return index ? NULL : &cm_kernels_halves;
}

void cm_use_kernels(const cm_kernels *kernels) {
    (void)kernels;
}

const cm_kernels *cm_kernels_in_use(void) {
    return &cm_kernels_halves;
}

__attribute__((constructor)) static void require_avx2(void) {
    __builtin_cpu_init();
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return;
    puts("ok 1 # SKIP this processor lacks AVX2\n1..1");
    exit(EXIT_SUCCESS);
}
