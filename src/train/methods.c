/* From an optimizer's options to its method. */
#include "base/options.h"
#include "train/optimizer.h"

#include <float.h>
#include <math.h>

enum { SGD = 1, ADAM = 2, ADAMW = 4, ADAPTIVE = ADAM | ADAMW, ALL = SGD | ADAPTIVE };

/* The counters are F32, which counts this far. */
static const double most_steps = 0x1p24;

static cm_status check_ranges(const cm_optimizer_options *options, unsigned kind,
                              const char *function) {
    const struct {
        const char *name;
        double value, most;
        unsigned kinds;
    } fields[] = {
#define FIELD(name, most, kinds) {#name, (double)options->name, most, kinds}
        FIELD(weight_decay, DBL_MAX, ALL),
        FIELD(momentum, DBL_MAX, SGD),
        FIELD(nesterov, 1, SGD),
        FIELD(beta1, nextafter(1, 0), ADAPTIVE),
        FIELD(beta2, nextafter(1, 0), ADAPTIVE),
        FIELD(epsilon, DBL_MAX, ADAPTIVE),
        FIELD(no_momentum, 1, ADAPTIVE),
        FIELD(clip_norm, INFINITY, ALL),
        FIELD(clip_value, INFINITY, ALL),
        FIELD(warmup_steps, most_steps, ALL),
        FIELD(schedule, CM_STEP_DECAY, ALL),
        FIELD(decay_steps, most_steps, ALL),
        FIELD(decay_factor, 1, ALL),
        FIELD(initial_scale, FLT_MAX, ALL),
        FIELD(growth_interval, most_steps, ALL),
    };
    for (size_t i = 0; i < CM_COUNT(fields); i++) {
        if (fields[i].value != 0 && !(fields[i].kinds & kind))
            return cm_raise(CM_ERROR_ARGUMENT, "%s does not take '%s'", function, fields[i].name);
        if (!(fields[i].value >= 0 && fields[i].value <= fields[i].most))
            return cm_raise(CM_ERROR_ARGUMENT, "%s: %s cannot be %g", function, fields[i].name,
                            fields[i].value);
    }
    return CM_OK;
}

/* What is wrong with the options together, or NULL. */
static const char *conflict_in(const cm_optimizer_options *options) {
    if (options->nesterov && options->momentum == 0) return "nesterov needs a momentum";
    if (options->schedule && !options->decay_steps) return "the schedule needs decay_steps";
    if (!options->schedule && (options->decay_steps || options->decay_factor != 0))
        return "decay_steps and decay_factor need a schedule";
    if (options->manual_schedule && !options->schedule && !options->warmup_steps)
        return "manual_schedule needs a schedule or a warm-up";
    if (!options->loss_scaling && (options->initial_scale != 0 || options->growth_interval))
        return "initial_scale and growth_interval need loss_scaling";
    return NULL;
}

static double or_default(double value, double otherwise) {
    return value == 0 ? otherwise : value;
}

static cm_step_attributes step_from(const cm_optimizer_options *options) {
    int64_t interval = options->growth_interval ? options->growth_interval : 2000;
    return (cm_step_attributes){
        .clip_norm = options->clip_norm,
        .decay_factor =
            or_default(options->decay_factor, options->schedule == CM_STEP_DECAY ? 0.1 : 0),
        .schedule = options->schedule,
        .warmup_steps = options->warmup_steps,
        .decay_steps = options->decay_steps,
        .growth_interval = options->loss_scaling ? interval : 0,
    };
}

static cm_update_attributes update_from(const cm_optimizer_options *options, unsigned kind) {
    cm_update_attributes update = {
        .beta1 = options->momentum,
        .limit = options->clip_value,
        .nesterov = options->nesterov,
        .rescales = options->loss_scaling || options->clip_norm > 0,
    };
    if (kind == SGD) return update;
    update.beta1 = options->no_momentum ? 0 : or_default(options->beta1, 0.9);
    update.beta2 = or_default(options->beta2, 0.999);
    update.epsilon = or_default(options->epsilon, 1e-8);
    return update;
}

static cm_optimizer *make(unsigned kind, cm_module *module, double rate,
                          const cm_optimizer_options *given, const char *function) {
    static const struct {
        const char *name, *moments[CM_MOST_UPDATED - 1];
    } variants[CM_UPDATE_COUNT] = {
        [CM_UPDATE_SGD] = {"sgd"},
        [CM_UPDATE_MOMENTUM] = {"sgd with momentum", {"momentum_buffer"}},
        [CM_UPDATE_ADAM] = {"adam", {"exp_avg", "exp_avg_sq"}},
    };
    CM_READ_OPTIONS(cm_optimizer_options, options, given, cm_failure());
    CM_REQUIRE(check_ranges(&options, kind, function));
    const char *conflict = conflict_in(&options);
    if (conflict) return cm_fail(CM_ERROR_ARGUMENT, "%s: %s", function, conflict);
    cm_optimizer_variant variant = kind != SGD            ? CM_UPDATE_ADAM
                                   : options.momentum > 0 ? CM_UPDATE_MOMENTUM
                                                          : CM_UPDATE_SGD;
    cm_method method = {
        .name = variants[variant].name,
        .moments = variants[variant].moments,
        .op = &cm_update_ops[variant],
        .update = update_from(&options, kind),
        .step = step_from(&options),
        .initial_scale = or_default(options.initial_scale, 65536),
        .decays_weight = kind == ADAMW,
        .manual_schedule = options.manual_schedule,
    };
    double decay = or_default(options.weight_decay, kind == ADAMW ? 0.01 : 0);
    cm_set_decay(&method.update, &method, options.no_decay ? 0 : decay);
    return cm_optimizer_new(module, rate, &method, options.groups, function);
}

cm_optimizer *cm_sgd_with(cm_module *module, double learning_rate,
                          const cm_optimizer_options *options) {
    return make(SGD, module, learning_rate, options, "cm_sgd");
}

cm_optimizer *cm_adam_with(cm_module *module, double learning_rate,
                           const cm_optimizer_options *options) {
    return make(ADAM, module, learning_rate, options, "cm_adam");
}

cm_optimizer *cm_adamw_with(cm_module *module, double learning_rate,
                            const cm_optimizer_options *options) {
    return make(ADAMW, module, learning_rate, options, "cm_adamw");
}
