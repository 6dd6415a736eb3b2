#include "onnx/import/node.h"

#include <inttypes.h>

bool cm_wants_output(const cm_onnx_node *node, size_t output) {
    return output < node->proto->n_output && *node->proto->output[output];
}

/* ---- Attributes ---- */

const cm_attribute_proto *cm_attribute(const cm_onnx_node *node, const char *name) {
    for (size_t i = 0; i < node->proto->n_attribute; i++)
        if (!strcmp(node->proto->attribute[i]->name, name)) return node->proto->attribute[i];
    return NULL;
}

int64_t cm_integer_attribute(const cm_onnx_node *node, const char *name, int64_t otherwise) {
    const cm_attribute_proto *attribute = cm_attribute(node, name);
    return attribute ? attribute->i : otherwise;
}

double cm_float_attribute(const cm_onnx_node *node, const char *name, double otherwise) {
    const cm_attribute_proto *attribute = cm_attribute(node, name);
    return attribute ? attribute->f : otherwise;
}

cm_status cm_choice_attribute(const cm_onnx_node *node, const char *name,
                              const char *const choices[], int *choice) {
    const cm_attribute_proto *attribute = cm_attribute(node, name);
    *choice = 0;
    if (!attribute) return CM_OK;
    size_t length = attribute->s.len;
    const char *text = length ? (const char *)attribute->s.data : "";
    for (; choices[*choice]; ++*choice)
        if (strlen(choices[*choice]) == length && !memcmp(choices[*choice], text, length))
            return CM_OK;
    return cm_raise(CM_ERROR_UNSUPPORTED, "the %s '%.*s' is not supported", name,
                    (int)CM_MIN(length, 100), text);
}

static cm_status resolve_axis(int64_t given, int rank, int *axis) {
    if (given < -rank || given >= rank)
        return cm_raise(CM_ERROR_SHAPE, "axis %" PRId64 " is out of range for rank %d", given,
                        rank);
    *axis = (int)(given < 0 ? given + rank : given);
    return CM_OK;
}

cm_status cm_axis_attribute(const cm_onnx_node *node, int otherwise, int rank, int *axis) {
    return resolve_axis(cm_integer_attribute(node, "axis", otherwise), rank, axis);
}

/* ---- Inputs on the host ---- */

static cm_status raise_unknown(const char *role) {
    return cm_raise(CM_ERROR_TRACE,
                    "its input '%s' is not known until the model runs, which a graph cannot hold",
                    role);
}

static cm_status read_input(cm_tensor *input, const char *role, cm_dim_list *list) {
    if (!(cm_dtype_kind(input->type.dtype) & CM_KIND_INTEGER) || input->type.shape.rank > 1)
        return cm_raise(CM_ERROR_SHAPE, "its input '%s' must be a list of integers, not %s", role,
                        cm_type_text(&input->type).chars);
    list->items = cm_find_dims(input);
    if (!list->items) return cm_scope_status() ? cm_last_status() : raise_unknown(role);
    list->count = (size_t)cm_shape_count(&input->type.shape).size;
    return CM_OK;
}

cm_status cm_read_list(const cm_onnx_node *node, const char *attribute, cm_tensor *input,
                       cm_dim_list *list) {
    *list = (cm_dim_list){0};
    if (input) return read_input(input, attribute, list);
    const cm_attribute_proto *given = cm_attribute(node, attribute);
    if (!given) return CM_OK;
    list->items = cm_temporary(given->n_ints, sizeof *list->items);
    if (!list->items) return CM_ERROR_MEMORY;
    for (; list->count < given->n_ints; list->count++)
        list->items[list->count] = cm_fixed(given->ints[list->count]);
    return CM_OK;
}

cm_status cm_read_shape(const cm_onnx_node *node, const char *attribute, cm_tensor *input,
                        cm_shape *shape) {
    cm_dim_list list;
    *shape = CM_SCALAR_SHAPE;
    CM_TRY(cm_read_list(node, attribute, input, &list));
    if (list.count > CM_MAX_RANK)
        return cm_raise(CM_ERROR_UNSUPPORTED, "'%s' is for %zu axes, and over %d are not supported",
                        attribute, list.count, CM_MAX_RANK);
    for (size_t i = 0; i < list.count; i++) shape->dims[shape->rank++] = list.items[i];
    return CM_OK;
}

cm_status cm_read_axes(const cm_onnx_node *node, const char *attribute, cm_tensor *input, int rank,
                       cm_axes *axes) {
    cm_shape given;
    CM_TRY(cm_read_shape(node, attribute, input, &given));
    if (!cm_shape_is_fixed(&given)) return raise_unknown(attribute);
    *axes = (cm_axes){.count = given.rank};
    for (int i = 0; i < given.rank; i++) {
        CM_TRY(resolve_axis(given.dims[i].size, rank, &axes->items[i]));
        for (int j = 0; j < i; j++)
            if (axes->items[j] == axes->items[i])
                return cm_raise(CM_ERROR_SHAPE, "axis %d is named twice", axes->items[i]);
    }
    return CM_OK;
}

cm_status cm_read_number(cm_tensor *input, const char *role, double *value) {
    if (!input) return CM_OK;
    if (input->trace) return raise_unknown(role);
    *value = cm_item(input);
    return cm_scope_status();
}

cm_axes cm_axes_between(int first, int end) {
    cm_axes axes = {0};
    for (int axis = first; axis < end; axis++) axes.items[axes.count++] = axis;
    return axes;
}
