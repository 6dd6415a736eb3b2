#include "ops/custom.h"

#include "base/folder.h"
#include "base/options.h"
#include "trace/apply.h"

#include <cameo/ops.h>

#include <stdlib.h>

/* ---- Settings ---- */

const cm_setting *cm_setting_find(const cm_setting settings[], const char *name) {
    for (; settings && name && settings->name; settings++)
        if (!strcmp(settings->name, name)) return settings;
    return NULL;
}

double cm_setting_number(const cm_setting settings[], const char *name, double otherwise) {
    const cm_setting *setting = cm_setting_find(settings, name);
    if (!setting || setting->count != 1 || !setting->values) return otherwise;
    if (setting->kind == CM_SETTING_INT) return (double)*(const int64_t *)setting->values;
    return setting->kind == CM_SETTING_FLOAT ? *(const double *)setting->values : otherwise;
}

/* ---- Defining ---- */

static void destroy_custom(void *object) {
    cm_custom_op *op = object;
    for (size_t i = 0; i < op->copies.count; i++) free(op->copies.items[i]);
    free(op->copies.items);
    cm_release(op->held);
}

static const cm_class custom_class = {"custom op", destroy_custom};

/* A copy that lasts as long as the op, followed by `zeros` bytes. NULL on failure. */
static void *keep(cm_custom_op *op, const void *source, size_t bytes, size_t zeros) {
    void *copy = cm_allocate(1, bytes + zeros);
    if (copy && cm_push(&op->copies, copy)) return bytes ? memcpy(copy, source, bytes) : copy;
    free(copy);
    return NULL;
}

static const char *keep_text(cm_custom_op *op, const char *text) {
    return text ? keep(op, text, strlen(text), 1) : NULL;
}

static cm_status keep_setting(cm_custom_op *op, cm_setting *setting) {
    static const size_t sizes[] = {[CM_SETTING_INT] = sizeof(int64_t),
                                   [CM_SETTING_FLOAT] = sizeof(double),
                                   [CM_SETTING_STRING] = sizeof(char *)};
    bool sound = *setting->name && setting->kind >= CM_SETTING_INT &&
                 setting->kind <= CM_SETTING_STRING &&
                 (setting->is_list ? setting->count <= INT32_MAX : setting->count == 1) &&
                 (setting->values || !setting->count);
    for (const cm_setting *earlier = op->options.settings; earlier < setting; earlier++)
        sound &= strcmp(earlier->name, setting->name) != 0;
    for (size_t i = 0; sound && setting->kind == CM_SETTING_STRING && i < setting->count; i++)
        sound = ((const char *const *)setting->values)[i];
    if (!sound)
        return cm_raise(CM_ERROR_ARGUMENT, "%s: the setting '%s' is malformed or repeated",
                        op->name, setting->name);
    setting->name = keep_text(op, setting->name);
    const char **values = keep(op, setting->values, setting->count * sizes[setting->kind], 0);
    setting->values = values;
    for (size_t i = 0; values && setting->kind == CM_SETTING_STRING && i < setting->count; i++)
        values[i] = keep_text(op, values[i]);
    return cm_scope_status();
}

static cm_custom_op *define(const char *name, cm_callback *body, void *context,
                            cm_custom_options options) {
    if (!name || !*name || !body)
        return cm_fail(CM_ERROR_ARGUMENT, "a custom op needs a name and a body");
    const char *domain = options.domain;
    if (domain && (!*domain || !strncmp(domain, "ai.onnx", strlen("ai.onnx"))))
        return cm_fail(CM_ERROR_ARGUMENT, "%s: the domain '%s' is ONNX's own", name, domain);
    if (options.version < 0)
        return cm_fail(CM_ERROR_ARGUMENT, "%s: %d is not a version", name, options.version);
    cm_custom_op *op = cm_object_new(&custom_class, sizeof *op);
    if (!op) return cm_failure();
    size_t count = 0;
    while (options.settings && options.settings[count].name) count++;
    cm_setting *settings = keep(op, options.settings, count * sizeof *settings, sizeof *settings);
    op->name = keep_text(op, name);
    op->full_name = domain ? keep_text(op, cm_format("%s.%s", domain, name)) : NULL;
    op->body = body;
    op->context = context;
    op->options = (cm_custom_options){options.struct_size, options.gradient, keep_text(op, domain),
                                      CM_MAX(options.version, 1), settings};
    CM_REQUIRE(cm_scope_status());
    for (size_t i = 0; i < count; i++) CM_REQUIRE(keep_setting(op, &settings[i]));
    return op;
}

