/* Cameo's side of training.py. With no argument it lists its runs. Given one, it trains the MLP in
 * state.safetensors on data.safetensors, and prints the loss, rate and loss scale of each step. */
#include <cameo/cameo.h>

#include <stdio.h>
#include <string.h>

enum { STEPS = 100, ROWS = 64, FIRST_PART = 40, MANUAL_INTERVAL = 10 };

#define WITH(...) \
    { CM_SIZED_(cm_optimizer_options), __VA_ARGS__ }

static const cm_parameter_group groups[] = {
    {"*.bias", .no_decay = true}, {"0.*", .rate_factor = 0.2, .weight_decay = 0.5}, {0}};

static const struct run {
    const char *name;
    cm_optimizer *(*make)(cm_module *module, double rate, const cm_optimizer_options *options);
    double rate;
    cm_optimizer_options options;
    bool in_parts; /* of unequal size, whose gradients accumulate */
} runs[] = {
    {"sgd", cm_sgd_with, 0.3, WITH(.weight_decay = 0.01)},
    {"momentum", cm_sgd_with, 0.05, WITH(.momentum = 0.9)},
    {"nesterov", cm_sgd_with, 0.05, WITH(.momentum = 0.9, .nesterov = true)},
    {"adam", cm_adam_with, 0.01, WITH(.weight_decay = 0.01)},
    {"adamw", cm_adamw_with, 0.01, WITH(.weight_decay = 0.1)},
    {"clip_norm", cm_sgd_with, 0.3, WITH(.momentum = 0.5, .clip_norm = 0.1)},
    {"clip_value", cm_sgd_with, 0.3, WITH(.momentum = 0.5, .clip_value = 0.003)},
    {"warmup", cm_adamw_with, 0.01, WITH(.warmup_steps = 30)},
    {"linear_decay", cm_adamw_with, 0.01,
     WITH(.warmup_steps = 10, .schedule = CM_LINEAR_DECAY, .decay_steps = 70, .decay_factor = 0.1)},
    {"cosine_decay", cm_adamw_with, 0.01,
     WITH(.warmup_steps = 10, .schedule = CM_COSINE_DECAY, .decay_steps = 90)},
    {"step_decay", cm_sgd_with, 0.3, WITH(.schedule = CM_STEP_DECAY, .decay_steps = 40)},
    {"manual_schedule", cm_sgd_with, 0.3,
     WITH(.schedule = CM_COSINE_DECAY, .decay_steps = 10, .manual_schedule = true)},
    {"groups", cm_adamw_with, 0.01,
     WITH(.weight_decay = 0.1, .warmup_steps = 30, .groups = groups)},
    {"accumulation", cm_adam_with, 0.01, WITH(.clip_norm = 0.1), .in_parts = true},
    {"mixed_precision", cm_adamw_with, 0.003,
     WITH(.clip_norm = 0.2, .loss_scaling = true, .initial_scale = 0x1p24, .growth_interval = 8)},
    {0},
};

static double step_in_parts(cm_trainer *trainer, cm_tensor *const batch[]) {
    const int bounds[] = {0, FIRST_PART, ROWS};
    double loss = 0;
    cm_reset_gradients(trainer);
    for (int i = 0; i < 2; i++) {
        cm_tensor *const *part = CM_TENSORS(cm_slice(batch[0], 0, bounds[i], bounds[i + 1]),
                                            cm_slice(batch[1], 0, bounds[i], bounds[i + 1]));
        loss += cm_item(cm_at(cm_accumulate_gradients(trainer, part), 0)) *
                (bounds[i + 1] - bounds[i]) / (double)ROWS;
    }
    cm_apply_gradients(trainer);
    return loss;
}

static void train(const struct run *run) {
    cm_module *net = cm_nn_sequential(cm_nn_linear(16, 32), cm_nn_tanh(), cm_nn_linear(32, 8));
    cm_load_state(net, "state.safetensors");
    cm_optimizer *optimizer = run->make(net, run->rate, &run->options);
    cm_trainer *trainer = cm_trainer_new(net, optimizer, .loss = {"cross_entropy"},
                                         .autocast = run->options.loss_scaling ? CM_F16 : CM_F32);
    cm_tensor *batch[3] = {NULL};
    for (const cm_named *given = cm_read_safetensors("data.safetensors"); given->name; given++)
        batch[!strcmp(given->name, "labels")] = given->tensor;
    for (int step = 1; step <= STEPS; step++) {
        double rate = cm_scheduled_rate(optimizer);
        double loss = run->in_parts ? step_in_parts(trainer, batch)
                                    : cm_item(cm_at(cm_train_on_batch(trainer, batch), 0));
        if (run->options.manual_schedule && step % MANUAL_INTERVAL == 0)
            cm_scheduler_step(optimizer);
        printf("%.9g %.9g %.9g\n", loss, rate, cm_loss_scale(optimizer));
    }
}

int main(int count, char **arguments) {
    const struct run *run = runs;
    for (; run->name && (count < 2 || strcmp(run->name, arguments[1]) != 0); run++)
        if (count < 2) puts(run->name);
    if (!run->name) return count > 1;
    cm_scope scope = cm_scope_begin();
    train(run);
    if (!cm_scope_end(scope)) return 0;
    fprintf(stderr, "%s\n", cm_last_error());
    return 1;
}
