/* For kernels that fetch what a cm_ahead names while they multiply. */
#ifndef CM_CPU_AHEAD_H
#define CM_CPU_AHEAD_H

#include "base/memory.h"
#include "cpu/tiles.h"
#include "cpu/vector.h"

/* At step k of `depth`. Returns the step at which to call it again. */
ALWAYS_INLINE int64_t fetch_ahead(cm_ahead *ahead, int64_t k, int64_t depth) {
    enum { LINE = 64 };
    if (!ahead || ahead->runs < 1) return depth;
    uintptr_t line = ahead->line;
    for (int64_t left = ahead->lines; left; left--) {
        fetch(line);
        line += LINE;
        if (line < ahead->end) continue;
        line = ahead->end + ahead->gap;
        ahead->end = line + ahead->run_bytes;
        line &= ~(uintptr_t)(LINE - 1);
        ahead->runs--;
    }
    ahead->line = line;
    return CM_MIN(k + ahead->period, depth);
}

#endif
