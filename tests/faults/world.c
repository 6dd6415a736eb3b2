#include "faults/world.h"

static cm_tensor *as_tokens(cm_module *self, cm_tensor *const x[]) {
    (void)self;
    return cm_transpose(cm_flatten(x[0], 2), 1, 2);
}

cm_module *new_network(void) {
    return cm_nn_sequential(cm_nn_conv2d(2, 4, 3), cm_nn_batch_norm(4), cm_nn_relu(),
                            cm_nn_max_pool(2), cm_module_new("Tokens", as_tokens, NULL, 0),
                            cm_nn_transformer_block(4, 2, 80, .causal = true), cm_nn_flatten(),
                            cm_nn_linear(16, 3));
}

struct world new_world(uint64_t seed) {
    cm_seed(seed);
    struct world world = {new_network(), .seed = seed};
    world.adamw = cm_adamw(world.net, 0.01, .clip_norm = 1);
    world.images = cm_randn(CM_SHAPE(4, 2, 6, 6));
    world.labels = cm_randint(0, 3, CM_SHAPE(4));
    return world;
}

cm_tensor *predict(void *context, cm_tensor *const inputs[]) {
    return cm_forward(((struct world *)context)->net, inputs[0]);
}

cm_tensor *train_step(void *context, cm_tensor *const inputs[]) {
    cm_tensor *loss = cm_cross_entropy(predict(context, inputs), inputs[1]);
    cm_minimize(((struct world *)context)->adamw, loss);
    return loss;
}

cm_tensor *weights_of(cm_module *net) {
    float all[1024];
    size_t count = cm_flat_size(net, CM_ALL_PARAMETERS);
    ck_assert_uint_le(count, COUNT(all));
    cm_get_flat(net, CM_ALL_PARAMETERS, all, count);
    return cm_tensor_new(CM_F32, CM_SHAPE(count), all);
}
