/* How many plans a session makes of a file whose sizes depend on data, and where they run.
 * test_values.py has ONNX Runtime judge the results of such files. */
#include "vulkan/harness.h"

#include "onnx/import/program.h"
#include "onnx/tensor.h"
#include "runtime/function.h"

#include <pthread.h>

static void *kept(cm_arena *arena, const void *original, size_t bytes) {
    return memcpy(cm_arena_allocate(arena, bytes), original, bytes);
}

static cm_value_proto *port(cm_arena *arena, char *name, cm_dtype dtype) {
    cm_tensor_type_proto tensor = CM_ONNX__TYPE_PROTO__TENSOR__INIT;
    cm_type_proto type = CM_ONNX__TYPE_PROTO__INIT;
    cm_value_proto value = CM_ONNX__VALUE_INFO_PROTO__INIT;
    tensor.elem_type = (int32_t)dtype;
    type.tensor_type = kept(arena, &tensor, sizeof tensor);
    value.type = kept(arena, &type, sizeof type);
    value.name = name;
    return kept(arena, &value, sizeof value);
}

/* From a line such as "y Add a b". */
static cm_node_proto *node_of(cm_arena *arena, const char *line) {
    cm_node_proto node = CM_ONNX__NODE_PROTO__INIT;
    char **words = cm_arena_allocate(arena, 8 * sizeof *words), *rest = NULL;
    size_t count = 0;
    for (char *text = cm_arena_format(arena, "%s", line);
         (words[count] = strtok_r(text, " ", &rest)); text = NULL)
        count++;
    node.output = words;
    node.n_output = 1;
    node.op_type = words[1];
    node.input = words + 2;
    node.n_input = count - 2;
    return kept(arena, &node, sizeof node);
}

static void make_optional(cm_arena *arena, cm_value_proto *value) {
    cm_type_proto type = CM_ONNX__TYPE_PROTO__INIT;
    type.optional_type = cm_arena_allocate(arena, sizeof *type.optional_type);
    cm_onnx__type_proto__optional__init(type.optional_type);
    type.optional_type->elem_type = value->type;
    value->type = kept(arena, &type, sizeof type);
}

/* Of nodes that take an F32 `x`, an I64 `s` and the matrix `w`, and give `y`. */
static cm_model *model_of(const char *const lines[], cm_tensor *w, bool s_is_optional) {
    cm_arena *arena = cm_arena_new();
    cm_graph_proto graph = CM_ONNX__GRAPH_PROTO__INIT;
    graph.node = cm_arena_allocate(arena, 16 * sizeof(void *));
    for (; lines[graph.n_node]; graph.n_node++)
        graph.node[graph.n_node] = node_of(arena, lines[graph.n_node]);
    cm_encoded_tensor *weight = cm_arena_allocate(arena, sizeof *weight);
    cm_encode_tensor(w, "w", weight);
    void *lists[] = {port(arena, "x", CM_F32), port(arena, "s", CM_I64), port(arena, "y", CM_F32),
                     &weight->proto};
    if (s_is_optional) make_optional(arena, lists[1]);
    void **all = kept(arena, lists, sizeof lists);
    graph.input = (void *)all;
    graph.output = (void *)(all + 2);
    graph.initializer = (void *)(all + 3);
    graph.n_input = 2;
    graph.n_output = graph.n_initializer = 1;

    cm_opset_proto opset = CM_ONNX__OPERATOR_SET_ID_PROTO__INIT;
    opset.version = 18;
    cm_model_proto proto = CM_ONNX__MODEL_PROTO__INIT;
    proto.graph = kept(arena, &graph, sizeof graph);
    proto.opset_import = kept(arena, &(void *){kept(arena, &opset, sizeof opset)}, sizeof(void *));
    proto.n_opset_import = 1;
    return cm_model_of(kept(arena, &proto, sizeof proto), arena, "test");
}

/* A session's function for that model. */
static cm_function *function_of(const char *const lines[], cm_tensor *w, cm_device *device) {
    static const cm_class class = {"session", cm_function_destroy};
    cm_model *model = model_of(lines, w, false);
    cm_function *function =
        cm_function_new(&class, cm_program_trace, cm_program_new(model), model->info.inputs);
    assert_ok();
    function->in_stages = cm_program_run_in_stages;
    function->mode = CM_TRACE_SNAPSHOT;
    function->target = (cm_target){device, .no_fallback = true};
    return function;
}

static int plan_count(const cm_function *function) {
    int count = 0;
    for (const cm_plan *plan = function->first_plan; plan; plan = plan->later) count++;
    return count;
}

/* The rows of x w whose first element is positive, times w again. */
static const char *const detector[] = {
    "a MatMul x w",     "r Relu a",         "t Transpose r",
    "first Gather t s", "at NonZero first", "b Gather a at",
    "c MatMul b w",     "y Tanh c",         NULL,
};

