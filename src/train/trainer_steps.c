/* A trainer's steps: what each computes, how it is compiled, and what is said when one fails. */
#include "base/folder.h"
#include "base/map.h"
#include "nn/module.h"
#include "ops/control.h"
#include "ops/random.h"
#include "trace/trace.h"
#include "trace/variable.h"
#include "train/metrics.h"
#include "train/optimizer.h"
#include "train/trainer.h"

#include <cameo/autograd.h>
#include <cameo/finetune.h>
#include <cameo/ops.h>
#include <cameo/precision.h>

#include <inttypes.h>
#include <stdlib.h>

/* ---- What they compute ---- */

/* A list of the first `count`, with room for one more. NULL on failure. */
static cm_tensor **first_of(cm_tensor *const list[], int count) {
    cm_tensor **copy = cm_temporary((size_t)count + 2, sizeof(cm_tensor *));
    for (int i = 0; copy && i < count; i++) copy[i] = list[i];
    return copy;
}

static cm_tensor *labels_of(cm_tensor *const batch[]) {
    return batch[cm_list_length(batch) - 1];
}

static cm_tensor *measure(const cm_trainer *trainer, const cm_metric *metric, cm_tensor *outputs,
                          int scored, cm_tensor *const batch[]) {
    cm_scope scope = cm_scope_begin();
    cm_tensor *value = cm_is_built_in(metric) ? cm_compare(metric, cm_at(outputs, scored),
                                                           labels_of(batch), trainer->class_axis)
                                              : metric->compute(metric->context, outputs, batch);
    if (!cm_scope_status() && !cm_check_tensor(value, "its function") &&
        !cm_dim_is(cm_shape_count(&value->type.shape), 1))
        cm_fail(CM_ERROR_SHAPE, "it must be one number, and is %s",
                cm_type_text(&value->type).chars);
    if (cm_scope_status()) cm_explain("the %s", metric->name);
    if (!cm_scope_status() && !cm_dtype_is_float(value->type.dtype)) value = cm_cast(value, CM_F32);
    return cm_scope_return(scope, cm_scope_status() ? NULL : cm_reshape(value, CM_SCALAR_SHAPE));
}

cm_tensor **cm_trainer_scores(const cm_trainer *trainer, cm_trainer_graph graph,
                              cm_tensor *const batch[]) {
    const cm_trainer_side *side = &trainer->sides[graph];
    if (trainer->autocast) cm_autocast(trainer->autocast);
    cm_set_grad_enabled(graph == CM_TRAINING_GRAPH);
    cm_tensor **inputs = first_of(batch, side->input_count);
    cm_tensor *outputs = inputs ? cm_forward_list(side->model, inputs) : cm_failure();
    if (cm_status_of(outputs)) return NULL;
    int scores = trainer->metric_count, count = cm_tuple_size(outputs);
    cm_tensor **results = cm_temporary((size_t)(scores + count) + 1, sizeof(cm_tensor *));
    for (int i = 0; i < scores && !cm_scope_status(); i++) {
        results[i] = measure(trainer, &trainer->metrics[i], outputs, side->scored, batch);
        cm_no_grad();
    }
    if (cm_scope_status()) return NULL;
    for (int i = 0; i < count; i++) results[scores + i] = cm_member_at(outputs, i);
    return results;
}

static cm_tensor *whole_step(void *context, cm_tensor *const batch[]) {
    const cm_trainer *trainer = context;
    cm_tensor **results = cm_trainer_scores(trainer, CM_TRAINING_GRAPH, batch);
    CM_REQUIRE(!results);
    results[0] = cm_minimize_finite(trainer->optimizer, results[0]);
    return cm_tuple_new(results, trainer->metric_count);
}

