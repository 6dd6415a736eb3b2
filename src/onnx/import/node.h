/* What a lowering asks of its node. Attributes have been checked against the operator's row. */
#ifndef CM_ONNX_IMPORT_NODE_H
#define CM_ONNX_IMPORT_NODE_H

#include "onnx/arena.h"
#include "onnx/schema.h"
#include "trace/apply.h"

#include <cameo/functional.h>

typedef struct cm_onnx_node {
    const cm_node_proto *proto;
    const cm_arena *arena;
    int64_t opset;
    int variant; /* its row's */
    const struct cm_program *program;
    const struct cm_frame *frame;
    const void *prepared; /* by its row */
} cm_onnx_node;

bool cm_wants_output(const cm_onnx_node *node, size_t output);

/* NULL if it is absent. */
const cm_attribute_proto *cm_attribute(const cm_onnx_node *node, const char *name);

int64_t cm_integer_attribute(const cm_onnx_node *node, const char *name, int64_t otherwise);
double cm_float_attribute(const cm_onnx_node *node, const char *name, double otherwise);

/* The place of a string attribute among `choices`, of which the first is the default. */
cm_status cm_choice_attribute(const cm_onnx_node *node, const char *name,
                              const char *const choices[], int *choice);

/* The attribute "axis", from 0 to rank - 1. */
cm_status cm_axis_attribute(const cm_onnx_node *node, int otherwise, int rank, int *axis);

/* Integers that are known when tracing, though some may be dynamic sizes. They last as long as the
 * current scope. `items` is NULL if the list is absent. */
typedef struct cm_dim_list {
    cm_dim *items;
    size_t count;
} cm_dim_list;

/* What older opsets give as an attribute, and newer ones as an input, which may be NULL. */
cm_status cm_read_list(const cm_onnx_node *node, const char *attribute, cm_tensor *input,
                       cm_dim_list *list);
/* The same as a shape, and as distinct axes from 0 to rank - 1. An absent list is empty. */
cm_status cm_read_shape(const cm_onnx_node *node, const char *attribute, cm_tensor *input,
                        cm_shape *shape);
cm_status cm_read_axes(const cm_onnx_node *node, const char *attribute, cm_tensor *input, int rank,
                       cm_axes *axes);

/* The only element of an input, which may be NULL to leave `*value` as it is. */
cm_status cm_read_number(cm_tensor *input, const char *role, double *value);

/* The axes from `first` up to `end`. */
cm_axes cm_axes_between(int first, int end);

#endif
