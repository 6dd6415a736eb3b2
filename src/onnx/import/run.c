#include "onnx/import/run.h"

#include "autograd/recompute.h"
#include "base/budget.h"
#include "base/pattern.h"
#include "onnx/import/module.h"
#include "onnx/import/strings.h"
#include "runtime/cache.h"
#include "runtime/patterns.h"
#include "tensor/values.h"
#include "trace/deferred.h"
#include "trace/precision.h"
#include "trace/provider.h"

/* ---- Devices ---- */

static cm_tensor *to_host(void *unused, cm_tensor *x) {
    (void)unused;
    return x->storage && x->storage->device ? cm_to(x, cm_cpu()) : x;
}

cm_tensor *cm_value_on_host(cm_tensor *value) {
    return cm_map_tensors(value, to_host, NULL);
}

/* The file's own constants are on the host, and go to the device of the tensors they meet. A
 * session leaves its device to its plans. `row` may be NULL. */
static void gather_on_one_device(const cm_frame *frame, const cm_operator *row, cm_tensor *x[],
                                 size_t count) {
    cm_device *device = cm_is_staged(frame) ? cm_cpu() : NULL;
    for (size_t i = 0; !device && i < count; i++)
        if (x[i] && (x[i]->storage || cm_is_deferred(x[i])))
            device = cm_memory_of(cm_device_of(x[i]));
    for (size_t i = 0; device && i < count; i++) {
        cm_input_kind kind = row ? cm_input_kind_of(row, i) : CM_INPUT_TENSOR;
        if (!x[i] || kind == CM_INPUT_HOST || kind == CM_INPUT_DATA || kind == CM_INPUT_VALUE)
            continue;
        if (cm_is_deferred(x[i]) && cm_device_of(x[i]) == device) continue;
        if (device != cm_cpu())
            x[i] = cm_to(x[i], device);
        else if (kind != CM_INPUT_LIKE)
            x[i] = to_host(NULL, x[i]);
    }
}

cm_tensor *cm_join(const cm_frame *frame, cm_tensor *const parts[], int axis, bool is_new) {
    size_t count = (size_t)cm_list_length(parts);
    cm_tensor **x = cm_temporary(count + 1, sizeof(cm_tensor *));
    if (!x) return cm_failure();
    for (size_t i = 0; i < count; i++) {
        CM_REQUIRE(cm_check_tensor(x[i] = parts[i], "joining"));
        if (x[i]->type.dtype != x[0]->type.dtype)
            return cm_fail(CM_ERROR_SHAPE, "it cannot join %s and %s",
                           cm_type_text(&x[0]->type).chars, cm_type_text(&x[i]->type).chars);
    }
    gather_on_one_device(frame, NULL, x, count);
    return is_new ? cm_stack(x, axis) : cm_concat(x, axis);
}

/* ---- One node ---- */

static cm_tensor *constant_at(cm_frame *frame, const cm_program *program, size_t place);

static size_t own_input_count(const cm_program *program, const cm_node_proto *node) {
    size_t count = node->n_input;
    for (size_t i = 0; i < node->n_attribute; i++)
        if (node->attribute[i]->g)
            count -= cm_subprogram(program, node->attribute[i]->g)->model->capture_count;
    return count;
}

static cm_tensor *value_at(cm_frame *frame, const cm_program *program, size_t place) {
    cm_tensor *value = program == frame->program ? frame->values[place] : NULL;
    return cm_share(value ? value : constant_at(frame, program, place));
}

/* A plan comes too late to join the pieces of a norm or an attention in a training step, since
 * their gradients need them by then. An export keeps them. */
static bool joins_pieces(const cm_tensor *y) {
    const cm_trace *trace = cm_tracing();
    return trace && !trace->for_export && !trace->rule && cm_is_numeric(y) && y->trace && y->node &&
           y->requires_grad;
}

