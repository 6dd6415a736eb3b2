/* Moving strings with the ops that move numbers. */
#ifndef CM_TRACE_STRINGS_H
#define CM_TRACE_STRINGS_H

#include "trace/op.h"

/* Calls `move` now, on the host, with an I64 number for each string, and turns the numbers in its
 * results back. Zero is the empty string. `moved` has a bit for each input that must be of strings,
 * the last standing for all the rest. Inputs are resolved, or NULL. */
cm_tensor *cm_move_strings(cm_callback *move, void *context, cm_tensor *const inputs[], int count,
                           uint32_t moved);

/* What cm_apply does with a request that has strings among its inputs. */
cm_tensor *cm_apply_to_strings(const cm_request *request);

#endif
