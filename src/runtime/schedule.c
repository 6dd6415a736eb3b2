/* Turning a plan's nodes into tasks and moves. Variables are written last, by tasks that commit. */
#include "ops/chain.h"
#include "runtime/blocks.h"
#include "trace/apply.h"

#include <stdlib.h>

static void free_tasks(cm_task tasks[], size_t count) {
    for (size_t i = 0; i < count; i++) free(tasks[i].inputs);
    free(tasks);
}

static void destroy_schedule(void *object) {
    cm_schedule *schedule = object;
    const cm_graph *graph = schedule->graph;
    for (size_t i = 0; i < schedule->segments.count; i++) {
        cm_segment *segment = &schedule->segments.items[i];
        cm_device *device = segment->device;
        if (segment->program) device->provider->discard(device, segment->program);
    }
    for (size_t i = cm_output_slot(graph, graph->outputs.count); i < schedule->slots.count; i++)
        cm_release(schedule->slots.items[i]);
    cm_release(schedule->result);
    cm_release(schedule->graph);
    cm_release(schedule->chain);
    free_tasks(schedule->tasks.items, schedule->tasks.count);
    free(schedule->bindings.items);
    free(schedule->moves.items);
    free(schedule->segments.items);
    free(schedule->slots.items);
    free(schedule->outputs.items);
    free(schedule->extensions.items);
}

/* ---- Blocks ---- */

static cm_operand *value_of(const struct builder *builder, const cm_tensor *x) {
    return &builder->values[cm_value_number(builder->plan, x)];
}

static cm_status add_block(struct builder *builder, size_t bytes, int side, int slot, int *number) {
    *number = (int)builder->blocks.count;
    struct block block = {{.bytes = bytes}, side, slot, .inherits = NONE};
    for (int i = 0; i < CM_SIDES; i++) block.copies[i] = i == side ? *number : NONE;
    return cm_push(&builder->blocks, block) ? CM_OK : CM_ERROR_MEMORY;
}

static cm_status add_dense(struct builder *builder, const cm_type *type, int side, int slot,
                           cm_operand *operand) {
    cm_layout_of(type, &operand->layout);
    return add_block(builder, cm_layout_bytes(&operand->layout), side, slot, &operand->slot);
}

static cm_status add_constant(struct builder *builder, cm_tensor *x, cm_operand *operand) {
    CM_TRY(cm_status_of(x));
    cm_storage *storage = x->storage;
    *operand = (cm_operand){x->layout, (int)cm_map_get_index(&builder->constants, storage->id)};
    if (operand->slot != NONE) return CM_OK;
    int slot = (int)builder->schedule->slots.count;
    if (!cm_push(&builder->schedule->slots, storage)) return CM_ERROR_MEMORY;
    cm_retain(storage);
    CM_TRY(add_block(builder, storage->bytes, cm_side_of(builder->plan, cm_storage_device(storage)),
                     slot, &operand->slot));
    return cm_map_put_index(&builder->constants, storage->id, (size_t)operand->slot)
               ? CM_OK
               : CM_ERROR_MEMORY;
}

/* Where a tensor of the graph is, for a reader on `device`. */
static cm_status find(struct builder *builder, const cm_tensor *x, cm_device *device,
                      cm_operand *operand) {
    if (!x->trace)
        return add_constant(builder, cm_plan_constant(builder->plan, x, device), operand);
    *operand = *value_of(builder, x);
    return CM_OK;
}

static void touch(struct block *block, size_t step) {
    if (!block->used) block->lease.first = step;
    block->lease.last = CM_MAX(block->lease.last, step);
    block->used = true;
}

static bool fills_block(const struct builder *builder, const cm_operand *operand) {
    return !operand->layout.offset && cm_layout_is_dense(&operand->layout) &&
           cm_layout_bytes(&operand->layout) == block_of(builder, operand)->lease.bytes;
}

/* Points the operand at a copy of its block on `side`. What is staged is copied at the start,
 * to keep the tasks in one segment. From one device to another, the way is through the host. */
