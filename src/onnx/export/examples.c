/* Inputs to try an export on, and what the eager model makes of them. */
#include "base/folder.h"
#include "onnx/export/export.h"
#include "trace/apply.h"
#include "trace/provider.h"
#include "trace/variable.h"

#include <cameo/autograd.h>

#include <inttypes.h>
#include <stdlib.h>

enum { MADE_UP = 3 };

/* ---- Running ----
 * The function runs under a trace whose rule computes each op and records nothing. That puts its
 * modules in the export's mode, and keeps its assignments and draws from taking effect. */

struct eager_run {
    const cm_exporter *exporter;
    cm_tensor *const *inputs;
    cm_tensor_list *seen;
};

static cm_tensor *compute_now(void *context, const cm_request *request) {
    const struct eager_run *run = context;
    cm_tensor *few[CM_FEW_INPUTS], **inputs = CM_ROOM(few, request->input_count);
    if (!inputs) return cm_failure();
    for (int i = 0; i < request->input_count; i++) {
        if (!request->inputs[i]->storage)
            return cm_fail(CM_ERROR_TRACE,
                           "the function reads a variable that it did not read when traced");
        inputs[i] = cm_transfer(request->inputs[i], cm_cpu());
        CM_REQUIRE(cm_status_of(inputs[i]));
    }
    cm_tensor *values =
        cm_evaluate(&(cm_request){request->op, request->attributes, inputs, request->input_count});
    for (int i = 0; run->seen && !cm_status_of(values) && i < cm_tuple_size(values); i++) {
        CM_REQUIRE(!cm_push(run->seen, cm_member_at(values, i)));
        cm_retain(cm_member_at(values, i));
    }
    return cm_with_history(request, values);
}

static cm_tensor *call_eagerly(void *context, cm_tensor *const none[]) {
    (void)none;
    const struct eager_run *run = context;
    const cm_graph *traced = run->exporter->traced;
    cm_trace *trace = cm_tracing();
    trace->is_eager = true;
    trace->rule = compute_now;
    trace->rule_context = context;
    trace->graph->key = cm_retain(cm_tensor_new(CM_I64, CM_SHAPE(2), (int64_t[2]){0}));
    for (size_t i = 0; i < traced->states.count; i++) {
        cm_tensor *variable = traced->states.items[i].variable;
        cm_state *state = cm_trace_state(variable);
        CM_REQUIRE(!state);
        cm_tensor *value = cm_state_value(variable, trace->inference);
        CM_REQUIRE(cm_status_of(value));
        if (value) state->input = cm_retain(cm_transfer(value, cm_cpu()));
    }
    cm_tensor **own = cm_temporary(traced->inputs.count + 1, sizeof(cm_tensor *));
    CM_REQUIRE(!own || cm_scope_status());
    memcpy(own, run->inputs, traced->inputs.count * sizeof(cm_tensor *));
    return run->exporter->callback(run->exporter->context, own);
}

static cm_tensor *final_value(const cm_graph *graph, const cm_tensor *variable) {
    for (size_t i = 0; i < graph->states.count; i++)
        if (graph->states.items[i].variable == variable && graph->states.items[i].output)
            return graph->states.items[i].output;
    return cm_fail(CM_ERROR_TRACE,
                   "the function left alone a variable that it assigned when traced");
}

cm_status cm_run_example(const cm_exporter *exporter, cm_example *example, cm_tensor_list *seen) {
    const cm_graph *graph =
        cm_trace_function(call_eagerly, &(struct eager_run){exporter, example->inputs, seen}, NULL,
                          0, exporter->mode);
    CM_TRY(cm_status_of(graph));
    if (graph->outputs.count != exporter->traced->outputs.count)
        return cm_raise(CM_ERROR_TRACE, "the function gave %zu outputs, but %zu when traced",
                        graph->outputs.count, exporter->traced->outputs.count);
    example->outputs = cm_temporary(exporter->outputs.count + 1, sizeof(cm_tensor *));
    if (!example->outputs) return CM_ERROR_MEMORY;
    for (size_t i = 0; i < exporter->outputs.count; i++) {
        const cm_tensor *variable = exporter->outputs.items[i].variable;
        cm_tensor *y = cm_on_host(variable ? final_value(graph, variable) : graph->outputs.items[i],
                                  "cm_export");
        example->outputs[i] = cm_alias(y, false);
        CM_TRY(cm_status_of(example->outputs[i]));
    }
    return CM_OK;
}

/* ---- Making up inputs ---- */

struct axes {
    cm_binding *bindings;
    size_t count;
};

