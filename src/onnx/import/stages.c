/* Running a program that one graph cannot hold, because a size or a setting depends on data, or a
 * value is not a tensor of numbers.
 *
 * A stage is traced from a node onward until a lowering fails, and is compiled. The next one starts
 * at that node, when the values that it lacked are there to see. A stage is first traced at the
 * very sizes of what it reads, and at the very elements of the short integer lists that feed sizes.
 * Each of those that is ever seen to change becomes a dynamic size, so that the stages soon serve
 * every run. A node that cannot be lowered that way is a stage by itself, kept for each set of
 * exact sizes and settings. One that needs more than that is run eagerly. */
#include "base/budget.h"
#include "onnx/import/run.h"
#include "runtime/function.h"
#include "tensor/values.h"

#include <cameo/autograd.h>

#include <stdlib.h>

enum { MOST_SETTING_BYTES = 1 << 12 };

enum way { GENERAL, EXACT, EAGER };

/* What a stage expects of a value. It is an input of the plan unless its elements are expected too.
 */
struct read {
    size_t place;
    cm_type type;
    cm_shape elements;  /* of a list of integers; or else the rank is -1 */
    cm_tensor *setting; /* of an exact stage */
};

struct write {
    size_t place;
    cm_tensor *traced; /* each tensor in it without data is the plan's next output */
};

struct stage {
    cm_object object;
    enum way way;
    size_t first, end; /* its nodes */
    CM_VECTOR(struct read) reads;
    CM_VECTOR(struct write) writes;
    cm_plan *plan; /* NULL if it has nothing to compute */
};

/* What each place of a shape, or of a list, has been so far. */
struct history {
    int64_t sizes[CM_MAX_RANK];
    bool seen[CM_MAX_RANK], varies[CM_MAX_RANK];
};

/* What a session keeps for one program. The function's lock guards it. */
struct memory {
    cm_object object;
    size_t node_count;
    struct start {
        enum way way;
        struct stage *stages[CM_KEPT_TRACES]; /* the most recently used first */
    } * starts;                               /* for each node */
    struct {
        struct history shape, elements;
    } * values;
    cm_tensor **traced; /* the values of the stage that is being traced; all NULL between stages */
    cm_map inner;       /* of the main graph's: those of the subgraphs, by their program */
};

static void destroy_stage(void *object) {
    struct stage *stage = object;
    for (size_t i = 0; i < stage->reads.count; i++) cm_release(stage->reads.items[i].setting);
    for (size_t i = 0; i < stage->writes.count; i++) cm_release(stage->writes.items[i].traced);
    free(stage->reads.items);
    free(stage->writes.items);
    cm_release(stage->plan);
}

static void destroy_memory(void *object) {
    struct memory *memory = object;
    for (size_t n = 0; memory->starts && n < memory->node_count; n++)
        for (int i = 0; i < CM_KEPT_TRACES; i++) cm_release(memory->starts[n].stages[i]);
    free(memory->starts);
    free(memory->values);
    free(memory->traced);
    cm_map_each(&memory->inner, cm_release);
    cm_map_free(&memory->inner);
}

/* NULL on failure. */
static struct memory *memory_of(cm_function *function, const cm_program *program) {
    static const cm_class class = {"stages", destroy_memory};
    struct memory *main = function->stages;
    struct memory *memory = program->outer ? cm_map_get(&main->inner, (uintptr_t)program) : main;
    if (memory) return memory;
    memory = cm_object_new(&class, sizeof *memory);
    if (!memory) return NULL;
    memory->node_count = program->model->proto->graph->n_node;
    memory->starts = cm_allocate(memory->node_count, sizeof *memory->starts);
    memory->values = cm_allocate(program->model->values.list.count, sizeof *memory->values);
    memory->traced = cm_allocate(program->model->values.list.count, sizeof(cm_tensor *));
    if (!memory->starts || !memory->values || !memory->traced) return NULL;
    if (!program->outer) return function->stages = cm_retain(memory);
    return cm_map_put(&main->inner, (uintptr_t)program, memory) ? cm_retain(memory) : NULL;
}

static const cm_node_proto *node_at(const cm_program *program, size_t index) {
    return program->model->proto->graph->node[index];
}

/* Constants are made where they are read. */
static bool needs_running(const cm_program *program, size_t index) {
    const cm_node_proto *node = node_at(program, index);
    for (size_t i = 0; program->rows[index] && i < node->n_output; i++)
        if (*node->output[i])
            return !program->uses[cm_place_of(program, node->output[i])].constant_depth;
    return false;
}