/* After the batch comes its share of the weight so far. */
static cm_tensor *gradient_step(void *context, cm_tensor *const inputs[]) {
    const cm_trainer *trainer = context;
    int count = cm_list_length(inputs) - 1;
    cm_tensor **batch = first_of(inputs, count);
    cm_tensor **results = batch ? cm_trainer_scores(trainer, CM_TRAINING_GRAPH, batch) : NULL;
    cm_tensor **gradients =
        results ? cm_scaled_gradients(trainer->optimizer, results[0], "the trainer") : NULL;
    CM_REQUIRE(!gradients);
    results[0] = cm_finite_loss(trainer->optimizer, results[0], gradients);
    CM_REQUIRE(cm_scope_status() || cm_accumulate(trainer->optimizer, gradients, inputs[count]));
    return cm_tuple_new(results, trainer->metric_count);
}

static cm_tensor *optimizer_step(void *context, cm_tensor *const none[]) {
    (void)none;
    CM_REQUIRE(cm_optimizer_step(((const cm_trainer *)context)->optimizer));
    return cm_constant(CM_F32, 0);
}

static cm_tensor *evaluation_step(void *context, cm_tensor *const batch[]) {
    cm_tensor **results = cm_trainer_scores(context, CM_EVALUATION_GRAPH, batch);
    return results ? cm_tuple_list(results) : cm_failure();
}

static cm_callback *const callbacks[CM_STEP_KINDS] = {
    [CM_WHOLE_STEP] = whole_step,
    [CM_GRADIENT_STEP] = gradient_step,
    [CM_OPTIMIZER_STEP] = optimizer_step,
    [CM_EVALUATION_STEP] = evaluation_step,
};

static const cm_trainer_side *side_for(const cm_trainer *trainer, int kind) {
    return &trainer->sides[kind == CM_EVALUATION_STEP ? CM_EVALUATION_GRAPH : CM_TRAINING_GRAPH];
}

/* ---- Compiling ----
 * One trace serves batches of every size, and so does one arena. Which axes are dynamic depends on
 * the batch in hand alone, never on earlier ones, so a resumed run takes the same plans. */

/* What an input says of an axis. The labels follow the first input. */
static cm_dim declared(const cm_trainer_side *side, int input, int axis) {
    const cm_port *port = side->ports ? &side->ports[input < side->input_count ? input : 0] : NULL;
    bool is_stated = port && axis < port->shape.rank;
    if (!axis && (!is_stated || port->shape.dims[0].expression)) return cm_dim_named("batch");
    return is_stated ? port->shape.dims[axis] : cm_fixed(0);
}

/* An axis keeps its name unless an earlier one of another size has it; a label's must share it. */
static cm_dim traced_dim(const cm_trainer_side *side, const cm_port ports[],
                         cm_tensor *const inputs[], int input, int axis) {
    cm_dim dim = declared(side, input, axis), size = inputs[input]->type.shape.dims[axis];
    if (!dim.expression || dim.expression->kind != CM_DIM_NAMED) return size;
    for (int i = 0; i <= input; i++)
        for (int a = 0; a < (i < input ? ports[i].shape.rank : axis); a++)
            if (cm_dim_same(ports[i].shape.dims[a], dim))
                return cm_dim_same(inputs[i]->type.shape.dims[a], size) ? dim : size;
    return input < side->input_count ? dim : size;
}

uint64_t cm_describe_batch(const cm_trainer_side *side, cm_tensor *const inputs[],
                           cm_port ports[]) {
    uint64_t hash = 0;
    for (int i = 0; inputs[i]; i++) {
        ports[i] = (cm_port){side->input_names[CM_MIN(i, side->input_count)], inputs[i]->type.dtype,
                             inputs[i]->type.shape};
        hash = cm_hash(cm_hash(hash, ports[i].dtype), (uint64_t)ports[i].shape.rank);
        for (int axis = 0; axis < ports[i].shape.rank; axis++) {
            cm_dim dim = ports[i].shape.dims[axis] = traced_dim(side, ports, inputs, i, axis);
            hash = cm_hash(hash, dim.expression ? dim.expression->hash : (uint64_t)dim.size);
        }
    }
    return hash;
}