static cm_status bring(struct builder *builder, cm_operand *operand, int side) {
    int host = cm_side_of(builder->plan, cm_cpu()), from = block_of(builder, operand)->side;
    if (from != side && from != ANYWHERE && side != host) CM_TRY(bring(builder, operand, host));
    if (block_of(builder, operand)->copies[side] == NONE) {
        int copy;
        size_t bytes = block_of(builder, operand)->lease.bytes;
        CM_TRY(add_block(builder, bytes, side, NONE, &copy));
        struct block *source = block_of(builder, operand);
        size_t before = source->side == ANYWHERE ? 0 : builder->schedule->tasks.count;
        cm_move move = {before, bytes, copy, operand->slot};
        source->copies[side] = copy;
        touch(source, move.before);
        touch(&builder->blocks.items[copy], move.before);
        if (bytes && !cm_push(&builder->schedule->moves, move)) return CM_ERROR_MEMORY;
    }
    operand->slot = block_of(builder, operand)->copies[side];
    return CM_OK;
}

/* ---- Tasks ---- */

/* A task owns one allocation, which starts with its inputs. */
static cm_status start_task(cm_task *task, const cm_op *op, const void *attributes, int input_count,
                            const char *path) {
    size_t count = (size_t)input_count + (size_t)cm_output_count(op);
    cm_operand *operands = cm_allocate(1, count * sizeof *operands + op->attributes_size);
    if (!operands) return CM_ERROR_MEMORY;
    memcpy(operands + count, attributes, op->attributes_size);
    *task =
        (cm_task){op, operands + count, operands, operands + input_count, input_count, false, path};
    return CM_OK;
}

/* Takes over the task's allocation. */
static cm_status emit(struct builder *builder, cm_task *task, cm_device *device) {
    cm_task taken = *task;
    task->inputs = NULL;
    size_t step = builder->schedule->tasks.count;
    bool empty = !taken.op->owner; /* a branch may turn out to give more than was stated */
    for (int i = 0; i < cm_output_count(taken.op); i++)
        empty &= !cm_layout_count(&taken.outputs[i].layout);
    if (empty || !cm_push(&builder->devices, device) ||
        !cm_push(&builder->schedule->tasks, taken)) {
        free(taken.inputs);
        return empty ? CM_OK : CM_ERROR_MEMORY;
    }
    for (int i = 0; i < taken.input_count + cm_output_count(taken.op); i++)
        touch(block_of(builder, &taken.inputs[i]), step);
    return CM_OK;
}

static cm_status emit_copy(struct builder *builder, const cm_operand *to, const cm_operand *from,
                           bool commits) {
    cm_task task;
    CM_TRY(start_task(&task, &cm_op_cast, &(cm_cast_attributes){from->layout.dtype}, 1, ""));
    task.inputs[0] = *from;
    task.outputs[0] = *to;
    task.commits = commits;
    return emit(builder, &task, builder->plan->sides[block_of(builder, to)->side]);
}

/* Points the operand at a dense copy of its own on `side`, or on the host if that is a plug-in's.
 */
static cm_status duplicate(struct builder *builder, cm_operand *operand, int side, int slot) {
    if (cm_is_plugin(builder->plan->sides[side])) side = cm_side_of(builder->plan, cm_cpu());
    cm_type type;
    cm_type_of(&operand->layout, &type);
    CM_TRY(bring(builder, operand, side));
    cm_operand source = *operand;
    CM_TRY(add_dense(builder, &type, side, slot, operand));
    return emit_copy(builder, operand, &source, false);
}

/* Whether the task could write over this block, each element as it reads it. */
static bool reads_in_step(const struct builder *builder, const cm_task *task, int block) {
    for (int i = 0; i < task->input_count; i++) {
        const cm_operand *input = &task->inputs[i];
        if (input->slot != block) continue;
        if (!fills_block(builder, input) || input->layout.dtype != task->outputs[0].layout.dtype ||
            cm_layout_count(&input->layout) != cm_layout_count(&task->outputs[0].layout))
            return false;
    }
    return true;
}

/* Whether a node can wait until the end, and write straight into variables. It must read no
 * variable that changes there, except its own. */
static bool can_commit(const struct builder *builder, const cm_node *node, const cm_task *task) {
    int own[CM_MAX_OUTPUTS], count = cm_output_count(task->op);
    for (int i = 0; i < count; i++) {
        const cm_value *value =
            &builder->plan->values.items[cm_value_number(builder->plan, &node->outputs[i])];
        if (value->assigns < 0 || value->readers != 1) return false;
        own[i] = builder->states[value->assigns].slot;
        if (!reads_in_step(builder, task, own[i])) return false;
    }
    for (int i = 0; i < task->input_count; i++) {
        bool safe = !block_of(builder, &task->inputs[i])->overwritten;
        for (int j = 0; j < count; j++) safe |= task->inputs[i].slot == own[j];
        if (!safe) return false;
    }
    return true;
}