/* ---- Histories ---- */

static void note(struct history *history, const cm_shape *sizes) {
    for (int i = 0; i < sizes->rank; i++) {
        cm_dim size = sizes->dims[i];
        history->varies[i] |=
            size.expression || (history->seen[i] && history->sizes[i] != size.size);
        history->seen[i] = true;
        history->sizes[i] = size.size;
    }
}

/* Operators give other numbers a meaning of their own, as Reshape does to 0 and -1. */
static bool can_be_dynamic(int64_t element) {
    return element > 0 && element < INT32_MAX;
}

static bool should_be_dynamic(const struct history *history, const cm_shape *sizes, int i,
                              bool are_elements) {
    return history->varies[i] && !sizes->dims[i].expression &&
           (!are_elements || can_be_dynamic(sizes->dims[i].size));
}

/* Whether a stage that is traced now would serve more runs, and all of this one's. */
static bool is_outdated(const struct memory *memory, const struct stage *stage) {
    for (size_t r = 0; stage->way == GENERAL && r < stage->reads.count; r++) {
        const struct read *read = &stage->reads.items[r];
        for (int i = 0; i < read->type.shape.rank && read->elements.rank < 0; i++)
            if (should_be_dynamic(&memory->values[read->place].shape, &read->type.shape, i, false))
                return true;
        for (int i = 0; i < read->elements.rank; i++)
            if (should_be_dynamic(&memory->values[read->place].elements, &read->elements, i, true))
                return true;
    }
    return false;
}

/* ---- Tracing a stage ---- */

struct tracer {
    cm_frame *run; /* with the values at hand */
    struct memory *memory;
    struct stage *stage;
    cm_frame frame; /* with the traced ones */
    int symbols;
    cm_status stopped; /* by the node at its end */
    cm_tensor_list outputs;
};

static void generalize(struct tracer *tracer, struct history *history, cm_shape *sizes,
                       bool are_elements) {
    note(history, sizes);
    for (int i = 0; tracer->stage->way == GENERAL && i < sizes->rank; i++) {
        if (!should_be_dynamic(history, sizes, i, are_elements)) continue;
        cm_text name = {0};
        cm_append(&name, "size'%d", ++tracer->symbols);
        sizes->dims[i] = cm_dim_named(name.chars);
    }
}

/* Brings it there for good. NULL on failure. */
static cm_tensor *on_host(cm_frame *frame, size_t place) {
    cm_trace *trace = cm_trace_switch(NULL);
    cm_tensor *x = cm_on_host(frame->values[place], "a setting");
    cm_trace_switch(trace);
    if (cm_status_of(x)) return NULL;
    cm_replace(&frame->values[place], x);
    return x;
}

static bool is_list_of_sizes(const cm_program *program, size_t place, const cm_type *type) {
    return program->model->values.list.items[place].value & CM_FEEDS_SIZE &&
           (type->dtype == CM_I64 || type->dtype == CM_I32) && type->shape.rank <= 1 &&
           cm_shape_count(&type->shape).size <= CM_MAX_RANK;
}

/* Fills in what the stage expects, and returns what stands for the value. */
static cm_tensor *stand_in(struct tracer *tracer, struct read *read, cm_input_kind kind) {
    size_t place = read->place;
    bool is_setting =
        tracer->stage->way == EXACT && kind == CM_INPUT_HOST &&
        cm_shape_count(&read->type.shape).size * (int64_t)cm_dtype_size(read->type.dtype) <=
            MOST_SETTING_BYTES;
    if (is_setting || is_list_of_sizes(tracer->run->program, place, &read->type)) {
        cm_tensor *x = on_host(tracer->run, place);
        CM_REQUIRE(!x);
        /* A copy, since the caller may refill a buffer that it has lent. */
        if (is_setting)
            return read->setting =
                       cm_retain(cm_tensor_new(x->type.dtype, x->type.shape, cm_elements(x)));
        cm_known_dims(x, &read->elements);
        generalize(tracer, &tracer->memory->values[place].elements, &read->elements, true);
        return cm_cast(cm_dims_tensor(read->elements, !x->type.shape.rank), x->type.dtype);
    }
    generalize(tracer, &tracer->memory->values[place].shape, &read->type.shape, false);
    cm_tensor *input = cm_placeholder(&read->type);
    return cm_list_add(&cm_tracing()->graph->inputs, input) ? cm_failure() : input;
}