cm_custom_op *cm_custom_op_new_with(const char *name, cm_callback *body, void *context,
                                    const cm_custom_options *given) {
    CM_READ_OPTIONS(cm_custom_options, options, given, cm_failure());
    cm_scope scope = cm_scope_begin();
    return cm_scope_return(scope, define(name, body, context, options));
}

/* ---- Calling ---- */

static cm_tensor *body(const cm_request *request) {
    cm_tensor *outputs = cm_graph_apply(cm_control_of(request->op)->graphs[0], request->inputs);
    return request->op->extra_outputs ? outputs : cm_at(outputs, 0);
}

static void users_gradient(const cm_pullback *pullback) {
    const cm_custom_op *op = cm_control_of(pullback->op)->custom;
    cm_tensor *outputs[CM_MAX_OUTPUTS + 1] = {NULL}, *upstream[CM_MAX_OUTPUTS + 1] = {NULL};
    for (int i = 0; i < cm_output_count(pullback->op); i++) {
        cm_tensor *y = outputs[i] = pullback->outputs[i];
        upstream[i] = pullback->upstream[i] ? pullback->upstream[i]
                                            : cm_full(y->type.dtype, y->type.shape, 0);
    }
    cm_tensor **inputs = cm_unpack(cm_tuple_new(pullback->inputs, pullback->input_count), 0);
    cm_tensor **results =
        inputs ? cm_unpack(op->options.gradient(op->context, inputs, outputs, upstream), 0) : NULL;
    if (!results) return;
    if (cm_list_length(results) != pullback->input_count) {
        cm_fail(CM_ERROR_SHAPE, "%s: its gradient returns %d tensors for %d inputs", op->name,
                cm_list_length(results), pullback->input_count);
        return;
    }
    for (int i = 0; i < pullback->input_count; i++) {
        /* It may be as large as the input was broadcast to. */
        cm_shape joint = results[i]->type.shape;
        if (pullback->needs[i] && (!cm_shape_broadcast(&joint, &inputs[i]->type.shape) ||
                                   cm_shape_differs(&joint, &results[i]->type.shape)))
            cm_fail(CM_ERROR_SHAPE, "%s: its gradient returns %s for the input %s", op->name,
                    cm_type_text(&results[i]->type).chars, cm_type_text(&inputs[i]->type).chars);
        pullback->results[i] = results[i];
    }
}

/* The body is traced even in eager code, which is how the op learns what else it uses. */
static cm_tensor *call(cm_custom_op *op, cm_tensor *const given[]) {
    int count = cm_list_length(given);
    cm_type *types = cm_temporary((size_t)count, sizeof *types);
    if (!types) return cm_failure();
    for (int i = 0; i < count; i++) {
        cm_tensor *x = cm_resolve(given[i], op->name);
        if (cm_status_of(x)) return x;
        types[i] = x->type;
    }
    cm_closure closure;
    CM_REQUIRE(cm_trace_closure(op->body, op->context, types, count, &closure, op->name));
    if (closure.capture_count && (op->options.gradient || op->options.domain))
        return cm_fail(CM_ERROR_ARGUMENT, "%s: its body uses %s, which is not one of its inputs",
                       op->name, cm_type_text(&closure.captures[0]->type).chars);
    const cm_tensor_list *outputs = &closure.graph->outputs;
    cm_control *control = cm_control_new(CM_CONTROL_CUSTOM, op->name, (int)outputs->count);
    if (!control) return cm_failure();
    control->custom = cm_retain(op);
    control->op.body = body;
    control->op.gradient = op->options.gradient ? users_gradient : NULL;
    for (size_t i = 0; i < outputs->count; i++) control->outputs[i] = outputs->items[i]->type;
    cm_tensor *result = cm_control_apply(control, given, &closure, 1, NULL);
    return closure.graph->returns_tuple ? result : cm_at(result, 0);
}