static bool needs_dense(const cm_task *task, int input, const cm_device *device) {
    const cm_chain_attributes *chain =
        task->op->family == CM_FAMILY_CHAIN ? task->attributes : NULL;
    bool is_heads = chain && input < task->input_count - chain->formula.input_count;
    return cm_is_plugin(device) ||
           !cm_reads_any_layout(is_heads ? chain->head.op : task->op, input);
}

static cm_status add_kernel(struct builder *builder, const cm_node *node, cm_task *task,
                            const cm_type types[], cm_device *device) {
    const cm_op *op = task->op;
    int side = cm_side_of(builder->plan, device);
    for (int i = 0; i < task->input_count; i++) {
        cm_operand *input = &task->inputs[i];
        if (needs_dense(task, i, device) && !cm_layout_is_dense(&input->layout))
            CM_TRY(duplicate(builder, input, side, NONE));
        CM_TRY(bring(builder, input, side));
    }
    cm_layout_of(&types[0], &task->outputs[0].layout);
    task->commits =
        op->pointwise && device == builder->plan->device && can_commit(builder, node, task);
    for (int i = 0; i < cm_output_count(op); i++) {
        size_t number = cm_value_number(builder->plan, &node->outputs[i]);
        if (task->commits)
            task->outputs[i] = builder->states[builder->plan->values.items[number].assigns];
        else
            CM_TRY(add_dense(builder, &types[i], side, NONE, &task->outputs[i]));
        builder->values[number] = task->outputs[i];
    }
    if (task->commits) {
        if (!cm_push(&builder->commits, *task)) return CM_ERROR_MEMORY;
        task->inputs = NULL;
        return CM_OK;
    }
    bool in_place = op->pointwise && cm_optimizes(&builder->plan->target, CM_OPTIMIZE_ALL);
    for (int i = task->input_count; in_place && i--;)
        if (block_of(builder, &task->inputs[i])->slot == NONE &&
            reads_in_step(builder, task, task->inputs[i].slot))
            block_of(builder, &task->outputs[0])->inherits = task->inputs[i].slot;
    return emit(builder, task, device);
}

static cm_status add_view(struct builder *builder, const cm_task *task, const cm_type *type,
                          cm_operand *view) {
    cm_operand *input = &task->inputs[0];
    cm_layout_of(type, &view->layout);
    if (!task->op->view(task->attributes, &input->layout, &view->layout)) {
        int side = block_of(builder, input)->side;
        CM_TRY(duplicate(builder, input, side == ANYWHERE ? CM_ON_DEVICE : side, NONE));
        task->op->view(task->attributes, &input->layout, &view->layout);
    }
    if (!cm_layout_count(&view->layout)) view->layout.offset = 0;
    view->slot = input->slot;
    return CM_OK;
}

/* The past is in place before a run starts, so only the other parts are copied. */
static cm_status extend_cache(struct builder *builder, const cm_task *task,
                              const cm_operand *present) {
    int64_t cursor = 0;
    for (int i = 0; i < task->input_count; i++) {
        cm_operand part = task->inputs[i], window = *present;
        task->op->place(task->attributes, &part.layout, &cursor, &window.layout);
        if (!i) continue;
        CM_TRY(bring(builder, &part, CM_ON_DEVICE));
        CM_TRY(emit_copy(builder, &window, &part, false));
    }
    return CM_OK;
}

static bool is_cache(const cm_plan *plan, const cm_node *node) {
    for (size_t i = 0; node->request.op->place && i < plan->caches.count; i++)
        if (plan->caches.items[i].node == node) return true;
    return false;
}

static cm_status bind_type(const struct builder *builder, cm_type *type, const char *name) {
    for (int axis = 0; axis < type->shape.rank; axis++)
        type->shape.dims[axis] =
            cm_dim_evaluate(type->shape.dims[axis], builder->bindings, builder->binding_count);
    return cm_check_type(type, name);
}