static cm_status read_inputs(struct tracer *tracer, size_t index) {
    const cm_program *program = tracer->frame.program;
    const cm_node_proto *node = node_at(program, index);
    struct stage *stage = tracer->stage;
    for (size_t i = 0; i < node->n_input; i++) {
        size_t place = cm_place_of(program, node->input[i]);
        if (!*node->input[i] || tracer->frame.values[place] || !tracer->run->values[place])
            continue;
        cm_tensor *x = tracer->run->values[place];
        CM_TRY(cm_status_of(cm_for_graph(x)));
        if (!cm_push(&stage->reads, (struct read){place, x->type, {-1}})) return CM_ERROR_MEMORY;
        x = stand_in(tracer, &stage->reads.items[stage->reads.count - 1],
                     cm_input_kind_of(program->rows[index], i));
        CM_TRY(cm_status_of(x));
        tracer->frame.values[place] = cm_retain(x);
    }
    return CM_OK;
}

static void note_outputs(struct tracer *tracer, size_t index) {
    const cm_node_proto *node = node_at(tracer->frame.program, index);
    for (size_t i = 0; i < node->n_output; i++) {
        size_t place = cm_place_of(tracer->frame.program, node->output[i]);
        const cm_tensor *x = *node->output[i] ? tracer->frame.values[place] : NULL;
        cm_shape elements;
        if (x) note(&tracer->memory->values[place].shape, &x->type.shape);
        if (cm_known_dims(x, &elements)) note(&tracer->memory->values[place].elements, &elements);
    }
}

/* A node that fails leaves nothing behind. */
static cm_status try_node(struct tracer *tracer, size_t index) {
    cm_tensor_list *inputs = &cm_tracing()->graph->inputs;
    struct stage *stage = tracer->stage;
    size_t input_count = inputs->count, read_count = stage->reads.count;
    cm_scope scope = cm_scope_begin();
    if (!read_inputs(tracer, index) && !cm_run_node(&tracer->frame, index))
        note_outputs(tracer, index);
    cm_status status = cm_scope_status();
    if (status == CM_ERROR_MEMORY || status == CM_ERROR_DEVICE || status == CM_ERROR_CANCELLED)
        return cm_scope_leave(scope);
    tracer->stopped = cm_scope_end(scope);
    while (status && inputs->count > input_count) cm_release(inputs->items[--inputs->count]);
    while (status && stage->reads.count > read_count)
        cm_release(stage->reads.items[--stage->reads.count].setting);
    return CM_OK;
}

static cm_tensor *add_output(void *outputs, cm_tensor *x) {
    return x->trace && cm_list_add(outputs, x) ? cm_failure() : x;
}

static cm_status list_writes(struct tracer *tracer) {
    const cm_program *program = tracer->frame.program;
    struct stage *stage = tracer->stage;
    for (size_t index = stage->first; index < stage->end; index++) {
        const cm_node_proto *node = node_at(program, index);
        for (size_t i = 0; i < node->n_output; i++) {
            size_t place = cm_place_of(program, node->output[i]);
            cm_tensor *x = *node->output[i] ? tracer->frame.values[place] : NULL;
            if (!x) continue;
            if (!cm_push(&stage->writes, (struct write){place, x})) return CM_ERROR_MEMORY;
            CM_TRY(cm_status_of(cm_map_tensors(cm_retain(x), add_output, &tracer->outputs)));
        }
    }
    return CM_OK;
}

static cm_tensor *trace_nodes(void *context, cm_tensor *const none[]) {
    (void)none;
    struct tracer *tracer = context;
    struct stage *stage = tracer->stage;
    size_t last = stage->way == EXACT ? stage->first + 1 : tracer->memory->node_count;
    for (; stage->end < last; stage->end++) {
        if (!needs_running(tracer->frame.program, stage->end)) continue;
        if (stage->end > stage->first && tracer->memory->starts[stage->end].way != GENERAL) break;
        CM_REQUIRE(try_node(tracer, stage->end));
        if (tracer->stopped) break;
    }
    CM_REQUIRE(list_writes(tracer));
    return cm_tuple_new(tracer->outputs.items, (int)tracer->outputs.count);
}

static void let_go(cm_frame *frame, char *const names[], size_t count) {
    for (size_t i = 0; i < count; i++)
        if (*names[i]) cm_replace(&frame->values[cm_place_of(frame->program, names[i])], NULL);
}