static ptrdiff_t place_of(const struct axes *axes, const cm_expression *axis) {
    for (size_t i = 0; i < axes->count; i++)
        if (axes->bindings[i].axis == axis) return (ptrdiff_t)i;
    return -1;
}

/* No two axes get one size, so that a mix-up shows. An input's first axis is taken for a batch: it
 * stays small, and is 1 in the last example. The others are multiples of `unit`. */
static int64_t size_for(const cm_axis_sizes given[], const cm_expression *axis, bool is_first,
                        size_t place, int index, int64_t unit) {
    for (; given && given->axis; given++)
        if (!strcmp(given->axis, axis->name)) return given->sizes[index];
    int64_t base = 2 + (int64_t)place;
    if (is_first) return index == MADE_UP - 1 ? base - 1 : base + 3 * (int64_t)index;
    return unit > 1 ? (base - 1 + index) * unit : base + (index == 1 ? 4 : index);
}

static cm_status choose_sizes(const cm_exporter *exporter, int index, int64_t unit,
                              struct axes *axes) {
    const cm_tensor_list *inputs = &exporter->traced->inputs;
    const cm_axis_sizes *given = exporter->options.sizes;
    *axes = (struct axes){cm_temporary(inputs->count * CM_MAX_RANK, sizeof(cm_binding)), 0};
    if (!axes->bindings) return CM_ERROR_MEMORY;
    for (size_t i = 0; i < inputs->count; i++) {
        const cm_shape *shape = &inputs->items[i]->type.shape;
        for (int a = 0; a < shape->rank; a++) {
            const cm_expression *axis = shape->dims[a].expression;
            if (!axis || axis->kind != CM_DIM_NAMED || place_of(axes, axis) >= 0) continue;
            int64_t size = size_for(given, axis, !a, axes->count, index, unit);
            axes->bindings[axes->count++] = (cm_binding){axis, size};
        }
    }
    for (; given && given->axis; given++)
        if (place_of(axes, cm_dim_named(given->axis).expression) < 0)
            return cm_raise(CM_ERROR_ARGUMENT, "`sizes` has '%s', which is no input's axis",
                            given->axis);
    return CM_OK;
}

/* Floats are from -1 to 1, but positive in the first example, and the others are 0 or 1. */
static cm_tensor *make_up(cm_type type, const struct axes *axes, int index, uint64_t seed) {
    for (int a = 0; a < type.shape.rank; a++) {
        type.shape.dims[a] = cm_dim_evaluate(type.shape.dims[a], axes->bindings, axes->count);
        CM_REQUIRE(cm_dim_is_invalid(type.shape.dims[a]));
    }
    cm_tensor *x = cm_tensor_blank(&type, "an example");
    CM_REQUIRE(cm_status_of(x));
    char *element = cm_elements(x);
    for (int64_t i = 0; i < cm_layout_count(&x->layout);
         i++, element += cm_dtype_size(type.dtype)) {
        double uniform = (double)(1 + (cm_hash(cm_hash(seed, (uint64_t)i), 0) >> 44)) / (1 << 20);
        cm_element_store(type.dtype, element,
                         !cm_dtype_is_float(type.dtype) ? uniform > 0.5
                         : index                        ? 2 * uniform - 1
                                                        : uniform);
    }
    return x;
}

/* The variables' present values follow the function's own inputs. */
static cm_status start_example(const cm_exporter *exporter, cm_example *example) {
    example->inputs = cm_temporary(exporter->inputs.count + 1, sizeof(cm_tensor *));
    if (!example->inputs) return CM_ERROR_MEMORY;
    for (size_t i = exporter->traced->inputs.count; i < exporter->inputs.count; i++)
        example->inputs[i] = cm_on_host(exporter->inputs.items[i].variable, "cm_export");
    return cm_scope_status();
}

static cm_status make_up_inputs(const cm_exporter *exporter, int index, int64_t unit,
                                cm_example *example) {
    struct axes axes;
    CM_TRY(choose_sizes(exporter, index, unit, &axes));
    for (size_t i = 0; i < exporter->traced->inputs.count; i++) {
        uint64_t seed = cm_hash(cm_hash(0, i), (uint64_t)index);
        example->inputs[i] = make_up(exporter->traced->inputs.items[i]->type, &axes, index, seed);
        CM_TRY(cm_status_of(example->inputs[i]));
    }
    return CM_OK;
}