cm_tensor *cm_custom_call(cm_custom_op *op, cm_tensor *const inputs[]) {
    CM_REQUIRE(cm_check(op, &custom_class, __func__));
    cm_scope scope = cm_scope_begin();
    return cm_scope_return(scope, call(op, inputs));
}

/* ---- Kernels in C ---- */

static cm_operator_node node_of(const cm_custom_op *op, int input_count, int output_count) {
    return (cm_operator_node){op->definition->context, op->options.settings, op->options.version,
                              input_count, output_count};
}

/* Ends the scope of one of the user's functions, which may have failed without an error. */
static cm_status leave_user(cm_scope scope, const cm_custom_op *op, cm_status status) {
    if (status && !cm_scope_status()) cm_fail(status, "it failed, and did not say why");
    if (cm_scope_status()) cm_explain("%s", op->full_name);
    return cm_scope_leave(scope);
}

static void lacks_gradient(const cm_pullback *pullback) {
    cm_fail(CM_ERROR_UNSUPPORTED, "%s has no gradient, since it has no body",
            cm_control_of(pullback->op)->custom->full_name);
}

/* NULL on failure. */
static cm_control *kernel_control(cm_custom_op *op, const cm_operator_options *definition,
                                  int output_count) {
    op->definition = definition;
    cm_control *control = cm_control_new(CM_CONTROL_CUSTOM, op->name, output_count);
    if (!control) return NULL;
    control->custom = cm_retain(op);
    control->op.family = definition->kernel ? CM_FAMILY_CUSTOM : CM_NO_KERNEL;
    control->op.gradient = lacks_gradient;
    control->op.can_fail = true;
    return control;
}

cm_tensor *cm_apply_call_out(const cm_call_out *call, cm_tensor *const inputs[]) {
    cm_custom_op *op = cm_object_new(&custom_class, sizeof *op);
    if (!op) return cm_failure();
    op->name = op->full_name = call->name;
    op->held = cm_retain(call->object);
    op->is_urgent = call->is_urgent;
    cm_operator_options given = {.kernel = call->kernel, .context = call->object};
    const cm_operator_options *definition = keep(op, &given, sizeof given, 0);
    cm_control *control = definition ? kernel_control(op, definition, 1) : NULL;
    if (!control) return cm_failure();
    control->outputs[0] = call->result;
    return cm_at(cm_control_apply(control, inputs, NULL, 0, NULL), 0);
}

cm_tensor *cm_call_kernel(cm_custom_op *op, const cm_operator_options *definition, int output_count,
                          cm_tensor *const inputs[]) {
    cm_control *control = kernel_control(op, definition, output_count);
    if (!control) return cm_failure();
    cm_port ports[CM_MAX_OUTPUTS] = {{0}};
    for (int i = 0; inputs[0] && i < output_count; i++)
        ports[i] = (cm_port){"", inputs[0]->type.dtype, inputs[0]->type.shape};
    cm_operator_node node = node_of(op, cm_list_length(inputs), output_count);
    cm_scope scope = cm_scope_begin();
    CM_REQUIRE(leave_user(scope, op,
                          definition->shapes ? definition->shapes(&node, inputs, ports) : CM_OK));
    for (int i = 0; i < output_count; i++)
        control->outputs[i] = (cm_type){ports[i].dtype, ports[i].shape};
    return cm_control_apply(control, inputs, NULL, 0, NULL);
}

cm_status cm_run_custom_kernel(const cm_op *op, const cm_array inputs[], int input_count,
                               const cm_array outputs[]) {
    const cm_custom_op *custom = cm_control_of(op)->custom;
    cm_operator_node node = node_of(custom, input_count, cm_output_count(op));
    cm_scope scope = cm_scope_begin();
    return leave_user(scope, custom, custom->definition->kernel(&node, inputs, outputs));
}
