/* Variables in small storage, for the code that reads and writes them in files. */
#ifndef CM_NN_STORAGE_H
#define CM_NN_STORAGE_H

#include "ops/stored.h"
#include "trace/variable.h"

#include <cameo/storage.h>

/* In files, a Q8 variable's values have its path, and its scales that path with this after it. */
#define CM_SCALES_SUFFIX ".scales"

/* NULL for a variable that is stored as its own type. */
const cm_packing *cm_packing_of(const cm_tensor *variable);

/* A frozen F32 variable that is stored as these parts are now. */
cm_tensor *cm_stored_variable(const cm_packing *packing, cm_tensor *const parts[]);

/* For state dicts, where Q8 is three entries: its values, its scales, and an I64 ".block". Halves
 * are their one part. The lists last as long as the current scope; NULL on failure. */
const cm_named *cm_split_stored(const cm_named list[]);
const cm_named *cm_join_stored(const cm_named list[]);

#endif
