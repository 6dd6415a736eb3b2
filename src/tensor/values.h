/* Sequences, optionals and maps, which are all lists of other values. */
#ifndef CM_TENSOR_VALUES_H
#define CM_TENSOR_VALUES_H

#include "tensor/tensor.h"

#include <cameo/function.h>

typedef struct cm_holder {
    cm_tensor blank; /* so that reading any value's type or storage finds none */
    cm_value_kind kind;
    size_t count;
    size_t depth, total; /* of holders in holders, itself included; and of the values within */
    cm_tensor *items[];  /* ending in NULL; a map has its keys and its values */
} cm_holder;

/* NULL for any other handle. */
const cm_holder *cm_holder_of(const cm_tensor *value);

/* Checks nothing but that the items carry no error, and that a walk over them would end soon. */
cm_tensor *cm_holder_new(cm_value_kind kind, cm_tensor *const items[], size_t count);

/* As cm_check_tensor, for a value of any kind, and of one. */
cm_status cm_check_value(const cm_tensor *value, const char *function);
cm_status cm_check_kind(const cm_tensor *value, cm_value_kind kind, const char *function);

/* Whether it is what a graph can take and give: a tensor, and not of strings. */
static inline bool cm_is_numeric(const cm_tensor *value) {
    return cm_is(value, &cm_tensor_class) && value->type.dtype != CM_STRING;
}

/* The same value, with `change` applied to each tensor in it, in order. */
cm_tensor *cm_map_tensors(cm_tensor *value, cm_tensor *(*change)(void *context, cm_tensor *x),
                          void *context);

cm_text cm_value_text(const cm_tensor *value);
cm_text cm_port_text(const cm_port *port);

/* Whether it has the port's containers and element type, where the port states one, and, if asked,
 * shapes that are not known to differ from the port's. */
bool cm_fits_port(const cm_tensor *value, const cm_port *port, bool shapes);

#endif
