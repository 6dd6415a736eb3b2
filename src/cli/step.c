#include "step.h"

#include "print.h"
#include "tensors.h"

#include <stdlib.h>
#include <string.h>

static cm_tensor *take_step(void *context, cm_tensor *const batch[]) {
    const struct step *step = context;
    size_t count = (size_t)step->runner.input_count;
    cm_tensor **inputs = or_exit(calloc(count + 1, sizeof(cm_tensor *)));
    memcpy((void *)inputs, (const void *)batch, count * sizeof(cm_tensor *));
    cm_tensor *loss = cm_cross_entropy(cm_at(cm_forward_list(step->net, inputs), 0), batch[count]);
    free(inputs);
    cm_minimize(step->optimizer, loss);
    return loss;
}

cm_status open_step(const char *path, struct step *step) {
    cm_session_options options = runtime_options();
    if (options.optimization && options.optimization != CM_OPTIMIZE_ALL)
        wrong_usage("--train always compiles at the optimization level 'all'");
    const char *provider = options.provider                  ? options.provider
                           : options.preset == CM_PRESET_CPU ? "cpu"
                           : options.preset == CM_PRESET_GPU ? "gpu"
                                                             : NULL;
    TRY(cm_status_of(step->device = cm_device_open(provider)));
    TRY(describe_runner(path, &step->runner));
    step->runner.initializer_count = 0; /* they are what is trained */
    step->net = cm_module_to(cm_model_module(step->runner.model), step->device);
    TRY(cm_status_of(step->net));
    if (!cm_parameter_count(step->net))
        return FAIL(CM_ERROR_ARGUMENT, "'%s' has no parameters to train", path);
    step->optimizer = cm_adamw(step->net, 1e-3);
    step->function = cm_compile(take_step, step, .no_fallback = options.no_fallback);
    return cm_scope_status();
}

cm_tensor *read_labels(const char *path) {
    cm_tensor *labels = read_value(path, &(cm_port){"labels"});
    if (cm_status_of(labels)) return labels;
    if (!holds_numbers(labels))
        return cm_fail(CM_ERROR_ARGUMENT, "the labels in '%s' are not numbers", path);
    return cm_cast(labels, cm_dtype_is_float(cm_dtype_of(labels)) ? CM_F32 : CM_I64);
}
