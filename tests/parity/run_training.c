/* Cameo's side of training.py. With no argument it lists its runs. Given one, it trains the MLP in
 * state.safetensors on data.safetensors, and prints the loss, rate and loss scale of each step. */
#include <cameo/cameo.h>

#include <stdio.h>
#include <string.h>

enum { STEPS = 100 };

#define WITH(...) \
    { CM_SIZED_(cm_optimizer_options), __VA_ARGS__ }

static const struct run {
    const char *name;
    cm_optimizer *(*make)(cm_module *module, double rate, const cm_optimizer_options *options);
    double rate;
    cm_optimizer_options options;
} runs[] = {
    {"sgd", cm_sgd_with, 0.3, WITH(.weight_decay = 0.01)},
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
    {"mixed_precision", cm_adamw_with, 0.003,
     WITH(.clip_norm = 0.2, .loss_scaling = true, .initial_scale = 0x1p24, .growth_interval = 8)},
    {0},
};

struct job {
    cm_module *net;
    cm_optimizer *optimizer;
};

static cm_tensor *step(void *context, cm_tensor *const batch[]) {
    const struct job *job = context;
    cm_tensor *loss = cm_cross_entropy(cm_forward(job->net, batch[0]), batch[1]);
    cm_minimize(job->optimizer, loss);
    return loss;
}

static void train(const struct run *run) {
    struct job job = {cm_nn_sequential(cm_nn_linear(16, 32), cm_nn_tanh(), cm_nn_linear(32, 8))};
    cm_load_state(job.net, "state.safetensors");
    job.optimizer = run->make(job.net, run->rate, &run->options);
    cm_tensor *batch[3] = {NULL};
    for (const cm_named *given = cm_read_safetensors("data.safetensors"); given->name; given++)
        batch[!strcmp(given->name, "labels")] = given->tensor;
    cm_function *compiled = cm_compile(step, &job);
    if (run->options.loss_scaling) cm_autocast(CM_F16);
    for (int i = 0; i < STEPS; i++) {
        double rate = cm_scheduled_rate(job.optimizer), loss = cm_item(cm_call(compiled, batch));
        printf("%.9g %.9g %.9g\n", loss, rate, cm_loss_scale(job.optimizer));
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
