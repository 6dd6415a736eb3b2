/* Trains a convolutional autoencoder on healthy signals, and finds faulty ones by how badly it
 * rebuilds them. The encoder alone is exported, as a way to turn a signal into eight numbers.
 *
 *     autoencoder encoder.onnx */
#include <cameo/cameo.h>

#include <stdio.h>

enum { LENGTH = 64, CODE = 8 };

/* (count, 1, LENGTH): noisy waves of any phase, with one to two periods. */
static cm_tensor *healthy_signals(int count) {
    cm_tensor *periods = cm_add(cm_rand(CM_SHAPE(count, 1, 1)), cm_scalar(1));
    cm_tensor *turns = cm_add(cm_mul(periods, cm_linspace(0, 1, LENGTH)), cm_rand_like(periods));
    cm_tensor *waves = cm_sin(cm_mul(turns, cm_scalar(6.2832)));
    return cm_add(waves, cm_mul(cm_randn_like(waves), cm_scalar(0.05)));
}

/* The sensor reads 1.5 too high for six samples, somewhere. */
static cm_tensor *with_faults(cm_tensor *signals) {
    cm_tensor *start = cm_randint(0, LENGTH - 6, CM_SHAPE(cm_dim_of(signals, 0), 1, 1));
    cm_tensor *since = cm_sub(cm_arange(LENGTH), start);
    cm_tensor *is_off =
        cm_logical_and(cm_greater_equal(since, cm_scalar(0)), cm_less(since, cm_scalar(6)));
    return cm_where(is_off, cm_add(signals, cm_scalar(1.5)), signals);
}

static cm_module *new_autoencoder(void) {
    cm_module *encoder =
        cm_nn_sequential(cm_nn_conv1d(1, 8, 4, .stride = 2, .padding = 1), cm_nn_gelu(),
                         cm_nn_conv1d(8, 16, 4, .stride = 2, .padding = 1), cm_nn_gelu(),
                         cm_nn_flatten(), cm_nn_linear(16 * LENGTH / 4, CODE));
    cm_module *decoder = cm_nn_sequential(
        cm_nn_linear(CODE, 16 * LENGTH / 4), cm_nn_gelu(), cm_nn_unflatten(1, CM_SHAPE(16, -1)),
        cm_nn_conv_transpose1d(16, 8, 4, .stride = 2, .padding = 1), cm_nn_gelu(),
        cm_nn_conv_transpose1d(8, 1, 4, .stride = 2, .padding = 1));
    return cm_nn_sequential(encoder, decoder);
}

/* One for each signal. */
static cm_tensor *errors_of(cm_module *net, cm_tensor *signals) {
    return cm_mean(cm_square(cm_sub(cm_forward(net, signals), signals)), .axes = CM_AXES(1, 2));
}

static double percent(cm_tensor *flags) {
    return 100 * cm_item(cm_mean(flags));
}

int main(int count, char **arguments) {
    if (count != 2) {
        fputs("usage: autoencoder ENCODER.onnx\n", stderr);
        return 2;
    }
    cm_scope scope = cm_scope_begin();
    cm_module *net = new_autoencoder();
    cm_tensor *signals = healthy_signals(2048);
    cm_trainer *trainer = cm_trainer_new(net, cm_adam(net, 3e-3), .loss = {"mse"});
    cm_fit(trainer, cm_loader_new(CM_TENSORS(signals, signals), 32, .shuffle = true), .epochs = 8);

    cm_no_grad();
    cm_tensor *limit = cm_max(errors_of(net, signals)), *unseen = healthy_signals(500);
    printf("flagged %.1f%% of healthy signals and %.1f%% of faulty ones\n",
           percent(cm_greater(errors_of(net, unseen), limit)),
           percent(cm_greater(errors_of(net, with_faults(unseen)), limit)));

    cm_export(cm_child(net, "0"), arguments[1],
              CM_INPUTS(CM_INPUT("signal", CM_F32, CM_SHAPE("batch", 1, LENGTH))),
              .outputs = CM_NAMES("code"));
    if (!cm_scope_end(scope)) return 0;
    fprintf(stderr, "autoencoder: %s\n", cm_last_error());
    return 1;
}