/* Visits only what the stage's nodes name, and the one that stopped it. */
static void end_tracing(struct tracer *tracer) {
    cm_frame *frame = &tracer->frame;
    size_t end = CM_MIN(tracer->stage->end + 1, tracer->memory->node_count);
    for (size_t index = tracer->stage->first; index < end; index++) {
        const cm_node_proto *node = node_at(frame->program, index);
        let_go(frame, node->input, node->n_input);
        let_go(frame, node->output, node->n_output);
    }
    frame->values = NULL;
    cm_frame_end(frame);
}

/* NULL if not even the first node can be lowered, and `*stopped` then says why. */
static struct stage *new_stage(cm_frame *frame, struct memory *memory, size_t first, enum way way,
                               cm_status *stopped) {
    static const cm_class class = {"stage", destroy_stage};
    cm_scope scope = cm_scope_begin();
    struct stage *stage = cm_object_new(&class, sizeof *stage);
    struct tracer tracer = {frame, memory, stage, {frame->program, .can_stage = true}};
    if (!stage) return cm_scope_return(scope, NULL);
    tracer.frame.values = memory->traced;
    stage->way = way;
    stage->first = stage->end = first;
    cm_set_grad_enabled(true);
    bool was_compiling = cm_budget_set_compiling(true);
    const cm_graph *graph = cm_trace_function(trace_nodes, &tracer, NULL, 0, CM_TRACE_SNAPSHOT);
    if (!cm_status_of(graph) && graph->outputs.count)
        stage->plan = cm_retain(cm_function_add_plan(frame->function, graph));
    cm_budget_set_compiling(was_compiling);
    end_tracing(&tracer);
    cm_list_free(&tracer.outputs);
    *stopped = tracer.stopped;
    return cm_scope_return(scope, stage->end > first ? stage : NULL);
}

/* ---- Finding a stage ---- */

struct call {
    cm_tensor **inputs;
    cm_binding *bindings;
    size_t input_count, binding_count;
};

static bool bind(struct call *call, const cm_shape *expected, const cm_shape *given,
                 bool are_elements) {
    if (expected->rank != given->rank) return false;
    for (int i = 0; i < given->rank; i++) {
        cm_dim dim = expected->dims[i];
        int64_t size = given->dims[i].size;
        if (dim.expression ? are_elements && !can_be_dynamic(size) : dim.size != size) return false;
        if (dim.expression)
            call->bindings[call->binding_count++] = (cm_binding){dim.expression, size};
    }
    return true;
}

static bool fits(cm_frame *frame, const struct read *read, struct call *call) {
    cm_tensor *x = frame->values[read->place];
    if (x->type.dtype != read->type.dtype || !bind(call, &read->type.shape, &x->type.shape, false))
        return false;
    if (!read->setting && read->elements.rank < 0) {
        x = call->inputs[call->input_count++] = cm_resolve(x, "a stage");
        return !cm_status_of(x);
    }
    x = on_host(frame, read->place);
    cm_shape elements;
    if (x && read->setting)
        return !memcmp(cm_elements(x), cm_elements(read->setting), cm_layout_bytes(&x->layout));
    return cm_known_dims(x, &elements) && bind(call, &read->elements, &elements, true);
}

static bool serves(cm_frame *frame, const struct stage *stage, struct call *call) {
    *call = (struct call){cm_temporary(stage->reads.count, sizeof(cm_tensor *)),
                          cm_temporary(stage->reads.count * CM_MAX_RANK, sizeof(cm_binding))};
    bool fine = call->inputs && call->bindings;
    for (size_t i = 0; fine && i < stage->reads.count; i++)
        fine = fits(frame, &stage->reads.items[i], call);
    return fine;
}

static void forget(cm_function *function, struct stage **slot) {
    if (*slot) cm_function_drop_plan(function, (*slot)->plan);
    cm_replace(slot, NULL);
}

static void forget_outdated(cm_function *function, const struct memory *memory,
                            struct stage *kept[]) {
    for (int i = 0; i < CM_KEPT_TRACES; i++)
        if (kept[i] && is_outdated(memory, kept[i])) forget(function, &kept[i]);
}

static bool holds_graphs(const cm_node_proto *node) {
    for (size_t i = 0; i < node->n_attribute; i++)
        if (node->attribute[i]->g) return true;
    return false;
}

/* A failure of another kind may be the data's, so it settles nothing about later runs. A subgraph
 * has stages of its own, which is better than tracing it for every size. */
