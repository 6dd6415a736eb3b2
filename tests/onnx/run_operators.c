/* For operator_trials.py: run_operators PROVIDER FOLDER COUNT
 *
 * Runs FOLDER/I.onnx on FOLDER/I_input_N.pb for each I below COUNT, on that provider alone. It
 * writes I_session_N.pb from a session and I_module_N.pb from an eager module. If the first input
 * and output are F64, I_slopes_0.pb holds the slope of that output along a line through the F64
 * inputs three times: by a gradient, by a compiled one, and by central differences. Prints a line
 * for each model, which is empty or its error. */
#include <cameo/cameo.h>

#include <stdio.h>
#include <stdlib.h>

enum { MOST_INPUTS = 16, PATH_SIZE = 4096 };

struct trial {
    const char *folder;
    long number;
    cm_module *module;
    cm_tensor *inputs[MOST_INPUTS + 1];
};

static const char *path_of(const struct trial *trial, const char *role, int index) {
    static char path[PATH_SIZE];
    if (role)
        snprintf(path, sizeof path, "%s/%ld_%s_%d.pb", trial->folder, trial->number, role, index);
    else
        snprintf(path, sizeof path, "%s/%ld.onnx", trial->folder, trial->number);
    return path;
}

static void write_all(const struct trial *trial, const char *role, cm_tensor *outputs) {
    for (int i = 0; i < cm_tuple_size(outputs); i++)
        cm_write_tensor_proto(path_of(trial, role, i), cm_at(outputs, i), NULL);
}

static cm_tensor *waves(cm_tensor *like, double phase) {
    cm_tensor *places = cm_cast(cm_arange(cm_element_count(like)), CM_F64);
    return cm_reshape(cm_sin(cm_add(places, cm_scalar(phase))), cm_shape_of(like));
}

/* A weighted sum of the first output, `distance` along the line. */
static cm_tensor *height(const struct trial *trial, cm_tensor *distance) {
    cm_tensor *moved[MOST_INPUTS + 1] = {NULL};
    for (int i = 0; trial->inputs[i]; i++) {
        cm_tensor *x = moved[i] = trial->inputs[i];
        if (cm_dtype_of(x) == CM_F64) moved[i] = cm_add(x, cm_mul(waves(x, i + 1), distance));
    }
    cm_tensor *y = cm_at(cm_forward_list(trial->module, moved), 0);
    return cm_sum(cm_mul(y, waves(y, 0.5)));
}

static cm_tensor *slope(void *trial, cm_tensor *const x[]) {
    cm_tensor *distance = cm_watch(x[0]);
    return cm_gradient(height(trial, distance), distance);
}

static cm_tensor *slopes(struct trial *trial) {
    const double step = 1e-7;
    cm_tensor *zero = cm_full(CM_F64, CM_SCALAR_SHAPE, 0);
    cm_tensor *rise = cm_sub(height(trial, cm_scalar(step)), height(trial, cm_scalar(-step)));
    return cm_stack(CM_TENSORS(slope(trial, CM_TENSORS(zero)),
                               cm_call(cm_compile(slope, trial), CM_TENSORS(zero)),
                               cm_div(rise, cm_scalar(2 * step))),
                    0);
}

static void run(struct trial *trial, const char *provider) {
    cm_model *model = cm_model_open(path_of(trial, NULL, 0));
    cm_session *session = cm_model_session(model, .provider = provider, .no_fallback = true);
    trial->module = cm_model_module(model);
    if (cm_scope_status()) return;
    cm_device *device = cm_session_device(session);
    for (int i = 0; i < MOST_INPUTS && cm_model_describe(model)->inputs[i].name; i++)
        trial->inputs[i] = cm_to(cm_read_tensor_proto(path_of(trial, "input", i)), device);
    write_all(trial, "session", cm_session_run(session, trial->inputs));
    cm_module_to(trial->module, device);
    cm_tensor *outputs = cm_forward_list(trial->module, trial->inputs);
    write_all(trial, "module", outputs);
    if (!cm_scope_status() && trial->inputs[0] && cm_dtype_of(trial->inputs[0]) == CM_F64 &&
        cm_dtype_of(cm_at(outputs, 0)) == CM_F64 && device == cm_cpu())
        write_all(trial, "slopes", slopes(trial));
}

int main(int count, char *arguments[]) {
    if (count != 4) return 2;
    /* It stays open, so that each shader is compiled once. */
    if (cm_status_of(cm_device_open(arguments[1]))) return 77;
    for (long number = 0; number < strtol(arguments[3], NULL, 10); number++) {
        cm_scope scope = cm_scope_begin();
        run(&(struct trial){arguments[2], number}, arguments[1]);
        puts(cm_scope_end(scope) ? cm_last_error() : "");
        fflush(stdout);
    }
    return 0;
}