static cm_function *function_for(cm_trainer *trainer, int kind, cm_tensor *const inputs[]) {
    cm_compiled_step *step = &trainer->steps[kind];
    cm_port *ports = NULL;
    uint64_t signature = 0;
    if (step->manner == CM_WITH_DYNAMIC_SIZES) {
        ports = cm_temporary((size_t)cm_list_length(inputs) + 1, sizeof *ports);
        CM_REQUIRE(!ports);
        signature = cm_describe_batch(side_for(trainer, kind), inputs, ports);
    }
    for (size_t i = 0; i < CM_MIN(step->made, CM_KEPT_SIGNATURES); i++)
        if (step->kept[i].signature == signature) return step->kept[i].function;
    cm_function *function = cm_compile(callbacks[kind], trainer, .inputs = ports);
    CM_REQUIRE(cm_status_of(function));
    struct cm_signed_function *place = &step->kept[step->made++ % CM_KEPT_SIGNATURES];
    place->signature = signature;
    cm_replace(&place->function, function);
    return function;
}

/* ---- Running ---- */

/* Copies on the model's device, as a list. NULL on failure. */
static cm_tensor **beside_model(const cm_trainer_side *side, cm_tensor *const inputs[]) {
    const cm_named *variables = cm_variables(side->model);
    cm_device *device = variables->name ? cm_device_of(variables->tensor) : cm_cpu();
    cm_tensor **moved = first_of(inputs, cm_list_length(inputs));
    for (int i = 0; moved && moved[i]; i++) moved[i] = cm_to(moved[i], device);
    return cm_scope_status() ? NULL : moved;
}

static cm_tensor *without_history(cm_tensor *tuple) {
    cm_tensor **items = cm_status_of(tuple) ? NULL : cm_unpack(tuple, 0);
    for (int i = 0; items && items[i]; i++) items[i] = cm_detach(items[i]);
    return items ? cm_tuple_list(items) : cm_failure();
}

/* Forward assigns as it goes, so a step that fails later puts the model's values back. */
static cm_tensor *run_eagerly(cm_trainer *trainer, int kind, cm_tensor *const inputs[]) {
    const cm_trainer_side *side = side_for(trainer, kind);
    const cm_named *variables = cm_variables(side->model);
    size_t count = 0;
    while (variables[count].name) count++;
    cm_tensor **moved = beside_model(side, inputs);
    cm_tensor **before = cm_temporary(count, sizeof(cm_tensor *));
    CM_REQUIRE(!moved || !before);
    for (size_t i = 0; i < count; i++) before[i] = cm_retain(variables[i].tensor->slot->value);
    cm_tensor *results = without_history(callbacks[kind](trainer, moved));
    if (!cm_scope_status()) cm_item(cm_member_at(results, 0));
    for (size_t i = 0; i < count; i++) {
        if (cm_scope_status() && before[i]) cm_variable_set(variables[i].tensor, before[i]);
        cm_release(before[i]);
    }
    return results;
}

/* Reading a result is what brings a device's failure to light. */
static cm_tensor *run(cm_trainer *trainer, int kind, cm_tensor *const inputs[]) {
    if (trainer->cluster) cm_set_generator_stream(cm_cluster_rank(trainer->cluster));
    for (cm_compiled_step *step = &trainer->steps[kind];; step->manner++) {
        cm_scope scope = cm_scope_begin();
        cm_set_grad_enabled(true);
        if (step->manner == CM_EAGERLY)
            return cm_scope_return(scope, run_eagerly(trainer, kind, inputs));
        cm_tensor *results = cm_call(function_for(trainer, kind, inputs), inputs);
        if (!cm_scope_status()) cm_item(cm_member_at(results, 0));
        if (cm_scope_status() != CM_ERROR_TRACE) return cm_scope_return(scope, results);
        cm_scope_end(scope);
    }
}

