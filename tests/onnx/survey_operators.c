/* For test_catalog.py: survey_operators [FOLDER...]
 *
 * Without folders, prints each import row: its name, opsets, inputs and attributes. With folders in
 * the ONNX test layout, prints for each whether it runs on the CPU, whether it compiles for Vulkan
 * with no fallback, and whether a gradient passes through it. */
#include "onnx/import/operators.h"
#include "onnx/model.h"
#include "tensor/values.h"

#include <cameo/cameo.h>

#include <stdio.h>

enum { MOST_TENSORS = 64, PATH_SIZE = 4096 };

struct floats {
    cm_tensor *items[MOST_TENSORS + 1];
    int count;
    bool watches;
};

static cm_tensor *note_floats(void *context, cm_tensor *x) {
    struct floats *floats = context;
    if (!cm_dtype_is_float(cm_dtype_of(x)) || floats->count == MOST_TENSORS) return x;
    return floats->items[floats->count++] = floats->watches ? cm_watch(x) : x;
}

static const char *on_the_cpu(cm_module *module, cm_tensor *const inputs[]) {
    return cm_status_of(cm_forward_list(module, inputs)) ? "no" : "yes";
}

static cm_tensor *forward(void *module, cm_tensor *const inputs[]) {
    cm_tensor *result = cm_forward_list(module, inputs);
    for (int i = 0; i < cm_tuple_size(result); i++)
        if (!cm_is_numeric(cm_at(result, i))) return cm_fail(CM_ERROR_TRACE, "it is no tensor");
    return result;
}

static const char *on_vulkan(cm_module *module, cm_tensor *const inputs[]) {
    cm_port ports[MOST_TENSORS + 1] = {{0}};
    char names[MOST_TENSORS][16];
    for (int i = 0; inputs[i]; i++) {
        if (!cm_is_numeric(inputs[i])) return "host";
        snprintf(names[i], sizeof names[i], "%d", i);
        ports[i] = (cm_port){names[i], cm_dtype_of(inputs[i]), cm_shape_of(inputs[i])};
    }
    cm_status status = cm_status_of(
        cm_session_trace(forward, module, ports, .provider = "vulkan", .no_fallback = true));
    return !status ? "yes" : status == CM_ERROR_TRACE ? "host" : "no";
}

/* Uneven weights keep the gradient of a softmax, say, from cancelling. */
static const char *gradient(cm_module *module, cm_tensor *const inputs[]) {
    struct floats from = {.watches = true}, to = {0};
    cm_tensor *watched[MOST_TENSORS + 1] = {NULL}, *sum = cm_scalar(0);
    for (int i = 0; inputs[i]; i++) watched[i] = cm_map_tensors(inputs[i], note_floats, &from);
    cm_tensor *result = cm_forward_list(module, watched);
    for (int i = 0; i < cm_tuple_size(result); i++)
        cm_map_tensors(cm_at(result, i), note_floats, &to);
    if (!from.count || !to.count) return "-";
    for (int i = 0; i < to.count; i++) {
        cm_tensor *y = cm_flatten(cm_cast(to.items[i], CM_F32), 0);
        sum = cm_add(sum, cm_sum(cm_mul(y, cm_cos(cm_arange(cm_dim_of(y, 0))))));
    }
    cm_tensor *gradients = cm_gradients(sum, from.items);
    for (int i = 0; i < cm_tuple_size(gradients); i++)
        if (cm_item(cm_any(cm_cast(cm_at(gradients, i), CM_F32))) == 1) return "yes";
    return cm_scope_status() ? "no" : "zero";
}

static void survey(const char *folder) {
    static const char *(*const questions[])(cm_module *,
                                            cm_tensor *const[]) = {on_the_cpu, on_vulkan, gradient};
    char path[PATH_SIZE];
    snprintf(path, sizeof path, "%s/model.onnx", folder);
    cm_model *model = cm_model_open(path);
    cm_module *module = cm_model_module(model);
    cm_tensor *inputs[MOST_TENSORS + 1] = {NULL};
    const cm_port *ports = cm_status_of(module) ? NULL : cm_model_describe(model)->inputs;
    for (int i = 0; ports && i < MOST_TENSORS && ports[i].name; i++) {
        const cm_container *container = ports[i].container;
        snprintf(path, sizeof path, "%s/test_data_set_0/input_%d.pb", folder, i);
        inputs[i] = cm_read_value_proto(path, container ? container->kind : CM_VALUE_TENSOR);
    }
    for (size_t i = 0; i < CM_COUNT(questions); i++) {
        cm_scope scope = cm_scope_begin();
        const char *answer = questions[i](module, inputs);
        if (cm_scope_end(scope) && !i) fprintf(stderr, "%s: %s\n", folder, cm_last_error());
        printf("%s%c", answer, i + 1 < CM_COUNT(questions) ? '\t' : '\n');
    }
}

int main(int count, char *arguments[]) {
    for (size_t i = 0; count == 1 && cm_operator_at(i); i++) {
        const cm_operator *row = cm_operator_at(i);
        printf("%s\t%d\t%d\t%s\t%s\n", row->name, row->first_opset,
               row->last_opset ? row->last_opset : CM_NEWEST_OPSET, row->inputs, row->attributes);
    }
    if (count > 1 && cm_status_of(cm_device_open("vulkan"))) {
        fprintf(stderr, "%s\n", cm_last_error());
        return 1;
    }
    for (int i = 1; i < count; i++) {
        cm_scope scope = cm_scope_begin();
        survey(arguments[i]);
        cm_scope_end(scope);
    }
    return 0;
}
