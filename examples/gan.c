/* A generative adversarial network that learns to draw points on a ring. Each of its two networks
 * has an optimizer, and one compiled step runs both. The generator is exported.
 *
 *     gan generator.onnx */
#include <cameo/cameo.h>

#include <stdio.h>

enum { NOISE = 4, HIDDEN = 64, BATCH = 128, STEPS = 3000 };

struct gan {
    cm_module *generator, *critic;
    cm_optimizer *generator_adam, *critic_adam;
};

/* (count, 2), at a distance of 2 from the origin. */
static cm_tensor *real_points(int count) {
    cm_tensor *angles = cm_mul(cm_rand(CM_SHAPE(count)), cm_scalar(6.2832));
    return cm_mul(cm_stack(CM_TENSORS(cm_cos(angles), cm_sin(angles)), 1), cm_scalar(2));
}

static cm_module *new_network(int in, int out) {
    return cm_nn_sequential(cm_nn_linear(in, HIDDEN), cm_nn_leaky_relu(0.2),
                            cm_nn_linear(HIDDEN, HIDDEN), cm_nn_leaky_relu(0.2),
                            cm_nn_linear(HIDDEN, out));
}

static cm_optimizer *new_adam(cm_module *net, double rate) {
    return cm_adam(net, rate, .beta1 = 0.5, .schedule = CM_LINEAR_DECAY, .decay_steps = STEPS);
}

/* How far the critic is from calling these points real (1) or made up (0). */
static cm_tensor *surprise(const struct gan *gan, cm_tensor *points, double verdict) {
    cm_tensor *logits = cm_forward(gan->critic, points);
    return cm_bce_with_logits(logits, cm_full_like(logits, verdict));
}

/* An optimizer differentiates only its own parameters, so there is nothing to detach or to zero.
 * The generator meets the critic as the first update has left it. */
static cm_tensor *train_step(void *context, cm_tensor *const real[]) {
    const struct gan *gan = context;
    cm_tensor *made_up = cm_forward(gan->generator, cm_randn(CM_SHAPE(BATCH, NOISE)));
    cm_tensor *critic_loss = cm_add(surprise(gan, real[0], 1), surprise(gan, made_up, 0));
    cm_minimize(gan->critic_adam, critic_loss);
    cm_tensor *generator_loss = surprise(gan, made_up, 1);
    cm_minimize(gan->generator_adam, generator_loss);
    return cm_tuple(critic_loss, generator_loss);
}

static cm_status train(cm_function *step) {
    for (int done = 1; done <= STEPS; done++) {
        cm_scope scope = cm_scope_begin();
        cm_tensor *losses = cm_call(step, CM_TENSORS(real_points(BATCH)));
        if (done % 500 == 0)
            printf("step %d: critic %.3f, generator %.3f\n", done, cm_item(cm_at(losses, 0)),
                   cm_item(cm_at(losses, 1)));
        if (cm_scope_end(scope)) return cm_last_status();
    }
    return CM_OK;
}

int main(int count, char **arguments) {
    if (count != 2) {
        fputs("usage: gan GENERATOR.onnx\n", stderr);
        return 2;
    }
    struct gan gan = {new_network(NOISE, 2), new_network(2, 1)};
    gan.generator_adam = new_adam(gan.generator, 1e-3);
    gan.critic_adam = new_adam(gan.critic, 4e-3);
    if (train(cm_compile(train_step, &gan)) ||
        cm_export(gan.generator, arguments[1],
                  CM_INPUTS(CM_INPUT("noise", CM_F32, CM_SHAPE("batch", NOISE))),
                  .outputs = CM_NAMES("points"))) {
        fprintf(stderr, "gan: %s\n", cm_last_error());
        return 1;
    }
    return 0;
}
