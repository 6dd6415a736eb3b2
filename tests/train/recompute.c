#include "runtime/account.h"
#include "runtime/function.h"
#include "support/test.h"

#include <stdlib.h>

enum { BLOCKS = 8, WIDTH = 16, ROWS = 256 };

static cm_module *new_block(double dropout) {
    return cm_nn_sequential(cm_nn_linear(WIDTH, 4 * WIDTH), cm_nn_batch_norm(4 * WIDTH),
                            cm_nn_gelu(), cm_nn_dropout(dropout), cm_nn_linear(4 * WIDTH, WIDTH));
}

static cm_module *new_net(double dropout) {
    cm_module *blocks[BLOCKS + 1] = {NULL};
    cm_seed(3);
    for (int i = 0; i < BLOCKS; i++) blocks[i] = new_block(dropout);
    return cm_nn_sequential_list(blocks);
}

static cm_tensor *loss_of(cm_module *net, cm_tensor *x) {
    return cm_mean(cm_square(cm_sub(cm_forward(net, x), cm_cos(x))));
}

/* The gradients of all that is trainable. */
static cm_tensor *gradients(void *net, cm_tensor *const x[]) {
    cm_tensor *trained[16 * BLOCKS] = {NULL}, **next = trained;
    for (const cm_named *named = cm_parameters(net); named->name; named++)
        if (cm_requires_grad(named->tensor)) *next++ = named->tensor;
    return cm_gradients(loss_of(net, x[0]), trained);
}

static bool is_any(const void *unused, const cm_tensor *x) {
    (void)unused;
    return x;
}

/* What the history of a loss holds on to. */
static size_t history_bytes(cm_tensor *loss) {
    cm_node_list nodes = {0};
    cm_map seen = {0};
    size_t bytes = 0;
    cm_walk(&loss, 1, is_any, NULL, &nodes);
    for (size_t n = 0; n < nodes.count; n++) {
        const cm_request *request = &nodes.items[n]->request;
        for (int i = 0; i < request->input_count; i++) {
            cm_storage *storage = request->inputs[i]->storage;
            if (!storage || cm_map_get(&seen, storage->id)) continue;
            cm_map_put(&seen, storage->id, storage);
            bytes += storage->bytes;
        }
    }
    cm_map_free(&seen);
    free(nodes.items);
    return bytes;
}

struct outcome {
    cm_tensor *gradients, *statistics;
    size_t bytes;
};

static struct outcome differentiate(cm_module *net, bool compiled) {
    cm_seed(5);
    cm_tensor *x = cm_randn(CM_SHAPE(ROWS, WIDTH));
    struct outcome outcome;
    if (compiled) {
        cm_function *function = cm_compile(gradients, net);
        cm_account *account = function->target.account = cm_account_new();
        outcome.gradients = cm_call(function, CM_TENSORS(x));
        outcome.bytes = account->arena_bytes;
    } else {
        outcome.gradients = gradients(net, CM_TENSORS(x));
    }
    outcome.statistics = cm_detach(cm_member(net, "3.1.running_var"));
    if (!compiled) outcome.bytes = history_bytes(loss_of(net, x));
    assert_ok();
    return outcome;
}

static void assert_same_in_less(cm_module *plain, cm_module *sparing, bool compiled) {
    struct outcome expected = differentiate(plain, compiled),
                   actual = differentiate(sparing, compiled);
    assert_close(actual.gradients, expected.gradients, compiled ? 1e-6 : 0);
    assert_close(actual.statistics, expected.statistics, compiled ? 1e-6 : 0);
    ck_assert_uint_lt(actual.bytes, expected.bytes / 2);
}

TEST_EACH(recomputed_blocks_give_the_same_gradients_in_less_memory, 2) {
    cm_module *net = new_net(0.3);
    cm_recompute(net, CM_NAMES("*"));
    assert_same_in_less(new_net(0.3), net, _i);
}

static cm_module *loaded(void) {
    cm_export(new_net(0), "net.onnx", CM_INPUTS(CM_INPUT("x", CM_F32, CM_SHAPE("batch", WIDTH))));
    return cm_import("net.onnx", .train_batch_norm = true);
}

TEST_EACH(the_blocks_of_a_file_are_found_by_their_weights, 2) {
    cm_module *net = loaded();
    cm_recompute(net, CM_NAMES("?"));
    assert_same_in_less(loaded(), net, _i);
}

TEST_EACH(recomputing_goes_with_adapters_over_q8, 2) {
    cm_module *nets[2];
    for (int i = 0; i < 2; i++) {
        nets[i] = new_net(0.3);
        cm_convert_weights(nets[i], CM_Q8);
        cm_add_lora(nets[i], CM_NAMES("*"), 2);
    }
    cm_recompute(nets[1], CM_NAMES("*"));
    assert_same_in_less(nets[0], nets[1], _i);
}

TEST(a_new_choice_of_blocks_reaches_a_compiled_function) {
    cm_module *net = loaded();
    cm_function *function = cm_compile(gradients, net);
    cm_tensor *x = cm_randn(CM_SHAPE(4, WIDTH));
    size_t nodes[3];
    for (int i = 0; i < 3; i++) {
        cm_recompute(net, i == 1 ? CM_NAMES("?") : NULL);
        assert_fails(cm_recompute(net, CM_NAMES("2", "layer.*")), CM_ERROR_ARGUMENT,
                     "no block matches 'layer.*'");
        cm_call(function, CM_TENSORS(x));
        assert_ok();
        nodes[i] = function->traces[0].graph->nodes.count;
    }
    ck_assert(nodes[1] > nodes[0] && nodes[2] == nodes[0]);
}

/* With history, a gradient's own gradient. */
static cm_tensor *curvature(void *net, cm_tensor *const inputs[]) {
    cm_autocast(cm_dtype_of(inputs[1]));
    cm_tensor *x = cm_watch(inputs[0]);
    return cm_gradient(cm_square(cm_gradient(cm_sin(cm_forward(net, x)), x)), x);
}

TEST_EACH(nested_blocks_give_second_gradients_in_any_precision, 4) {
    cm_module *net = cm_nn_sequential(cm_nn_transformer_block(8, 2, 16, .dropout = 0.2),
                                      cm_nn_transformer_block(8, 2, 16, .dropout = 0.2));
    cm_tensor *inputs[] = {cm_randn(CM_SHAPE(2, 3, 8)),
                           cm_cast(FLOATS(0), _i / 2 ? CM_F16 : CM_F32), NULL};
    cm_tensor *results[2];
    for (int i = 0; i < 2; i++) {
        cm_recompute(net, i ? CM_NAMES("?") : NULL);
        cm_recompute(cm_child(net, "1"), i ? CM_NAMES("self_attn") : NULL);
        cm_seed(2);
        results[i] = _i % 2 ? cm_call(cm_compile(curvature, net), inputs) : curvature(net, inputs);
    }
    assert_close(results[1], results[0], _i / 2 ? 2e-2 : 1e-5);
}

TEST(the_reuse_of_buffers_does_not_change_gradients) {
    cm_module *net = new_net(0.3);
    cm_tensor *x = cm_randn(CM_SHAPE(9, WIDTH)), *results[2];
    for (int off = 0; off < 2; off++) {
        cm_function *function = cm_compile(gradients, net);
        function->target.no_memory_plan = function->target.no_arena = off;
        cm_seed(4);
        results[off] = cm_call(function, CM_TENSORS(x));
    }
    assert_equal(results[0], results[1]);
}
