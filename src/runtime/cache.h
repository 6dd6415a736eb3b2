/* Caches that grow in place. A plan's cache is a concatenation that extends an input, its past,
 * along a dynamic axis, and whose result is an output. That output lies in storage with room along
 * the axis, so a run that gets it back as the past writes only what is new.
 *
 * Values stay immutable, since a value sees only its own length, and each stretch of the room is
 * given out once. Any other past, such as one that has been extended already, is copied. */
#ifndef CM_RUNTIME_CACHE_H
#define CM_RUNTIME_CACHE_H

#include "runtime/plan.h"

/* Where a cache lies at known sizes: its past and its present are both prefixes of `whole`. */
typedef struct cm_extension {
    cm_layout whole;
    int axis;
    int64_t past, present; /* their lengths */
} cm_extension;

/* Lists them in a plan whose nodes have their devices. */
cm_status cm_find_caches(cm_plan *plan);

/* The room depends on the sizes alone, and so does a schedule. */
cm_status cm_extension_of(const cm_type *past, int axis, int64_t present, cm_extension *extension);

static inline cm_layout cm_prefix_of(const cm_extension *extension, int64_t length) {
    cm_layout prefix = extension->whole;
    prefix.sizes[extension->axis] = length;
    return prefix;
}

/* Whether a value of any kind is a cache's output, or a view of one. */
bool cm_is_in_cache(const cm_tensor *value);

/* Whether `past` could be extended where it is. Another thread may yet do so first. */
bool cm_has_room(const cm_plan *plan, const cm_tensor *past, const cm_extension *extension);

/* The present, with the elements of the past, and the rest not set. */
cm_tensor *cm_extend(const cm_plan *plan, cm_tensor *past, const cm_extension *extension);

/* Makes an earlier present of the same extension, which nobody else holds, that of this past. */
cm_status cm_start_over(cm_tensor *present, cm_tensor *past, const cm_extension *extension);

#endif
