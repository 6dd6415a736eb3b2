/* Two custom operators in a plug-in: one written with ops, and one with a kernel in C.
 *
 *     cc -shared -fPIC custom_operator.c -lcameo -o cameo-example-operators.so
 *     cameo run net.onnx --plugin cameo-example-operators.so --input x.npy
 *
 * A program can as well make the same two calls of cm_register_operator itself. */
#include <cameo/cameo.h>

/* com.example.SoftCap(x) is cap * tanh(x / cap). It runs on any provider, and has a gradient. */
static cm_tensor *soft_cap(const cm_operator_node *node, cm_tensor *const x[]) {
    if (node->input_count != 1) return cm_fail(CM_ERROR_ARGUMENT, "it takes one input");
    cm_tensor *cap = cm_scalar(cm_setting_number(node->attributes, "cap", 30));
    return cm_mul(cap, cm_tanh(cm_div(x[0], cap)));
}

/* com.example.Peaks(x (..., n)) counts, in each row, the elements that exceed both their
 * neighbours by `margin`. The result is I64 (...). */
static cm_status peaks_shapes(const cm_operator_node *node, cm_tensor *const x[], cm_port y[]) {
    if (node->input_count != 1 || node->output_count != 1 || cm_dtype_of(x[0]) != CM_F32 ||
        !cm_rank(x[0]))
        return cm_status_of(cm_fail(CM_ERROR_SHAPE, "it takes rows of F32, and has one output"));
    y->dtype = CM_I64;
    y->shape.rank--;
    return CM_OK;
}

static cm_status peaks(const cm_operator_node *node, const cm_array x[], const cm_array y[]) {
    double margin = cm_setting_number(node->attributes, "margin", 0);
    int64_t length = x->sizes[x->rank - 1], *counts = y->data;
    for (int64_t row = 0; row < y->count; row++) {
        const float *values = (const float *)x->data + row * length;
        counts[row] = 0;
        for (int64_t i = 1; i + 1 < length; i++)
            counts[row] += values[i] > values[i - 1] + margin && values[i] > values[i + 1] + margin;
    }
    return CM_OK;
}

CM_PLUGIN(registry) {
    (void)registry;
    cm_register_operator("com.example", "SoftCap", .body = soft_cap);
    cm_register_operator("com.example", "Peaks", .kernel = peaks, .shapes = peaks_shapes);
    return cm_scope_status();
}
