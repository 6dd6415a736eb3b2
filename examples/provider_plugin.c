/* A provider plug-in, which runs Gemm and Relu in F32 and leaves the rest to the next provider.
 *
 *     cc -shared -fPIC provider_plugin.c -lcameo -o cameo-example.so
 *     cameo providers net.onnx --plugin cameo-example.so --provider example:tile=32
 *
 * It works in host memory. One for an accelerator adds `allocate`, `free` and `copy`. */
#include <cameo/cameo.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct state {
    int64_t tile; /* rows of the weight that are used together, to stay in the cache */
};

static bool describe(int index, cm_device_properties *properties) {
    snprintf(properties->hardware, sizeof properties->hardware, "plain C loops");
    /* With CM_SPEED_FAST_CPU or above, it would be used without being asked for. */
    properties->speed = CM_SPEED_SLOW;
    return index == 0;
}

static cm_status open_device(cm_device *device, int index) {
    (void)index;
    const char *text = cm_device_option(device, "tile");
    char *end = NULL;
    long tile = text ? strtol(text, &end, 10) : 64;
    if (tile < 1 || tile > 4096 || (end && *end))
        return cm_status_of(cm_fail(CM_ERROR_ARGUMENT, "a tile is from 1 to 4096, not '%s'", text));
    struct state *state = malloc(sizeof *state);
    if (!state) return cm_status_of(cm_fail(CM_ERROR_MEMORY, "out of memory"));
    state->tile = tile;
    cm_device_set_state(device, state);
    return CM_OK;
}

static void close_device(cm_device *device) {
    free(cm_device_state(device));
}

static bool is_gemm(const cm_request *request) {
    return !strcmp(cm_request_operator(request), "Gemm");
}

/* Only what `operators` and `dtypes` allow comes here. */
static bool takes(cm_device *device, const cm_request *request) {
    (void)device;
    if (!is_gemm(request)) return true;
    const cm_setting *attributes = cm_request_attributes(request);
    cm_tensor *bias = cm_request_input(request, 2);
    return cm_setting_number(attributes, "alpha", 1) == 1 &&
           cm_setting_number(attributes, "beta", 1) == 1 &&
           cm_setting_number(attributes, "transA", 0) == 0 &&
           cm_setting_number(attributes, "transB", 0) == 1 && (!bias || cm_rank(bias) == 1);
}

/* y (M, N) is x (M, K) times the transpose of w (N, K), plus the bias (N) if there is one. */
static void gemm(const cm_array *x, const cm_array *w, const float *bias, float *y, int64_t tile) {
    int64_t m = x->sizes[0], k = x->sizes[1], n = w->sizes[0];
    const float *rows = x->data, *weights = w->data;
    for (int64_t first = 0; first < n; first += tile)
        for (int64_t i = 0; i < m; i++)
            for (int64_t j = first; j < first + tile && j < n; j++) {
                float sum = bias ? bias[j] : 0;
                for (int64_t p = 0; p < k; p++) sum += rows[i * k + p] * weights[j * k + p];
                y[i * n + j] = sum;
            }
}

static void relu(const float *x, float *y, int64_t count) {
    for (int64_t i = 0; i < count; i++) y[i] = x[i] < 0 ? 0 : x[i];
}

static cm_status run(cm_device *device, const cm_task *task, cm_storage *const slots[]) {
    const struct state *state = cm_device_state(device);
    cm_array x = cm_task_input(task, slots, 0), w = cm_task_input(task, slots, 1);
    cm_array y = cm_task_output(task, slots, 0);
    if (is_gemm(cm_task_request(task)))
        gemm(&x, &w, cm_task_input(task, slots, 2).data, y.data, state->tile);
    else
        relu(x.data, y.data, y.count);
    return CM_OK;
}

static const cm_provider provider = {
    .version = CM_PROVIDER_VERSION,
    .name = "example",
    .operators = CM_NAMES("Gemm", "Relu"),
    .dtypes = (const cm_dtype[]){CM_F32, CM_NO_DTYPE},
    .options = CM_NAMES("tile"),
    .describe = describe,
    .open = open_device,
    .close = close_device,
    .takes = takes,
    .run = run,
};

CM_PLUGIN(registry) {
    return cm_registry_add(registry, &provider);
}