static cm_status take_inputs(const cm_exporter *exporter, int index, cm_example *example) {
    cm_tensor *given = exporter->options.examples[index];
    size_t count = exporter->traced->inputs.count;
    if (!cm_is_tuple(given)) CM_TRY(cm_check_tensor(given, "`examples`"));
    if ((size_t)cm_tuple_size(given) != count)
        return cm_raise(CM_ERROR_ARGUMENT, "example %d has %d tensors for %zu inputs", index,
                        cm_tuple_size(given), count);
    for (size_t i = 0; i < count; i++) {
        const cm_export_port *port = &exporter->inputs.items[i];
        const cm_type *type = &port->traced->type;
        cm_tensor *x = cm_alias(cm_on_host(cm_member_at(given, (int)i), "`examples`"), false);
        CM_TRY(cm_status_of(x));
        if (x->type.dtype != type->dtype || cm_shape_differs(&x->type.shape, &type->shape))
            return cm_raise(CM_ERROR_SHAPE, "in example %d, the input '%s' must be %s, not %s",
                            index, port->name, cm_type_text(type).chars,
                            cm_type_text(&x->type).chars);
        example->inputs[i] = x;
    }
    return CM_OK;
}

static cm_status make_example(const cm_exporter *exporter, int index, int64_t unit,
                              cm_example *example) {
    bool given = exporter->options.examples;
    CM_TRY(start_example(exporter, example));
    CM_TRY(given ? take_inputs(exporter, index, example)
                 : make_up_inputs(exporter, index, unit, example));
    if (!cm_run_example(exporter, example, NULL)) return CM_OK;
    if (given) return cm_explain("the eager model fails on example %d", index);
    return cm_explain(
        "the eager model fails on made-up inputs (`sizes` or `examples` can give others)");
}

static cm_status make_all(const cm_exporter *exporter, int count, int64_t unit,
                          cm_example examples[]) {
    for (int i = 0; i < count; i++) CM_TRY(make_example(exporter, i, unit, &examples[i]));
    return CM_OK;
}

/* Small sizes are quick, but may not hold a window, or survive being halved. */
static int64_t unit_that_suits(const cm_exporter *exporter) {
    static const int64_t units[] = {1, 8, 32};
    for (size_t i = 0; i + 1 < CM_COUNT(units); i++) {
        cm_scope attempt = cm_scope_begin();
        make_all(exporter, MADE_UP, units[i], (cm_example[MADE_UP]){{0}});
        if (!cm_scope_end(attempt)) return units[i];
    }
    return units[CM_COUNT(units) - 1];
}

static bool has_inner_dynamic_axis(const cm_tensor_list *inputs) {
    for (size_t i = 0; i < inputs->count; i++)
        for (int a = 1; a < inputs->items[i]->type.shape.rank; a++)
            if (inputs->items[i]->type.shape.dims[a].expression) return true;
    return false;
}

const cm_example *cm_make_examples(const cm_exporter *exporter) {
    cm_tensor *const *given = exporter->options.examples;
    int count = given ? cm_list_length(given) : MADE_UP;
    if (!count) {
        cm_fail(CM_ERROR_ARGUMENT, "the list of examples is empty");
        return NULL;
    }
    int64_t unit =
        !given && has_inner_dynamic_axis(&exporter->traced->inputs) ? unit_that_suits(exporter) : 1;
    cm_example *examples = cm_temporary((size_t)count + 1, sizeof *examples);
    return examples && !make_all(exporter, count, unit, examples) ? examples : NULL;
}

/* ---- The test layout ---- */

/* Writes one side of a data set, and removes what an earlier export had beyond it. */
static cm_status write_side(const char *folder, const char *side, const cm_export_port ports[],
                            cm_tensor *const values[]) {
    int count = cm_list_length(values);
    for (int i = 0;; i++) {
        const char *path = cm_format("%s/%s_%d.pb", folder, side, i);
        if (!path) return CM_ERROR_MEMORY;
        if (values && i < count)
            CM_TRY(cm_write_tensor_proto(path, values[i], ports[i].name));
        else if (!cm_try_remove(path))
            return CM_OK;
    }
}

cm_status cm_write_examples(const cm_exporter *exporter, const cm_example examples[],
                            const char *folder) {
    for (int index = 0;; index++) {
        const char *set = cm_format("%s/test_data_set_%d", folder, index);
        if (!set) return CM_ERROR_MEMORY;
        if (!examples->inputs && !cm_exists(set)) return CM_OK;
        if (examples->inputs) CM_TRY(cm_make_folder(set));
        CM_TRY(write_side(set, "input", exporter->inputs.items, examples->inputs));
        CM_TRY(write_side(set, "output", exporter->outputs.items, examples->outputs));
        if (examples->inputs)
            examples++;
        else
            cm_try_remove(set);
    }
}
