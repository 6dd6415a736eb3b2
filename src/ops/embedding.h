/* Looking up rows by number. */
#ifndef CM_OPS_EMBEDDING_H
#define CM_OPS_EMBEDDING_H

#include "trace/apply.h"

#include <cameo/functional.h>

/* row_number(I64 index): the same, with a negative one put out of range of `count` rows, where a
 * gather would count it from the end. An export leaves that check out. */
typedef struct cm_row_number_attributes {
    cm_dim count;
} cm_row_number_attributes;
extern const cm_op cm_op_row_number;

/* A caller may have written a plain number, without CM_INDEX. */
static inline bool cm_index_is_set(cm_optional_int index) {
    return index.is_set || index.value;
}

/* BOOL: where I64 `indices` equal `value`. */
cm_tensor *cm_index_equals(cm_tensor *indices, int64_t value);

/* Turns a negative padding index around, or raises an error if it is out of range. */
cm_status cm_resolve_padding_index(cm_optional_int *index, cm_dim count);

#endif