static cm_tensor *detect(cm_tensor *x, cm_tensor *w) {
    cm_tensor *a = cm_matmul(x, w);
    cm_tensor *at = cm_transpose(cm_nonzero(cm_relu(cm_select(a, 1, 0))), 0, 1);
    return cm_tanh(cm_matmul(cm_index_select(a, 0, at), w));
}

static cm_tensor *run_detector(cm_function *function, cm_tensor *x) {
    return cm_function_run(function, CM_TENSORS(x, cm_select(INTEGERS(0), 0, 0)), "test");
}

TEST_EACH(two_plans_come_to_serve_every_size_around_a_selection, PROVIDERS) {
    cm_device *device = _i ? open_vulkan(AS_SOFTWARE) : cm_cpu();
    cm_tensor *w = noise(CM_SHAPE(12, 12));
    cm_function *function = function_of(detector, w, device);
    const cm_plan *settled[2] = {NULL};
    for (int run = 0; run < 7; run++) {
        cm_tensor *x = run == 5 ? cm_zeros(CM_SHAPE(3, 12)) : noise(CM_SHAPE(10 + 9 * run, 12));
        assert_close(run_detector(function, x), detect(x, w), 1e-5);
        ck_assert_int_eq(plan_count(function), 2);
        for (int i = 0; i < 2; i++) {
            const cm_plan *plan = i ? function->last_plan : function->first_plan;
            ck_assert_ptr_eq(plan->device, device);
            /* The weights are constants in both: one takes x and s, and the other a and at. */
            ck_assert_uint_eq(plan->graph->inputs.count, 2);
            if (run == 2) settled[i] = cm_share((void *)plan);
            if (run > 2) ck_assert_ptr_eq(plan, settled[i]);
        }
    }
}

TEST(a_shape_from_an_input_is_traced_by_value_and_then_made_dynamic) {
    cm_tensor *w = noise(CM_SHAPE(2, 2)), *x = noise(CM_SHAPE(48));
    cm_function *function = function_of(CM_NAMES("a Reshape x s", "y MatMul a w"), w, cm_cpu());
    const int64_t rows[] = {1, 1, 2, 3, 4, -1, 6, -1}, plans[] = {1, 1, 1, 1, 1, 2, 2, 2};
    for (size_t i = 0; i < COUNT(rows); i++) {
        int64_t columns = rows[i] < 0 ? 8 : 24 / rows[i];
        cm_tensor *y =
            cm_function_run(function, CM_TENSORS(x, INTEGERS(rows[i], columns, 2)), "test");
        assert_close(y, cm_matmul(cm_reshape(x, CM_SHAPE(rows[i], columns, 2)), w), 1e-6);
        ck_assert_int_eq(plan_count(function), plans[i]);
    }
    assert_fails(cm_function_run(function, CM_TENSORS(x, INTEGERS(5, 5, 2)), "test"),
                 CM_ERROR_SHAPE, "reshape");
    assert_type(cm_function_run(function, CM_TENSORS(x, INTEGERS(2, 12, 2)), "test"),
                "F32 [2, 12, 2]");
}

TEST(an_optional_input_that_is_left_out_is_empty) {
    cm_tensor *w = noise(CM_SHAPE(2, 2)), *x = cm_neg(w);
    cm_model *model = model_of(CM_NAMES("has OptionalHasElement s", "y Where has x w"), w, true);
    cm_session *session = cm_model_session(model, .provider = "cpu");
    assert_equal(cm_session_run(session, CM_TENSORS(x, INTEGERS(1))), x);
    assert_equal(cm_session_run(session, CM_TENSORS(x)), w);
    assert_equal(cm_session_run(session, NULL, .inputs = CM_NAMED({"x", x})), w);
    assert_fails(cm_session_run(session, NULL), CM_ERROR_ARGUMENT, "input 'x'");
}

struct job {
    cm_function *function;
    cm_tensor *w, *rows;
    int64_t first;
    double worst;
};

static void *run_many(void *context) {
    struct job *job = context;
    for (int64_t i = 0; i < 30; i++) {
        cm_scope scope = cm_scope_begin();
        cm_tensor *x = cm_slice(job->rows, 0, job->first, 10 + i);
        double error =
            cm_item(cm_sum(cm_abs(cm_sub(run_detector(job->function, x), detect(x, job->w)))));
        if (cm_scope_end(scope) || error > job->worst) job->worst = error;
    }
    return NULL;
}

TEST(threads_share_the_stages_as_they_are_made) {
    cm_tensor *w = noise(CM_SHAPE(12, 12)), *rows = noise(CM_SHAPE(40, 12));
    cm_function *function = function_of(detector, w, cm_cpu());
    struct job jobs[4];
    pthread_t threads[COUNT(jobs)];
    for (size_t i = 0; i < COUNT(jobs); i++) {
        jobs[i] = (struct job){function, w, rows, (int64_t)i};
        ck_assert(!pthread_create(&threads[i], NULL, run_many, &jobs[i]));
    }
    for (size_t i = 0; i < COUNT(jobs); i++) {
        pthread_join(threads[i], NULL);
        ck_assert(jobs[i].worst < 1e-3);
    }
}