static cm_status bind_node(struct builder *builder, const cm_node *node, cm_task *task,
                           cm_device *device) {
    const cm_op *op = task->op;
    cm_type few_types[CM_FEW_INPUTS], *types = CM_ROOM(few_types, task->input_count);
    const cm_type *few[CM_FEW_INPUTS], **inputs = CM_ROOM(few, task->input_count);
    if (!types || !inputs) return CM_ERROR_MEMORY;
    for (int i = 0; i < task->input_count; i++) {
        CM_TRY(find(builder, node->request.inputs[i], device, &task->inputs[i]));
        cm_type_of(&task->inputs[i].layout, &types[i]);
        inputs[i] = &types[i];
    }
    cm_type outputs[CM_MAX_OUTPUTS];
    CM_TRY(cm_attributes_bind(op, (void *)task->attributes, builder->bindings,
                              builder->binding_count));
    CM_TRY(cm_infer(&(cm_signature){op, task->attributes, inputs, task->input_count}, outputs));

    for (int i = 0; op->owner && i < cm_output_count(op); i++)
        CM_TRY(bind_type(builder, &outputs[i], op->name));

    cm_operand *result = value_of(builder, &node->outputs[0]);
    if (op->view) return add_view(builder, task, &outputs[0], result);
    if (is_cache(builder->plan, node)) return extend_cache(builder, task, result);
    if (!op->generate) return add_kernel(builder, node, task, outputs, device);
    cm_tensor *made = cm_evaluate(&(cm_request){op, task->attributes});
    return add_constant(builder, cm_transfer(made, device), result);
}

static cm_status add_node(struct builder *builder, const cm_node *node, cm_device *device) {
    const cm_request *request = &node->request;
    cm_task task;
    CM_TRY(start_task(&task, request->op, request->attributes, request->input_count, node->path));
    task.request = request;
    size_t outer = cm_path_enter(node->path);
    cm_status status = bind_node(builder, node, &task, device);
    cm_path_leave(outer);
    free(task.inputs);
    return status;
}

/* ---- The two ends of the graph ---- */

static cm_status add_input(struct builder *builder, const cm_tensor *x, size_t slot) {
    cm_type type = x->type;
    CM_TRY(bind_type(builder, &type, "an input"));
    int side = cm_stages_inputs(builder->plan) ? ANYWHERE : CM_ON_DEVICE;
    return add_dense(builder, &type, side, (int)slot, value_of(builder, x));
}

static cm_status add_sources(struct builder *builder) {
    const cm_plan *plan = builder->plan;
    const cm_graph *graph = plan->graph;
    while (builder->schedule->slots.count < cm_output_slot(graph, graph->outputs.count))
        if (!cm_push(&builder->schedule->slots, NULL)) return CM_ERROR_MEMORY;
    if (graph->key) CM_TRY(add_input(builder, graph->key, CM_KEY_SLOT));
    for (size_t i = 0; i < graph->inputs.count; i++)
        CM_TRY(add_input(builder, graph->inputs.items[i], cm_input_slot(i)));
    for (size_t i = 0; i < graph->states.count; i++) {
        const cm_state *state = &graph->states.items[i];
        CM_TRY(add_dense(builder, &state->variable->type,
                         cm_stages_state(plan, state) ? ANYWHERE : CM_ON_DEVICE,
                         (int)cm_state_slot(graph, i), &builder->states[i]));
        block_of(builder, &builder->states[i])->overwritten = state->output != NULL;
        if (state->input) *value_of(builder, state->input) = builder->states[i];
    }
    return CM_OK;
}

/* The past and the present lie in the output's storage. They are two blocks, so that a copy of the
 * one on another side never stands for the other. */
static cm_status add_cache(struct builder *builder, const cm_cache *cache) {
    const cm_graph *graph = builder->plan->graph;
    cm_type present = cache->node->outputs[0].type, past;
    CM_TRY(bind_type(builder, &present, cache->node->request.op->name));
    cm_operand *operands[] = {value_of(builder, graph->inputs.items[cache->input]),
                              value_of(builder, &cache->node->outputs[0])};
    cm_type_of(&operands[0]->layout, &past);
    cm_extension extension;
    CM_TRY(cm_extension_of(&past, cache->axis, present.shape.dims[cache->axis].size, &extension));
    if (!cm_push(&builder->schedule->extensions, extension)) return CM_ERROR_MEMORY;
    for (int i = 0; i < 2; i++) {
        operands[i]->layout = cm_prefix_of(&extension, i ? extension.present : extension.past);
        CM_TRY(add_block(builder, cm_layout_bytes(&extension.whole), CM_ON_DEVICE,
                         (int)cm_output_slot(graph, cache->output), &operands[i]->slot));
    }
    return CM_OK;
}

