/* For test_import.py: run_models RESULTS FOLDER...
 *
 * Runs the first data set of each folder in the ONNX test layout, as a session and as a module, and
 * writes RESULTS/I_session_N.pb and RESULTS/I_module_N.pb for the I-th. Prints a line for each:
 * "ran" and the module's parameters and buffers, "refused" at load, or "failed", with the message.
 */
#include <cameo/cameo.h>

#include <stdio.h>
#include <string.h>

enum { MOST_INPUTS = 64, PATH_SIZE = 4096 };

static void write_outputs(const char *results, int number, const char *way, cm_tensor *outputs) {
    for (int i = 0; i < cm_tuple_size(outputs); i++) {
        char path[PATH_SIZE];
        snprintf(path, sizeof path, "%s/%d_%s_%d.pb", results, number, way, i);
        cm_write_tensor_proto(path, cm_at(outputs, i), NULL);
    }
}

static void print_members(cm_module *module) {
    const cm_named *parameter = cm_parameters(module);
    for (const cm_named *member = cm_variables(module); member->name; member++) {
        bool trained = parameter->name && !strcmp(parameter->name, member->name);
        printf("\t%s %s", trained ? "parameter" : "buffer", member->name);
        parameter += trained;
    }
}

static void run(const char *results, int number, const char *folder) {
    char path[PATH_SIZE];
    snprintf(path, sizeof path, "%s/model.onnx", folder);
    cm_model *model = cm_model_open(path);
    cm_module *module = cm_model_module(model);
    cm_session *session = cm_model_session(model, .provider = "cpu");
    if (cm_scope_status()) {
        printf("%s\t%s", cm_status_of(module) && cm_status_of(session) ? "refused" : "failed",
               cm_last_error());
        return;
    }
    cm_tensor *inputs[MOST_INPUTS + 1] = {NULL};
    for (int i = 0; i < MOST_INPUTS && cm_model_describe(model)->inputs[i].name; i++) {
        snprintf(path, sizeof path, "%s/test_data_set_0/input_%d.pb", folder, i);
        inputs[i] = cm_read_tensor_proto(path);
    }
    cm_no_grad();
    write_outputs(results, number, "session", cm_session_run(session, inputs));
    write_outputs(results, number, "module", cm_forward_list(module, inputs));
    if (cm_scope_status()) {
        printf("failed\t%s", cm_last_error());
    } else {
        printf("ran");
        print_members(module);
    }
}

int main(int count, char *arguments[]) {
    for (int i = 2; i < count; i++) {
        cm_scope scope = cm_scope_begin();
        run(arguments[1], i - 2, arguments[i]);
        cm_scope_end(scope);
        puts("");
        fflush(stdout);
    }
    return 0;
}
