/* Telling a file's weights from the constants that only look like them. */
#include "base/pattern.h"
#include "onnx/model.h"
#include "onnx/tensor.h"

/* ---- What layers read ---- */

enum { IS_PRODUCT = 1, FEEDS_LAYER = 2 };

static int marks_of(const cm_model *model, const char marks[], char *const names[], size_t count) {
    int all = 0;
    for (size_t i = 0; i < count; i++) {
        ptrdiff_t place = cm_names_find(&model->values, names[i]);
        if (place >= 0) all |= marks[place];
    }
    return all;
}

static void mark(const cm_model *model, char marks[], char *const names[], size_t count, int bit) {
    for (size_t i = 0; i < count; i++) {
        ptrdiff_t place = cm_names_find(&model->values, names[i]);
        if (place >= 0) marks[place] = (char)(marks[place] | bit);
    }
}

/* A graph may hold any layer. */
static bool is_layer(const cm_model *model, const char marks[], const cm_node_proto *node) {
    const char *type = node->op_type;
    if (!strcmp(type, "Add"))
        return marks_of(model, marks, node->input, node->n_input) & IS_PRODUCT;
    if (cm_is_among(type, CM_NAMES("Identity", "Cast", "Transpose", "Reshape", "Unsqueeze")))
        return marks_of(model, marks, node->output, node->n_output) & FEEDS_LAYER;
    return strstr(type, "Normalization") ||
           cm_is_among(type, CM_NAMES("MatMul", "Gemm", "Einsum", "Conv", "ConvTranspose", "PRelu",
                                      "Gather", "RNN", "GRU", "LSTM", "If", "Loop", "Scan"));
}

/* NULL on failure. */
static const char *mark_values(const cm_model *model) {
    const cm_graph_proto *graph = model->proto->graph;
    char *marks = cm_temporary(model->values.list.count, 1);
    for (size_t n = 0; marks && n < graph->n_node; n++) {
        const cm_node_proto *node = graph->node[n];
        if (cm_is_among(node->op_type, CM_NAMES("MatMul", "Gemm", "Conv", "ConvTranspose")))
            mark(model, marks, node->output, node->n_output, IS_PRODUCT);
    }
    for (size_t n = graph->n_node; marks && n--;)
        if (is_layer(model, marks, graph->node[n]))
            mark(model, marks, graph->node[n]->input, graph->node[n]->n_input, FEEDS_LAYER);
    return marks;
}

/* ---- Masks ---- */

/* Whether each element is zero or `is_set`. `*count` is of those that are set. */
static bool has_two_values(const cm_tensor *x, bool (*is_set)(double value), int64_t *count) {
    const char *element = cm_elements(x);
    *count = 0;
    for (int64_t left = cm_layout_count(&x->layout); left--;) {
        double value = cm_element_load(x->type.dtype, element);
        if (value != 0 && !is_set(value)) return false;
        *count += value != 0;
        element += cm_dtype_size(x->type.dtype);
    }
    return true;
}

/* So low that softmax makes it zero. */
static bool hides(double value) {
    return value < -9000;
}

static bool is_one(double value) {
    return value == 1;
}

/* One is added to attention scores, and the other multiplies or selects. */
static bool is_mask(const cm_tensor *x, bool feeds_layer) {
    int64_t count;
    if (has_two_values(x, hides, &count) && count) return true;
    return !feeds_layer && has_two_values(x, is_one, &count) && count &&
           count < cm_layout_count(&x->layout);
}

cm_status cm_find_roles(cm_model *model) {
    const cm_graph_proto *graph = model->proto->graph;
    const char *marks = mark_values(model);
    if (!marks) return CM_ERROR_MEMORY;
    for (size_t i = 0; i < graph->n_initializer; i++) {
        cm_initializer *initializer = &model->initializers[i];
        const cm_tensor *value = initializer->value;
        cm_dtype dtype = cm_dtype_from_onnx(graph->initializer[i]->data_type);
        int64_t uses = model->values.list.items[i].value;
        bool feeds_layer = marks[i] & FEEDS_LAYER;
        if (!cm_dtype_is_float(dtype) || cm_dtype_is_narrow(dtype) ||
            !graph->initializer[i]->n_dims || uses & CM_NEEDED_ON_HOST)
            initializer->role = CM_ROLE_CONSTANT;
        else if (uses & CM_STATISTIC || (value && is_mask(value, feeds_layer)))
            initializer->role = CM_ROLE_BUFFER;
        else
            initializer->role = CM_ROLE_PARAMETER;
        initializer->frozen = value && !feeds_layer && cm_layout_count(&value->layout) == 1;
    }
    return CM_OK;
}
