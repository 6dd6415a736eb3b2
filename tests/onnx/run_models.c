/* For running.py: run_models [--no-fallback] PROVIDER RESULTS FOLDER...
 *
 * Runs the data sets of each folder in the ONNX test layout, by one session and by one module, and
 * writes RESULTS/I.session.N.KIND and RESULTS/I.module.N.KIND for the N-th value of the I-th.
 * Prints a line for each: "ran" and the module's parameters and buffers, "refused" at load, or
 * "failed", with the message. */
#include <cameo/cameo.h>

#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { MOST_INPUTS = 64, PATH_SIZE = 4096 };

static const char *provider, *results;
static bool no_fallback;

static void write_outputs(int number, const char *way, int set, cm_tensor *outputs) {
    static const char *const kinds[] = {"tensor", "sequence", "optional", "map"};
    for (int i = 0; i < cm_tuple_size(outputs); i++) {
        char path[PATH_SIZE];
        cm_tensor *value = cm_at(outputs, i);
        snprintf(path, sizeof path, "%s/%d.%s.%03d_%03d.%s", results, number, way, set, i,
                 kinds[cm_kind_of(value)]);
        cm_write_value_proto(path, value, NULL);
    }
}

static bool read_inputs(const char *folder, int set, const cm_port ports[], cm_tensor *inputs[]) {
    char path[PATH_SIZE];
    snprintf(path, sizeof path, "%s/test_data_set_%d", folder, set);
    if (access(path, F_OK)) return false;
    for (int i = 0; i < MOST_INPUTS && ports[i].name; i++) {
        const cm_container *container = ports[i].container;
        snprintf(path, sizeof path, "%s/test_data_set_%d/input_%d.pb", folder, set, i);
        inputs[i] = cm_read_value_proto(path, container ? container->kind : CM_VALUE_TENSOR);
    }
    return true;
}

static void print_members(cm_module *module) {
    const cm_named *parameter = cm_parameters(module);
    for (const cm_named *member = cm_variables(module); member->name; member++) {
        bool trained = parameter->name && !strcmp(parameter->name, member->name);
        printf("\t%s %s", trained ? "parameter" : "buffer", member->name);
        parameter += trained;
    }
}

static void run(int number, const char *folder) {
    char path[PATH_SIZE];
    snprintf(path, sizeof path, "%s/model.onnx", folder);
    cm_model *model = cm_model_open(path);
    cm_module *module = cm_model_module(model);
    cm_session *session = cm_model_session(model, .provider = provider, .no_fallback = no_fallback);
    if (cm_scope_status()) {
        printf("%s\t%s", cm_status_of(module) && cm_status_of(session) ? "refused" : "failed",
               cm_last_error());
        return;
    }
    cm_tensor *inputs[MOST_INPUTS + 1] = {NULL};
    cm_no_grad();
    for (int set = 0; read_inputs(folder, set, cm_model_describe(model)->inputs, inputs); set++) {
        write_outputs(number, "session", set, cm_session_run(session, inputs));
        write_outputs(number, "module", set, cm_forward_list(module, inputs));
    }
    if (cm_scope_status()) {
        printf("failed\t%s", cm_last_error());
    } else {
        printf("ran");
        print_members(module);
    }
}

int main(int count, char *arguments[]) {
    no_fallback = count > 1 && !strcmp(arguments[1], "--no-fallback");
    count -= no_fallback;
    arguments += no_fallback;
    if (count < 3) return 2;
    provider = arguments[1];
    results = arguments[2];
    for (int i = 3; i < count; i++) {
        cm_scope scope = cm_scope_begin();
        run(i - 3, arguments[i]);
        cm_scope_end(scope);
        puts("");
        fflush(stdout);
    }
    return 0;
}