static cm_tensor *as_whole(cm_tensor *y) {
    cm_tensor *whole = joins_pieces(y) ? cm_recognize(&y->node->request, NULL) : NULL;
    return whole ? whole : y;
}

/* A file states every type, so under autocast only these nodes see the mode, and their results are
 * widened again. A product of two stacks waits until it is known to be part of an attention. */
static bool sees_precision(const cm_node_proto *node, cm_tensor *const x[]) {
    if (!strcmp(node->op_type, "MatMul")) return x[1]->type.shape.rank <= 2;
    return !*node->domain && cm_is_among(node->op_type, CM_NAMES("Gemm", "Conv", "ConvTranspose",
                                                                 "Attention", "LSTM", "GRU"));
}

/* The node's outputs, several as a tuple. `program` is the frame's or, for a constant, an outer
 * one.
 */
static cm_tensor *lower(cm_frame *frame, const cm_program *program, size_t index) {
    const cm_model *model = program->model;
    const cm_node_proto *node = model->proto->graph->node[index];
    const cm_operator *row = program->rows[index];
    size_t own = own_input_count(program, node);
    cm_tensor *few[CM_MOST_FIXED_INPUTS + 1] = {NULL}, **x = CM_ROOM(few, node->n_input + 1);
    if (!x) return cm_failure();
    for (size_t i = 0; i < node->n_input; i++) {
        size_t place = cm_place_of(program, node->input[i]);
        /* A subgraph makes the constants that it captures. */
        if (!*node->input[i] || (i >= own && !frame->values[place])) continue;
        x[i] = value_at(frame, program, place);
        CM_REQUIRE(cm_status_of(x[i]));
        if (i < own && cm_holder_of(x[i]) && cm_input_kind_of(row, i) != CM_INPUT_VALUE)
            return cm_fail(CM_ERROR_SHAPE, "input %zu must be a tensor, not a %s", i,
                           cm_value_text(x[i]).chars);
    }
    if (model->unpacks[index]) return x[0];
    cm_dtype dtype = x[0] ? x[0]->type.dtype : CM_NO_DTYPE;
    gather_on_one_device(frame, row, x, own);
    for (size_t i = 0; row->in_f32 && i < node->n_input; i++)
        if (x[i] && cm_dtype_is_half(cm_dtype_of(x[i]))) x[i] = cm_cast(x[i], CM_F32);
    CM_REQUIRE(cm_scope_status());

    cm_onnx_node context = cm_node_at(program, index);
    context.frame = frame;
    cm_precision *mode = cm_current_precision();
    bool narrows = mode && sees_precision(node, x);
    if (!narrows) cm_set_precision(NULL);
    cm_tensor *pieces = cm_lower_with_strings(row, &context, x);
    if (!pieces) pieces = row->lower(&context, x);
    CM_REQUIRE(cm_scope_status());
    cm_set_precision(mode);
    cm_tensor *result = as_whole(pieces);
    CM_REQUIRE(cm_status_of(result));
    narrows |= mode && result != pieces;
    cm_tensor **outputs = cm_temporary(node->n_output, sizeof(cm_tensor *));
    size_t count = CM_MIN(node->n_output, (size_t)cm_tuple_size(result));
    for (size_t i = 0; outputs && i < node->n_output; i++) {
        if (i < count)
            outputs[i] = cm_member_at(result, (int)i);
        else if (*node->output[i])
            return cm_fail(CM_ERROR_UNSUPPORTED, "output %zu is not supported", i);
    }
    for (size_t i = 0; outputs && narrows && i < count; i++)
        outputs[i] = cm_cast(outputs[i], dtype);
    if (outputs && row->in_f32) outputs[0] = cm_cast(outputs[0], dtype);
    return outputs ? cm_pack(outputs, (int)count) : cm_failure();
}

