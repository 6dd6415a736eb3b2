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

/* A loaded file with its batch norm live, and an adapter over Q8. Every other batch is smaller. */
static void export_and_fine_tune(cm_module *source) {
    cm_convert_weights(source, CM_Q8);
    cm_export(source, "base.onnx", CM_INPUTS(CM_INPUT("x", CM_F32, CM_SHAPE("batch", 1, 6, 6))));
    cm_module *net = cm_import("base.onnx", .train_batch_norm = true);
    cm_add_lora(net, CM_NAMES("4"), 2);
    cm_set_trainable(cm_member(net, "1.weight"), true);
    cm_optimizer *adamw = cm_adamw(net, 1e-2, .clip_norm = 1, .warmup_steps = 3);
    cm_trainer *trainer =
        cm_trainer_new(net, adamw, .loss = {"cross_entropy"}, .metrics = CM_METRICS({"accuracy"}));
    cm_tensor *x = cm_randn(CM_SHAPE(16, 1, 6, 6)), *labels = cm_randint(0, 3, CM_SHAPE(16));
    cm_write_npy("x.npy", x);
    cm_write_npy("labels.npy", labels);
    cm_trainer_export_step(trainer, CM_TENSORS(x, labels), "tune.onnx", "tune.safetensors",
                           .verify = &(cm_verification){0});
    printf("tune");
    for (int i = 0; i < STEPS; i++) {
        cm_tensor *batch[] = {cm_slice(x, 0, i % 2 ? 5 : 0, CM_END),
                              cm_slice(labels, 0, i % 2 ? 5 : 0, CM_END), NULL};
        printf(" %.9g", cm_item(cm_at(cm_train_on_batch(trainer, batch), 0)));
    }
    putchar('\n');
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
    export_and_fine_tune(network());
    if (!cm_scope_end(scope)) return 0;
    fprintf(stderr, "%s\n", cm_last_error());
    return 1;
}
