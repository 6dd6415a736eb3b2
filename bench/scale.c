/* Very long and very large models, on the CPU.
 *
 *     scale chain NODES FILE      the processor time of each phase, for NODES and for a tenth of
 * that scale export GIGABYTES FILE makes linear layers of that size and exports them scale run
 * GIGABYTES FILE    loads that file, as a session and then as a module, and runs it
 *
 * The last two print the process's peak memory against the weights, and the sum of the output. */
#include <cameo/cameo.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>

enum { WIDTH = 4096, LAYER_BYTES = 4 * (WIDTH + 1) * WIDTH, ROWS = 8 };

/* ---- A chain ---- */

/* Every fourth node has a weight of its own. */
static cm_tensor *forward(cm_module *self, cm_tensor *const x[]) {
    cm_tensor *y = x[0];
    for (const cm_named *weight = cm_variables(self); weight->name; weight++)
        y = cm_sin(cm_add(cm_tanh(cm_mul(y, weight->tensor)), x[0]));
    return y;
}

static cm_tensor *call(void *chain, cm_tensor *const x[]) {
    return cm_forward_list(chain, x);
}

static cm_tensor *slope(void *chain, cm_tensor *const x[]) {
    cm_tensor *watched = cm_watch(x[0]);
    return cm_gradient(cm_sum(cm_forward(chain, watched)), watched);
}

static void lap(const char *phase, long nodes) {
    static clock_t start;
    double seconds = (double)(clock() - start) / CLOCKS_PER_SEC;
    if (phase && !cm_scope_status())
        printf("%7ld nodes  %-32s %7.3f s %7.1f us a node\n", nodes, phase, seconds,
               seconds * 1e6 / (double)nodes);
    start = clock();
}

static void time_chain(long nodes, const char *path) {
    cm_module *chain = cm_module_new("Chain", forward, NULL, 0);
    for (long i = 0; i < nodes / 4; i++) {
        char name[32];
        snprintf(name, sizeof name, "weight_%ld", i);
        cm_add_parameter(chain, name, cm_rand(CM_SHAPE(4)));
    }
    cm_tensor *const *x = CM_TENSORS(cm_rand(CM_SHAPE(2, 4)));
    lap(NULL, nodes);
    cm_backward(cm_sum(cm_forward_list(chain, x)));
    lap("eager, forward and backward", nodes);
    cm_call(cm_compile(call, chain), x);
    lap("trace, compile, run", nodes);
    cm_call(cm_compile(slope, chain), x);
    lap("the same with its gradient", nodes);
    cm_export(chain, path, CM_INPUTS(CM_INPUT("x", CM_F32, CM_SHAPE("batch", 4))));
    lap("export", nodes);
    cm_session_run(cm_session_open(path, .provider = "cpu"), x);
    lap("load as a session, run", nodes);
    cm_forward_list(cm_import(path), x);
    lap("load as a module, run", nodes);
}

/* ---- A large model ---- */

static cm_tensor *example(void) {
    return cm_ones(CM_SHAPE(ROWS, WIDTH));
}

static void report(const char *phase, long layers, double sum) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    double weights = (double)(layers * LAYER_BYTES), peak = 1024 * (double)usage.ru_maxrss;
    if (!cm_scope_status())
        printf("%-8s weights %.3f GB, peak %.3f GB, %.3f times; the output sums to %.6g\n", phase,
               weights * 1e-9, peak * 1e-9, peak / weights, sum);
}

static void export_large(long layers, const char *path) {
    cm_module **list = calloc((size_t)layers + 1, sizeof(cm_module *));
    for (long i = 0; list && i < layers; i++) {
        cm_scope scope = cm_scope_begin();
        list[i] = cm_scope_return(scope, cm_nn_linear(WIDTH, WIDTH));
    }
    cm_module *net = cm_nn_sequential_list(list);
    free(list);
    cm_export(net, path, CM_INPUTS(CM_INPUT("x", CM_F32, CM_SHAPE("batch", WIDTH))));
    report("export", layers, cm_item(cm_sum(cm_forward(net, example()))));
}

static void run_large(long layers, const char *path) {
    cm_scope scope = cm_scope_begin();
    cm_session *session = cm_session_open(path, .provider = "cpu");
    report("session", layers, cm_item(cm_sum(cm_session_run(session, CM_TENSORS(example())))));
    cm_scope_return(scope, NULL);
    report("module", layers, cm_item(cm_sum(cm_forward(cm_import(path), example()))));
}

int main(int count, char *arguments[]) {
    const char *job = count == 4 ? arguments[1] : "";
    double size = count == 4 ? strtod(arguments[2], NULL) : 0;
    long layers = 1 + (long)(size * 1e9) / LAYER_BYTES;
    cm_scope scope = cm_scope_begin();
    if (!strcmp(job, "chain") && size >= 40) {
        time_chain((long)size / 10, arguments[3]);
        time_chain((long)size, arguments[3]);
    } else if (!strcmp(job, "export") && size > 0) {
        export_large(layers, arguments[3]);
    } else if (!strcmp(job, "run") && size > 0) {
        run_large(layers, arguments[3]);
    } else {
        fputs("usage: scale chain NODES FILE | export GIGABYTES FILE | run GIGABYTES FILE\n",
              stderr);
        return 2;
    }
    if (!cm_scope_end(scope)) return 0;
    fprintf(stderr, "scale: %s\n", cm_last_error());
    return 1;
}