static cm_tensor *lower_in_scope(cm_frame *frame, const cm_program *program, size_t index) {
    cm_scope scope = cm_scope_begin();
    const cm_node_proto *node = program->model->proto->graph->node[index];
    /* A session's reports need a name for every node. */
    size_t outer = cm_path_enter(frame->can_stage ? cm_node_label(node) : node->name);
    cm_tensor *result = cm_budget_check_time() ? NULL : lower(frame, program, index);
    cm_path_leave(outer);
    result = cm_scope_return(scope, result);
    return cm_status_of(result) && cm_explain_node(program, index) ? cm_failure() : result;
}

static cm_tensor *make_constant(cm_frame *frame, const cm_program *program, size_t place) {
    const cm_model *model = program->model;
    const cm_graph_proto *graph = model->proto->graph;
    const char *name = model->values.list.items[place].name;
    if (place < graph->n_initializer)
        return cm_refer(model->initializers[place].value, "an initializer");
    if (place < graph->n_initializer + model->input_count)
        return constant_at(frame, program->outer, cm_place_of(program->outer, name));
    size_t index = program->uses[place].maker;
    int output = 0;
    while (strcmp(graph->node[index]->output[output], name) != 0) output++;
    return cm_member_at(lower_in_scope(frame, program, index), output);
}

static cm_tensor *constant_at(cm_frame *frame, const cm_program *program, size_t place) {
    uintptr_t key = (uintptr_t)&program->uses[place];
    cm_tensor *value = cm_map_get(&frame->constants, key);
    if (value) return value;
    value = make_constant(frame, program, place);
    CM_REQUIRE(cm_status_of(value) || !cm_map_put(&frame->constants, key, value));
    return cm_retain(value);
}

cm_status cm_run_node(cm_frame *frame, size_t index) {
    const cm_program *program = frame->program;
    const cm_node_proto *node = program->model->proto->graph->node[index];
    cm_scope scope = cm_scope_begin();
    cm_tensor *result = lower_in_scope(frame, program, index);
    if (cm_status_of(result)) return cm_scope_leave(scope);
    for (size_t i = 0; i < node->n_output; i++) {
        size_t place = cm_place_of(program, node->output[i]);
        if (!*node->output[i] || !program->uses[place].end) continue;
        cm_tensor *y = cm_member_at(result, (int)i);
        /* The caller may want an output's gradient, so it must not become a mere piece. */
        if (program->uses[place].end == SIZE_MAX && joins_pieces(y)) y = cm_alias(y, true);
        if (!cm_status_of(y)) cm_replace(&frame->values[place], y);
    }
    for (size_t i = 0; i < node->n_input; i++) {
        size_t place = cm_place_of(program, node->input[i]);
        if (*node->input[i] && program->uses[place].end == index + 1)
            cm_replace(&frame->values[place], NULL);
    }
    return cm_scope_leave(scope);
}

/* ---- A whole graph ---- */

static cm_tensor *resolve(void *unused, cm_tensor *x) {
    (void)unused;
    return cm_resolve(x, "an imported model");
}

/* A bare value may stand for an optional one. */
static cm_tensor *as_declared(const cm_port *port, cm_tensor *value) {
    bool wraps = port->container && port->container->kind == CM_VALUE_OPTIONAL &&
                 cm_kind_of(value) != CM_VALUE_OPTIONAL;
    return wraps ? cm_optional(value) : value;
}

static cm_tensor *checked_input(const cm_port *port, cm_tensor *x) {
    x = cm_map_tensors(x, resolve, NULL);
    if (!cm_status_of(x) && x->is_literal) x = cm_constant(port->dtype, x->literal);
    if (cm_status_of(x)) return x;
    if (cm_fits_port(x, port, true)) return as_declared(port, x);
    return cm_fail(CM_ERROR_SHAPE, "input '%s': expected %s, got %s", port->name,
                   cm_port_text(port).chars, cm_value_text(x).chars);
}

static cm_status set_value(cm_frame *frame, size_t place, cm_tensor *value) {
    CM_TRY(cm_status_of(value));
    frame->values[place] = cm_retain(value);
    return CM_OK;
}

