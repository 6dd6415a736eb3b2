/* Exports into the current folder what test_options.py judges, and prints the losses of training.
 */
#include <cameo/cameo.h>

#include <stdio.h>

enum { STEPS = 20 };

struct trainer {
    cm_module *net;
    cm_optimizer *optimizer;
};

static cm_tensor *step(void *context, cm_tensor *const inputs[]) {
    const struct trainer *trainer = context;
    cm_tensor *loss = cm_cross_entropy(cm_forward(trainer->net, inputs[0]), inputs[1]);
    cm_minimize(trainer->optimizer, loss);
    return loss;
}

static void export_and_train(const char *folder, struct trainer trainer) {
    cm_tensor *x = cm_randn(CM_SHAPE(16, 1, 6, 6));
    cm_tensor *labels = cm_cast(cm_mul(cm_rand(CM_SHAPE(16)), cm_scalar(3)), CM_I64);
    cm_export_function(step, &trainer, folder,
                       CM_INPUTS(CM_INPUT("x", CM_F32, CM_SHAPE("batch", 1, 6, 6)),
                                 CM_INPUT("labels", CM_I64, CM_SHAPE("batch"))),
                       .outputs = CM_NAMES("loss"), .training = true, .module = trainer.net,
                       .variables = cm_optimizer_variables(trainer.optimizer), .test_layout = true,
                       .examples = CM_TENSORS(cm_tuple(x, labels)));
    printf("%s", folder);
    for (int i = 0; i < STEPS; i++) printf(" %.9g", cm_item(step(&trainer, CM_TENSORS(x, labels))));
    putchar('\n');
}

static cm_module *network(void) {
    return cm_nn_sequential(cm_nn_conv2d(1, 32, 3, .no_bias = true), cm_nn_batch_norm(32),
                            cm_nn_tanh(), cm_nn_flatten(), cm_nn_linear(512, 3));
}

int main(void) {
    cm_scope scope = cm_scope_begin();
    cm_seed(1);
    cm_module *net = network();
    export_and_train("adamw", (struct trainer){net, cm_adamw(net, 1e-3)});
    net = network();
    export_and_train("sgd", (struct trainer){net, cm_sgd(net, 0.01, .momentum = 0.9)});
    net = network();
    export_and_train("guarded",
                     (struct trainer){net, cm_adam(net, 2e-3, .clip_norm = 1, .clip_value = 0.01,
                                                   .warmup_steps = 3, .schedule = CM_COSINE_DECAY,
                                                   .decay_steps = 30, .loss_scaling = true,
                                                   .growth_interval = 4)});
    cm_export(net, "external", CM_INPUTS(CM_INPUT("x", CM_F32, CM_SHAPE("batch", 1, 6, 6))),
              .external_data = true, .test_layout = true, .producer = "lab",
              .producer_version = "2", .domain = "org.example", .doc = "Sorts things.",
              .model_version = 3, .metadata = CM_METADATA({"license", "MIT"}));
    if (!cm_scope_end(scope)) return 0;
    fprintf(stderr, "%s\n", cm_last_error());
    return 1;
}