/* The loss and its gradients, with nothing to stop them from being NaN. */
static cm_tensor *unchecked_step(void *context, cm_tensor *const batch[]) {
    const cm_trainer *trainer = context;
    cm_optimizer *optimizer = trainer->optimizer;
    cm_tensor **results = cm_trainer_scores(trainer, CM_TRAINING_GRAPH, batch);
    CM_REQUIRE(!results);
    if (optimizer->controls[CM_STEP_SCALE]) return results[0];
    cm_tensor **gradients = cm_scaled_gradients(optimizer, results[0], "the trainer");
    cm_tensor **all = cm_temporary(optimizer->count + 2, sizeof(cm_tensor *)), **next = all;
    CM_REQUIRE(!gradients || !all);
    *next++ = results[0];
    for (size_t i = 0; i < optimizer->count; i++)
        if (gradients[i]) *next++ = gradients[i];
    return cm_tuple_list(all);
}

/* Runs a batch again that was out of range. A bad label fails the same way; otherwise it was the
 * check of cm_finite_loss. */
static void diagnose(cm_trainer *trainer, cm_tensor *const batch[]) {
    cm_tensor **moved = beside_model(&trainer->sides[CM_TRAINING_GRAPH], batch);
    const char *cause = moved ? cm_find_nan(unchecked_step, trainer, moved) : NULL;
    const char *otherwise = cm_cluster_size(trainer->cluster) > 1
                                ? "the cause is on another rank, or the gradients' norm overflows"
                                : "the gradients are so large that their norm overflows";
    if (cause)
        cm_fail(CM_ERROR_RANGE, "the loss or its gradient is not finite: %s",
                *cause ? cause : otherwise);
}

static cm_tensor *train(cm_trainer *trainer, int kind, cm_tensor *const inputs[],
                        cm_tensor *const batch[]) {
    cm_scope scope = cm_scope_begin();
    cm_tensor *results = run(trainer, kind, inputs);
    if (cm_scope_status() == CM_ERROR_RANGE) {
        cm_scope_end(scope);
        scope = cm_scope_begin();
        results = NULL;
        diagnose(trainer, batch);
    }
    if (cm_scope_status()) cm_explain("step %" PRId64, trainer->updates + 1);
    return cm_scope_return(scope, results);
}

/* ---- The public calls ---- */

static cm_status check_trainer(const cm_trainer *trainer, int kind, const char *function) {
    CM_TRY(cm_check(trainer, &cm_trainer_class, function));
    if (cm_tracing())
        return cm_raise(CM_ERROR_TRACE, "%s compiles itself: do not trace it", function);
    if (trainer->optimizer || kind == CM_EVALUATION_STEP) return CM_OK;
    return cm_raise(CM_ERROR_ARGUMENT, "%s: the trainer has no optimizer", function);
}

static int64_t rows_of(cm_tensor *const batch[]) {
    return cm_rank(batch[0]) ? cm_size(batch[0], 0) : 1;
}

cm_status cm_check_batch(const cm_trainer *trainer, int kind, cm_tensor *const batch[],
                         const char *function) {
    CM_TRY(check_trainer(trainer, kind, function));
    int count = cm_list_length(batch), inputs = side_for(trainer, kind)->input_count;
    for (int i = 0; i < count; i++) CM_TRY(cm_check_tensor(batch[i], function));
    bool needs_labels = false;
    for (int i = 0; i < trainer->metric_count; i++)
        needs_labels |= cm_is_built_in(&trainer->metrics[i]);
    if (!count || (needs_labels ? count != inputs + 1 : count < inputs))
        return cm_raise(CM_ERROR_ARGUMENT,
                        "%s: a batch is the model's %d input%s%s, and this one has %d tensor%s",
                        function, inputs, inputs == 1 ? "" : "s",
                        needs_labels ? " and then the labels" : "", count, count == 1 ? "" : "s");
    if (rows_of(batch)) return CM_OK;
    return cm_raise(CM_ERROR_SHAPE, "%s: the batch has no rows", function);
}