static cm_tensor *in_subgraph(cm_tensor *x) {
    return !x || cm_holder_of(x) ? x : cm_refer(x, "a subgraph");
}

static cm_status start_values(cm_frame *frame, cm_tensor *const inputs[],
                              cm_tensor *const captures[]) {
    const cm_model *model = frame->program->model;
    cm_module *module = frame->module;
    size_t first = model->proto->graph->n_initializer;
    size_t own = model->input_count - model->capture_count;
    if ((size_t)cm_list_length(inputs) != own)
        return cm_raise(CM_ERROR_ARGUMENT, "the %s takes %zu input%s, not %d",
                        model->is_subgraph ? "subgraph" : "model", own, own == 1 ? "" : "s",
                        cm_list_length(inputs));
    for (size_t i = 0; module && i < first; i++)
        if (model->initializers[i].role != CM_ROLE_CONSTANT)
            CM_TRY(set_value(
                frame, i,
                cm_refer(cm_member(module, model->values.list.items[i].name), "a member")));
    for (size_t i = 0; i < model->input_count; i++)
        CM_TRY(set_value(frame, first + i,
                         model->is_subgraph ? in_subgraph(i < own ? inputs[i] : captures[i - own])
                                            : checked_input(&model->info.inputs[i], inputs[i])));
    return CM_OK;
}

static cm_status run_nodes(cm_frame *frame) {
    const cm_program *program = frame->program;
    cm_imported *imported = cm_imported_of(frame->module);
    const size_t *ends =
        imported && cm_read_flag(imported, &imported->choices) ? imported->block_ends : NULL;
    uint64_t block = 0;
    for (size_t i = 0, end = 0; i < program->model->proto->graph->n_node; i++) {
        if (ends && ends[i]) {
            end = ends[i];
            block = cm_block_begin();
        }
        if (program->rows[i]) CM_TRY(cm_run_node(frame, i));
        if (i + 1 == end)
            CM_TRY(cm_block_end(block, frame->values, program->model->values.list.count));
    }
    return CM_OK;
}

static cm_tensor *run_graph(cm_frame *frame) {
    const cm_program *program = frame->program;
    const cm_graph_proto *graph = program->model->proto->graph;
    /* A loop may have no plan in its body to notice that it is cancelled. */
    if (cm_is_staged(frame))
        CM_REQUIRE(cm_budget_check_time() || cm_run_stages(frame));
    else
        CM_REQUIRE(run_nodes(frame));
    cm_tensor **outputs = cm_temporary(graph->n_output, sizeof(cm_tensor *));
    if (!outputs) return cm_failure();
    for (size_t i = 0; i < graph->n_output; i++) {
        const cm_port *port = &program->model->info.outputs[i];
        cm_tensor *value = value_at(frame, program, cm_place_of(program, port->name));
        CM_REQUIRE(cm_status_of(value));
        if (!cm_fits_port(value, port, false))
            return cm_fail(CM_ERROR_FORMAT, "the output '%s' is declared as %s, but is %s",
                           port->name, cm_port_text(port).chars, cm_value_text(value).chars);
        outputs[i] = as_declared(port, value);
        if (cm_is_staged(frame) && !program->outer && !cm_is_in_cache(outputs[i]))
            outputs[i] = cm_value_on_host(cm_map_tensors(outputs[i], resolve, NULL));
    }
    return cm_pack(outputs, (int)graph->n_output);
}

void cm_frame_end(cm_frame *frame) {
    for (size_t i = 0; frame->values && i < frame->program->model->values.list.count; i++)
        cm_release(frame->values[i]);
    cm_map_each(&frame->constants, cm_release);
    cm_map_free(&frame->constants);
}