static struct stage *trace_somehow(cm_frame *frame, struct memory *memory, size_t first) {
    struct start *start = &memory->starts[first];
    for (enum way way = start->way; way != EAGER; way++) {
        cm_status stopped = CM_ERROR_TRACE;
        struct stage *stage = way == EXACT && holds_graphs(node_at(frame->program, first))
                                  ? NULL
                                  : new_stage(frame, memory, first, way, &stopped);
        if (stage) return stage;
        if (stopped == CM_ERROR_TRACE && start->way == way) start->way = way + 1;
    }
    return NULL;
}

/* NULL if the node must run eagerly. The lock is held. */
static struct stage *find_stage(cm_frame *frame, size_t first, struct call *call) {
    struct memory *memory = memory_of(frame->function, frame->program);
    if (!memory) return cm_failure();
    struct stage **kept = memory->starts[first].stages, *stage = NULL;
    size_t at = 0;
    forget_outdated(frame->function, memory, kept);
    for (; !stage && at < CM_KEPT_TRACES; at++)
        if (kept[at] && serves(frame, kept[at], call)) stage = kept[at];
    CM_REQUIRE(cm_scope_status());
    if (stage) {
        at--;
    } else {
        stage = trace_somehow(frame, memory, first);
        if (!stage || cm_status_of(stage)) return stage;
        forget_outdated(frame->function, memory, kept);
        for (at = 0; kept[at] && at < CM_KEPT_TRACES - 1;) at++;
        forget(frame->function, &kept[at]);
        kept[at] = cm_retain(stage);
        CM_REQUIRE(!serves(frame, stage, call));
    }
    memmove(kept + 1, kept, at * sizeof(struct stage *));
    return cm_share(kept[0] = stage);
}

/* ---- Running ---- */

struct results {
    cm_tensor *tuple;
    int next;
};

static cm_tensor *next_result(void *context, cm_tensor *x) {
    struct results *results = context;
    return x->trace ? cm_member_at(results->tuple, results->next++) : x;
}

static cm_status run_stage(cm_frame *frame, const struct stage *stage, const struct call *call) {
    struct results results = {0};
    if (stage->plan)
        results.tuple = cm_plan_run(stage->plan, call->inputs, call->bindings, call->binding_count);
    CM_TRY(cm_status_of(results.tuple));
    for (size_t i = 0; i < stage->writes.count; i++) {
        const struct write *write = &stage->writes.items[i];
        cm_tensor *value = cm_map_tensors(write->traced, next_result, &results);
        CM_TRY(cm_status_of(value));
        frame->values[write->place] = cm_retain(value);
    }
    for (size_t i = 0; i < stage->reads.count; i++) {
        size_t place = stage->reads.items[i].place;
        if (frame->program->uses[place].end <= stage->end) cm_replace(&frame->values[place], NULL);
    }
    return CM_OK;
}

/* A formula of dynamic sizes can come to a number that means something else to its node, as 0 and
 * -1 do to Reshape. So the nodes themselves judge the sizes that a plan refuses. */
static cm_status run_stage_or_nodes(cm_frame *frame, const struct stage *stage,
                                    const struct call *call) {
    cm_scope scope = cm_scope_begin();
    if (run_stage(frame, stage, call) != CM_ERROR_SHAPE || !call->binding_count)
        return cm_scope_leave(scope);
    cm_scope_end(scope);
    for (size_t index = stage->first; index < stage->end; index++)
        if (needs_running(frame->program, index)) CM_TRY(cm_run_node(frame, index));
    return CM_OK;
}

/* Runs what starts at node `*next`, and moves that on. */
static cm_status advance(cm_frame *frame, size_t *next) {
    struct call call = {0};
    cm_lock(&frame->function->lock);
    const struct stage *stage = find_stage(frame, *next, &call);
    cm_unlock(&frame->function->lock);
    CM_TRY(cm_status_of(stage));
    if (!stage) return cm_run_node(frame, (*next)++);
    *next = stage->end;
    return run_stage_or_nodes(frame, stage, &call);
}

cm_status cm_run_stages(cm_frame *frame) {
    for (size_t next = 0; next < frame->program->model->proto->graph->n_node;) {
        if (!needs_running(frame->program, next)) {
            next++;
            continue;
        }
        cm_scope scope = cm_scope_begin();
        advance(frame, &next);
        CM_TRY(cm_scope_leave(scope));
    }
    return CM_OK;
}
