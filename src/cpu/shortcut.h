#ifndef CM_CPU_SHORTCUT_H
#define CM_CPU_SHORTCUT_H

#include "trace/shortcut.h"

/* It takes dense F32 inputs of one shape, with too few elements to share among threads. */
cm_shortcut cm_cpu_shortcut;

#endif