static cm_tensor *run(cm_frame frame, cm_tensor *const inputs[], cm_tensor *const captures[]) {
    cm_scope scope = cm_scope_begin();
    frame.values = cm_temporary(frame.program->model->values.list.count, sizeof(cm_tensor *));
    bool started = frame.values && !start_values(&frame, inputs, captures);
    cm_tensor *result = started ? run_graph(&frame) : NULL;
    cm_frame_end(&frame);
    return cm_scope_return(scope, result);
}

cm_tensor *cm_program_run(const cm_program *program, cm_module *module, cm_tensor *const inputs[]) {
    return run((cm_frame){program, .module = module}, inputs, NULL);
}

cm_tensor *cm_for_graph(cm_tensor *result) {
    CM_REQUIRE(cm_status_of(result));
    for (int i = 0; i < cm_tuple_size(result); i++)
        if (!cm_is_numeric(cm_member_at(result, i)))
            return cm_fail(CM_ERROR_TRACE, "a graph holds only tensors of numbers, not %s",
                           cm_value_text(cm_member_at(result, i)).chars);
    return result;
}

cm_tensor *cm_program_trace(void *program, cm_tensor *const inputs[]) {
    return cm_for_graph(run((cm_frame){program, .can_stage = true}, inputs, NULL));
}

cm_tensor *cm_program_run_in_stages(void *program, cm_function *function,
                                    cm_tensor *const inputs[]) {
    return run((cm_frame){program, function, true}, inputs, NULL);
}

/* ---- What can be known without data ---- */

static cm_status survey_node(cm_frame *frame, size_t index) {
    const cm_program *program = frame->program;
    const cm_node_proto *node = program->model->proto->graph->node[index];
    for (size_t i = 0; i < node->n_input; i++)
        if (*node->input[i] && !frame->values[cm_place_of(program, node->input[i])]) return CM_OK;
    cm_scope scope = cm_scope_begin();
    if (cm_run_node(frame, index) != CM_ERROR_TRACE) return cm_scope_leave(scope);
    cm_scope_end(scope);
    return CM_OK;
}

cm_status cm_program_survey(const cm_program *program, cm_tensor *const inputs[],
                            cm_tensor *values[]) {
    const cm_model *model = program->model;
    const cm_graph_proto *graph = model->proto->graph;
    cm_frame frame = {program, .values = cm_temporary(model->values.list.count, sizeof(void *))};
    cm_status status = frame.values ? CM_OK : CM_ERROR_MEMORY;
    for (size_t i = 0; !status && i < graph->n_initializer + model->input_count; i++)
        status = set_value(&frame, i,
                           i < graph->n_initializer ? constant_at(&frame, program, i)
                                                    : inputs[i - graph->n_initializer]);
    for (size_t n = 0; !status && n < graph->n_node; n++)
        if (program->rows[n]) status = survey_node(&frame, n);
    for (size_t i = 0; !status && i < model->values.list.count; i++)
        values[i] = cm_is_numeric(frame.values[i]) ? cm_share(frame.values[i]) : NULL;
    cm_frame_end(&frame);
    return cm_scope_status();
}

/* ---- Subgraphs ---- */

size_t cm_find_subgraph(const cm_onnx_node *node, cm_tensor *const x[], const char *name,
                        cm_subgraph *found) {
    size_t end = node->proto->n_input;
    for (size_t a = node->proto->n_attribute; a--;) {
        const cm_attribute_proto *attribute = node->proto->attribute[a];
        if (!attribute->g) continue;
        const cm_program *program = cm_subprogram(node->program, attribute->g);
        end -= program->model->capture_count;
        if (!strcmp(attribute->name, name)) *found = (cm_subgraph){node->frame, program, x + end};
    }
    return end;
}

cm_tensor *cm_run_subgraph(void *context, cm_tensor *const inputs[]) {
    const cm_subgraph *subgraph = context;
    cm_frame frame = {subgraph->program, subgraph->outer->function, subgraph->outer->can_stage};
    return run(frame, inputs, subgraph->captures);
}