/* A temporary that is just the output becomes it; anything else is copied out. */
static cm_status add_outputs(struct builder *builder) {
    const cm_graph *graph = builder->plan->graph;
    for (size_t i = 0; i < graph->outputs.count; i++) {
        cm_operand output;
        CM_TRY(find(builder, graph->outputs.items[i], builder->plan->device, &output));
        cm_type type = {0};
        cm_type_of(&output.layout, &type);
        if (!cm_push(&builder->schedule->outputs, type)) return CM_ERROR_MEMORY;
        CM_TRY(bring(builder, &output, CM_ON_DEVICE));
        int slot = (int)cm_output_slot(graph, i);
        if (block_of(builder, &output)->slot == slot) continue; /* a cache */
        if (block_of(builder, &output)->slot == NONE && fills_block(builder, &output))
            block_of(builder, &output)->slot = slot;
        else
            CM_TRY(duplicate(builder, &output, CM_ON_DEVICE, slot));
    }
    return CM_OK;
}

static cm_status add_commits(struct builder *builder) {
    const cm_graph *graph = builder->plan->graph;
    cm_operand *sources = cm_temporary(graph->states.count, sizeof *sources);
    if (!sources) return CM_ERROR_MEMORY;
    for (size_t i = 0; i < graph->states.count; i++) {
        const cm_tensor *output = graph->states.items[i].output;
        cm_operand *source = &sources[i];
        *source = builder->states[i];
        if (output) CM_TRY(find(builder, output, builder->plan->device, source));
        if (source->slot == builder->states[i].slot && fills_block(builder, source))
            source->slot = NONE; /* it is there already, or a held-back task puts it there */
        else if (block_of(builder, source)->overwritten)
            CM_TRY(duplicate(builder, source, CM_ON_DEVICE, NONE));
        else
            CM_TRY(bring(builder, source, CM_ON_DEVICE));
    }
    for (size_t i = 0; i < builder->commits.count; i++)
        CM_TRY(emit(builder, &builder->commits.items[i], builder->plan->device));
    for (size_t i = 0; i < graph->states.count; i++)
        if (sources[i].slot != NONE)
            CM_TRY(emit_copy(builder, &builder->states[i], &sources[i], true));
    return CM_OK;
}

static cm_status build(struct builder *builder) {
    const cm_plan *plan = builder->plan;
    builder->values = cm_temporary(plan->values.count, sizeof(cm_operand));
    builder->states = cm_temporary(plan->graph->states.count, sizeof(cm_operand));
    if (!builder->values || !builder->states) return CM_ERROR_MEMORY;
    for (size_t i = 0; i < builder->binding_count; i++)
        if (!cm_push(&builder->schedule->bindings, builder->bindings[i])) return CM_ERROR_MEMORY;
    CM_TRY(add_sources(builder));
    for (size_t i = 0; i < plan->caches.count; i++)
        CM_TRY(add_cache(builder, &plan->caches.items[i]));
    for (const size_t *n = plan->order; n < plan->order + plan->graph->nodes.count; n++)
        CM_TRY(add_node(builder, plan->graph->nodes.items[*n], plan->placement[*n]));
    CM_TRY(add_outputs(builder));
    CM_TRY(add_commits(builder));
    return cm_lay_out_blocks(builder);
}

cm_schedule *cm_schedule_new(const cm_plan *plan, const cm_binding bindings[], size_t count) {
    static const cm_class class = {"schedule", destroy_schedule};
    cm_schedule *schedule = cm_allocate(1, sizeof *schedule);
    if (!schedule) return cm_failure();
    cm_object_start(&schedule->object, &class);
    schedule->plan = plan;
    schedule->graph = cm_retain(plan->graph);
    schedule->chain = cm_retain(plan->target.chain);

    cm_scope scope = cm_scope_begin();
    struct builder builder = {schedule, plan, bindings, count};
    cm_schedule *owned = cm_own(schedule);
    if (!cm_status_of(owned)) build(&builder);
    free_tasks(builder.commits.items, builder.commits.count);
    free(builder.blocks.items);
    free(builder.devices.items);
    cm_map_free(&builder.constants);
    return cm_scope_return(scope, owned);
}
