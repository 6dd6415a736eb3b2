/* For test_graphs.py: run_graphs FOLDER COUNT
 *
 * Runs FOLDER/I.onnx on FOLDER/I_S_input_N.pb, for each I below COUNT and each data set S, and
 * writes I_S_ROLE_N.pb for each of the roles below. Whatever is compiled runs at several thread
 * counts, which must give the same bits. Prints a line for each model: nothing, or its error. */
#include <cameo/cameo.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MOST_TENSORS = 256, PATH_SIZE = 4096 };

struct trial {
    const char *folder;
    long number;
    int set;
    cm_tensor *inputs[MOST_TENSORS + 1];
};

static const char *path_of(const struct trial *trial, const char *role, int index) {
    static char path[PATH_SIZE];
    if (role)
        snprintf(path, sizeof path, "%s/%ld_%d_%s_%d.pb", trial->folder, trial->number, trial->set,
                 role, index);
    else
        snprintf(path, sizeof path, "%s/%ld.onnx", trial->folder, trial->number);
    return path;
}

/* A copy that ends where memory does, and so is aligned to no more than it must be. The mapping
 * begins with its own size. */
static void unmap(void *mapping) {
    munmap(mapping, *(size_t *)mapping);
}

static cm_tensor *fenced(cm_tensor *x) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE), bytes = (size_t)cm_stored_bytes(x);
    size_t fence = (bytes / page + 2) * page;
    char *mapping =
        mmap(NULL, fence + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED || mprotect(mapping + fence, page, PROT_NONE)) abort();
    *(size_t *)mapping = fence + page;
    if (bytes) memcpy(mapping + fence - bytes, cm_data(x), bytes);
    return cm_tensor_borrow(cm_dtype_of(x), cm_shape_of(x), mapping + fence - bytes,
                            .release = unmap, .context = mapping);
}

static bool read_inputs(struct trial *trial) {
    int count = 0;
    for (; count < MOST_TENSORS && !access(path_of(trial, "input", count), F_OK); count++)
        trial->inputs[count] = fenced(cm_read_tensor_proto(path_of(trial, "input", count)));
    return count;
}

static void write_all(const struct trial *trial, const char *role, cm_tensor *outputs) {
    for (int i = 0; i < cm_tuple_size(outputs); i++)
        cm_write_tensor_proto(path_of(trial, role, i), cm_at(outputs, i), NULL);
}

/* ---- What is run ---- */

/* Two runs at once, of which either may be the one that is judged. */
static cm_tensor *of_session(void *session, cm_tensor *const inputs[]) {
    cm_job *job = cm_session_start(session, inputs, NULL, NULL);
    cm_tensor *own = cm_session_run(session, inputs), *other = cm_job_wait(job);
    return cm_threads() % 2 ? own : other;
}

static cm_tensor *of_function(void *function, cm_tensor *const inputs[]) {
    return cm_call(function, inputs);
}

static cm_tensor *forward(void *module, cm_tensor *const inputs[]) {
    return cm_forward_list(module, inputs);
}

/* Of the sum of y cos(0, 1, 2, ...) over the first output, for the first input and the weights. */
static cm_tensor *gradients(void *module, cm_tensor *const given[]) {
    cm_tensor *inputs[MOST_TENSORS + 1] = {cm_watch(given[0])};
    cm_tensor *sources[MOST_TENSORS + 1] = {inputs[0]};
    for (int i = 1; given[i]; i++) inputs[i] = given[i];
    const cm_named *weights = cm_parameters(module);
    for (int i = 0, count = 1; weights && weights[i].name && count < MOST_TENSORS; i++)
        if (cm_requires_grad(weights[i].tensor)) sources[count++] = weights[i].tensor;
    cm_tensor *y = cm_flatten(cm_at(cm_forward_list(module, inputs), 0), 0);
    return cm_gradients(cm_mul(y, cm_cos(cm_cast(cm_arange(cm_dim_of(y, 0)), CM_F32))), sources);
}

/* ---- Thread counts ---- */

/* Which of two NaNs an instruction passes on is not defined. */
static bool is_same(cm_tensor *a, cm_tensor *b) {
    const float *x = cm_data(cm_cast(a, CM_F32)), *y = cm_data(cm_cast(b, CM_F32));
    for (int64_t i = 0, count = x && y ? cm_element_count(a) : 0; i < count; i++)
        if (x[i] != y[i] && !(isnan(x[i]) && isnan(y[i]))) return false;
    return true;
}

static void run_as(const struct trial *trial, const char *role, cm_callback *run, void *context) {
    static const int others[] = {2, 3, 7};
    int threads = others[(trial->number + trial->set) % 3];
    cm_set_threads(threads);
    cm_tensor *shared = run(context, trial->inputs);
    cm_set_threads(1);
    cm_tensor *alone = run(context, trial->inputs);
    for (int i = 0; i < cm_tuple_size(alone); i++)
        if (!is_same(cm_at(alone, i), cm_at(shared, i)))
            printf("%s %d of set %d differs on %d threads. ", role, i, trial->set, threads);
    write_all(trial, role, alone);
}

/* ---- Roles ---- */

static void run(struct trial *trial) {
    static const cm_dtype storages[] = {CM_F16, CM_BF16, CM_Q8};
    cm_model *model = cm_model_open(path_of(trial, NULL, 0));
    cm_session *session =
        cm_model_session(model, .provider = "cpu", .branch_threads = trial->number % 4 ? 1 : 3);
    cm_module *module = cm_model_module(model), *small = cm_model_module(model),
              *rounded = cm_model_module(model);
    cm_convert_weights(small, storages[trial->number % 3],
                       .quantize_activations = trial->number % 6 == 2);
    cm_convert_weights(rounded, storages[trial->number % 3]);
    cm_convert_weights(rounded, CM_F32);
    cm_function *backward = cm_compile(gradients, module), *stored = cm_compile(forward, small);
    for (; !cm_scope_status() && read_inputs(trial); trial->set++) {
        run_as(trial, "session", of_session, session);
        run_as(trial, "eager", forward, module);
        if (trial->set) continue;
        run_as(trial, "stored", of_function, stored);
        write_all(trial, "rounded", forward(rounded, trial->inputs));
        run_as(trial, "gradient", of_function, backward);
        run_as(trial, "eager_gradient", gradients, module);
    }
}

int main(int count, char *arguments[]) {
    if (count != 3) return 2;
    for (long number = 0; number < strtol(arguments[2], NULL, 10); number++) {
        cm_scope scope = cm_scope_begin();
        run(&(struct trial){arguments[1], number});
        puts(cm_scope_end(scope) ? cm_last_error() : "");
        fflush(stdout);
    }
    return 0;
}
