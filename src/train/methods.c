/* The optimizers' formulas. */
#include "ops/adamw.h"
#include "train/optimizer.h"

#include <cameo/ops.h>

#include <math.h>

static cm_status check_setting(const char *function, const char *name, double value, double limit) {
    if (value >= 0 && value < limit) return CM_OK;
    return cm_raise(CM_ERROR_ARGUMENT, "%s: %s cannot be %g", function, name, value);
}

/* ---- SGD ---- */

static cm_tensor *plus_scaled(cm_tensor *x, double scale, cm_tensor *y) {
    return cm_add(x, cm_mul(y, cm_scalar(scale)));
}

static cm_tensor *sgd(const void *settings, const cm_update *update) {
    const cm_sgd_options *options = settings;
    cm_tensor *p = update->values[0], *g = update->gradient, *velocity = NULL;
    if (options->weight_decay > 0) g = plus_scaled(g, options->weight_decay, p);
    if (options->momentum > 0) {
        velocity = plus_scaled(g, options->momentum, update->values[1]);
        g = options->nesterov ? plus_scaled(g, options->momentum, velocity) : velocity;
    }
    return cm_tuple(cm_sub(p, cm_mul(g, update->rate)), velocity);
}

cm_optimizer *cm_sgd_with(cm_module *module, double learning_rate, const cm_sgd_options *given) {
    CM_READ_OPTIONS(cm_sgd_options, options, given);
    const char *name = "cm_sgd";
    CM_REQUIRE(check_setting(name, "momentum", options.momentum, INFINITY) ||
               check_setting(name, "weight_decay", options.weight_decay, INFINITY));
    if (options.nesterov && options.momentum == 0)
        return cm_fail(CM_ERROR_ARGUMENT, "cm_sgd: nesterov needs a momentum");
    static const char *const moments[] = {"momentum_buffer", NULL}, *const none[] = {NULL};
    return cm_optimizer_new(module, learning_rate, sgd, options.momentum > 0 ? moments : none,
                            &options, sizeof options, name);
}

/* ---- AdamW ---- */

static cm_tensor *adamw(const void *settings, const cm_update *update) {
    return CM_APPLY(&cm_op_adamw, settings, update->values[0], update->values[1], update->values[2],
                    update->gradient, update->rate, update->step);
}

static double or_default(double value, double otherwise) {
    return value == 0 ? otherwise : value;
}

cm_optimizer *cm_adamw_with(cm_module *module, double learning_rate,
                            const cm_adamw_options *given) {
    CM_READ_OPTIONS(cm_adamw_options, options, given);
    cm_adamw_attributes settings = {
        .beta1 = options.no_momentum ? 0 : or_default(options.beta1, 0.9),
        .beta2 = or_default(options.beta2, 0.999),
        .epsilon = or_default(options.epsilon, 1e-8),
        .decay = options.no_decay ? 0 : or_default(options.weight_decay, 0.01),
    };
    const char *name = "cm_adamw";
    CM_REQUIRE(check_setting(name, "beta1", settings.beta1, 1) ||
               check_setting(name, "beta2", settings.beta2, 1) ||
               check_setting(name, "epsilon", settings.epsilon, INFINITY) ||
               check_setting(name, "weight_decay", settings.decay, INFINITY));
    static const char *const moments[] = {"exp_avg", "exp_avg_sq", NULL};
    return cm_optimizer_new(module, learning_rate, adamw, moments, &settings, sizeof settings,
                            name);
}
