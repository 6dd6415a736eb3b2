#include "trace/op.h"

#include "base/budget.h"
#include "base/map.h"

#include <stdarg.h>
#include <stdio.h>

const char *cm_problem(const char *format, ...) {
    static _Thread_local char text[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return text;
}

static void append_input(cm_text *text, const cm_type *type, int index, int count) {
    const char *joint = index == 0 ? " of " : index == count - 1 ? " and " : ", ";
    cm_append(text, "%s%s", joint, cm_type_text(type).chars);
}

cm_text cm_request_text(const cm_request *request) {
    cm_text text = {0};
    cm_append(&text, "%s", request->op->name);
    for (int i = 0; i < request->input_count; i++)
        append_input(&text, &request->inputs[i]->type, i, request->input_count);
    return text;
}

bool cm_computes_narrow(const cm_request *request) {
    const cm_op *op = request->op;
    if (op->view || op->owner || op->family == CM_FAMILY_COPY || op->family == CM_FAMILY_ASSEMBLE ||
        op->family == CM_FAMILY_GATHER || (op->moves && op->body))
        return false;
    for (int i = 0; i < request->input_count; i++)
        if (cm_dtype_is_narrow(request->inputs[i]->type.dtype)) return true;
    return false;
}

/* ---- Attributes ---- */

/* Points at the dimension values in a field, and counts them. */
static int dims_in(const cm_field *field, const void *attributes, cm_dim **dims) {
    char *start = (char *)attributes + field->offset;
    *dims = field->kind == CM_FIELD_SHAPE ? ((cm_shape *)start)->dims : (cm_dim *)start;
    if (field->kind == CM_FIELD_SHAPE) return ((cm_shape *)start)->rank;
    return field->kind == CM_FIELD_DIM ? (int)(field->size / sizeof(cm_dim)) : 0;
}

static bool is_plain(const cm_field *field) {
    return field->kind == CM_FIELD_INTEGER || field->kind == CM_FIELD_FLOAT;
}

#define EACH_FIELD(field, op) \
    for (const cm_field *field = (op)->fields; (field) && (field)->name; (field)++)

bool cm_attributes_same(const cm_op *op, const void *a, const void *b) {
    EACH_FIELD(field, op) {
        cm_dim *left, *right;
        int count = dims_in(field, a, &left);
        if (count != dims_in(field, b, &right)) return false;
        if (is_plain(field) && memcmp((void *)left, (void *)right, field->size) != 0) return false;
        for (int i = 0; i < count; i++)
            if (!cm_dim_same(left[i], right[i])) return false;
    }
    return true;
}

uint64_t cm_attributes_hash(uint64_t hash, const cm_op *op, const void *attributes) {
    EACH_FIELD(field, op) {
        cm_dim *dims;
        int count = dims_in(field, attributes, &dims);
        if (is_plain(field)) hash = cm_hash_bytes(hash, dims, field->size);
        for (int i = 0; i < count; i++) hash = cm_dim_hash(hash, dims[i]);
    }
    return hash;
}

bool cm_attributes_are_fixed(const cm_op *op, const void *attributes) {
    EACH_FIELD(field, op) {
        cm_dim *dims;
        for (int i = dims_in(field, attributes, &dims); i--;)
            if (dims[i].expression) return false;
    }
    return true;
}

cm_status cm_attributes_bind(const cm_op *op, void *attributes, const cm_binding bindings[],
                             size_t count) {
    EACH_FIELD(field, op) {
        cm_nested *nested = (void *)((char *)attributes + field->offset);
        if (field->kind == CM_FIELD_NESTED && nested->op)
            CM_TRY(cm_attributes_bind(nested->op, nested->attributes, bindings, count));
        cm_dim *dims;
        for (int i = dims_in(field, attributes, &dims); i--;) {
            dims[i] = cm_dim_evaluate(dims[i], bindings, count);
            if (cm_dim_is_invalid(dims[i])) return cm_explain("%s", op->name);
        }
    }
    return CM_OK;
}

static cm_status check_attributes(const cm_op *op, const void *attributes) {
    EACH_FIELD(field, op) {
        cm_dim *dims;
        int count = dims_in(field, attributes, &dims);
        if (field->kind == CM_FIELD_SHAPE) CM_TRY(cm_check_rank(count, op->name));
        for (int i = 0; i < count; i++)
            if (cm_dim_is_invalid(dims[i])) return cm_status_of(cm_failure());
    }
    return CM_OK;
}

/* ---- Shape rules ---- */

/* Zero unless its shape is fixed. */
static double bytes_of(const cm_type *type) {
    double bytes = (double)cm_dtype_size(type->dtype);
    for (int axis = 0; axis < type->shape.rank; axis++)
        bytes *= type->shape.dims[axis].expression ? 0 : (double)type->shape.dims[axis].size;
    return bytes;
}

/* A broadcast takes no memory, but a kernel that reads it takes time, and cannot be interrupted. So
 * under a budget no op may make a value that would not fit, unless it was given one as large. */
static cm_status check_growth(const cm_signature *signature, const cm_type *output) {
    size_t most = cm_budget_most_bytes();
    if (!most || bytes_of(output) <= (double)most) return CM_OK;
    for (int i = 0; i < signature->input_count; i++)
        if (bytes_of(output) <= bytes_of(signature->inputs[i])) return CM_OK;
    return cm_raise(CM_ERROR_MEMORY, "%s: %s is larger than memory_limit_bytes",
                    signature->op->name, cm_type_text(output).chars);
}

cm_status cm_infer(const cm_signature *signature, cm_type outputs[]) {
    const cm_op *op = signature->op;
    CM_TRY(check_attributes(op, signature->attributes));
    const char *problem = op->infer(signature, outputs);
    if (problem) {
        cm_text inputs = {0};
        for (int i = 0; i < signature->input_count; i++)
            append_input(&inputs, signature->inputs[i], i, signature->input_count);
        return cm_raise(CM_ERROR_SHAPE, "%s%s: %s", op->name, inputs.chars, problem);
    }
    for (int i = 0; i < cm_output_count(op); i++) {
        CM_TRY(cm_check_type(&outputs[i], op->name));
        CM_TRY(check_growth(signature, &outputs[i]));
    }
    return CM_OK;
}

cm_status cm_infer_request(const cm_request *request, cm_type outputs[]) {
    const cm_type *few[CM_FEW_INPUTS];
    const cm_type **types = CM_ROOM(few, request->input_count);
    if (!types) return CM_ERROR_MEMORY;
    for (int i = 0; i < request->input_count; i++) types[i] = &request->inputs[i]->type;
    return cm_infer(&(cm_signature){request->op, request->attributes, types, request->input_count},
                    outputs);
}

const char *cm_infer_same(const cm_signature *signature, cm_type outputs[]) {
    outputs[0] = *signature->inputs[0];
    return NULL;
}
