/* Conditions and loops that depend on data, in a form that can be traced.
 *
 * Eagerly, these simply call their callbacks. Under a trace, each callback is traced once, to a
 * graph within the graph, which exports as If, Scan or Loop. It may use any tensor or variable from
 * outside, and gradients reach those; it may not assign or draw random numbers. All three can be
 * differentiated to any order. */
#ifndef CAMEO_CONTROL_H
#define CAMEO_CONTROL_H

#include <cameo/function.h>

/* The result of one of two callbacks, by a BOOL of one element. They get `inputs`, which may be
 * NULL, and must return the same types and shapes. */
CM_API cm_tensor *cm_cond(cm_tensor *condition, cm_callback *if_true, cm_callback *if_false,
                          void *context, cm_tensor *const inputs[]);

/* Steps along the first axis of `sequences`, of which there is at least one; to count, give it
 * cm_arange(n). `step` gets the states and then a slice of each sequence. It returns the new
 * states, of the same types and shapes, and then any outputs. The result is a tuple: the last
 * states, and then each output, stacked along a new first axis. `states` may be NULL. */
CM_API cm_tensor *cm_scan(cm_callback *step, void *context, cm_tensor *const states[],
                          cm_tensor *const sequences[]);

/* Replaces the states by what `step` makes of them, for as long as `test` makes true of them, and
 * returns the last ones as a tuple. A traced gradient keeps no states, and takes time in the square
 * of the number of steps; prefer cm_scan where that number is known. */
CM_API cm_tensor *cm_while(cm_callback *test, cm_callback *step, void *context,
                           cm_tensor *const states[]);

#endif