int64_t cm_batch_weight(const cm_trainer *trainer, cm_tensor *const batch[]) {
    int64_t classes = cm_count_classes(trainer->metrics, labels_of(batch));
    return classes < 0 ? rows_of(batch) : classes;
}

cm_tensor *cm_train_on_batch(cm_trainer *trainer, cm_tensor *const batch[]) {
    CM_REQUIRE(cm_check_batch(trainer, CM_WHOLE_STEP, batch, __func__));
    cm_tensor *results = train(trainer, CM_WHOLE_STEP, batch, batch);
    if (!cm_status_of(results)) trainer->updates++;
    return results;
}

static cm_tensor *gather(cm_trainer *trainer, cm_tensor *const batch[]) {
    bool cleared = false;
    int count = cm_list_length(batch);
    cm_tensor **inputs = first_of(batch, count);
    CM_REQUIRE(!inputs || cm_refill_gradients(trainer->optimizer, &cleared));
    if (cleared) cm_reset_gradients(trainer);
    int64_t weight = cm_batch_weight(trainer, batch), total = trainer->gathered.weight + weight;
    inputs[count] = cm_constant(CM_F32, total ? (double)weight / (double)total : 1);
    CM_REQUIRE(cm_scope_status());
    cm_tensor *results = train(trainer, CM_GRADIENT_STEP, inputs, batch);
    if (!cm_status_of(results))
        trainer->gathered = (struct cm_gathered){trainer->gathered.batches + 1, total};
    return results;
}

cm_tensor *cm_accumulate_gradients(cm_trainer *trainer, cm_tensor *const batch[]) {
    CM_REQUIRE(cm_check_batch(trainer, CM_GRADIENT_STEP, batch, __func__));
    cm_scope scope = cm_scope_begin();
    return cm_scope_return(scope, gather(trainer, batch));
}

cm_status cm_apply_gradients(cm_trainer *trainer) {
    CM_TRY(check_trainer(trainer, CM_OPTIMIZER_STEP, __func__));
    if (!trainer->gathered.batches)
        return cm_raise(CM_ERROR_ARGUMENT,
                        "%s: there has been no cm_accumulate_gradients since the last reset",
                        __func__);
    cm_scope scope = cm_scope_begin();
    if (!cm_status_of(run(trainer, CM_OPTIMIZER_STEP, (cm_tensor *const[]){NULL})))
        trainer->updates++;
    return cm_scope_leave(scope);
}

cm_status cm_reset_gradients(cm_trainer *trainer) {
    CM_TRY(cm_check(trainer, &cm_trainer_class, __func__));
    trainer->gathered = (struct cm_gathered){0};
    return CM_OK;
}

struct mode {
    cm_module *module;
    bool training;
};

struct modes {
    CM_VECTOR(struct mode) list;
};

/* Parents come first, since setting one reaches its children. */
static cm_status note_modes(struct modes *modes, cm_module *module) {
    if (!cm_push(&modes->list, (struct mode){module, cm_is_training(module)}))
        return CM_ERROR_MEMORY;
    for (size_t i = 0; cm_entry_at(module, i); i++)
        if (cm_child_at(module, i)) CM_TRY(note_modes(modes, cm_child_at(module, i)));
    return CM_OK;
}

cm_tensor *cm_eval_on_batch(cm_trainer *trainer, cm_tensor *const batch[]) {
    CM_REQUIRE(cm_check_batch(trainer, CM_EVALUATION_STEP, batch, __func__));
    cm_module *model = trainer->sides[CM_EVALUATION_GRAPH].model;
    struct modes modes = {0};
    cm_tensor *results = note_modes(&modes, model) || cm_set_training(model, false)
                             ? cm_failure()
                             : run(trainer, CM_EVALUATION_STEP, batch);
    for (size_t i = 0; i < modes.list.count; i++)
        cm_set_training(modes.list.items[i].module, modes.list.items[i].training);
    free(modes.list.items);
    return results;
}
