#include "vulkan/harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

bool is_validated(void) {
    return !getenv("CAMEO_TEST_WITHOUT_VALIDATION");
}

#if HAS_VULKAN
static void reject(const char *message) {
    fprintf(stderr, "%s\n", message);
    _exit(EXIT_INVALID);
}

/* Mesa 22.3 serves a shader from its cache whatever vector width it was compiled for. */
static void separate_cache(void) {
    const char *width = getenv("LP_NATIVE_VECTOR_WIDTH");
    if (!width || !strcmp(width, "256")) return;
    const char *base = getenv("MESA_SHADER_CACHE_DIR"), *home = getenv("HOME");
    char path[4096];
    if (base)
        snprintf(path, sizeof path, "%s-%s", base, width);
    else
        snprintf(path, sizeof path, "%s/.cache/mesa-width-%s", home ? home : ".", width);
    setenv("MESA_SHADER_CACHE_DIR", path, true);
}

void prepare_vulkan(int mode) {
    if (is_validated()) cm_vk_hooks.on_message = reject;
    /* Recent releases of the layer see a shader's reads and writes only when asked to. */
    setenv("VK_LAYER_SYNCVAL_SHADER_ACCESSES_HEURISTIC", "1", true);
    setenv("CAMEO_VULKAN_STAGING", mode == AS_GPU ? "1" : "0", true);
    setenv("CAMEO_VULKAN_GPU_KERNELS", mode == AS_GPU ? "1" : "0", true);
    if (mode == AS_GPU && getenv("CAMEO_TEST_WIDE")) setenv("LP_NATIVE_VECTOR_WIDTH", "512", false);
    separate_cache();
    setenv("CAMEO_VULKAN_NO_CACHE", "1", false);
}

cm_device *open_vulkan(int mode) {
    const char *chosen = getenv("CAMEO_TEST_DEVICE");
    prepare_vulkan(mode);
    const cm_vk_instance *instance = cm_vk_instance_get();
    ck_assert_msg(instance, "%s", cm_last_error());
    char name[32];
    snprintf(name, sizeof name, "vulkan:%zu", instance->adapters.count - 1);
    cm_device *device = cm_device_open(chosen ? chosen : name);
    assert_ok();
    const cm_vk_device *state = state_of(device);
    ck_assert_msg(chosen || !state->is_gpu, "lavapipe is not installed");
    ck_assert(state->is_gpu || state->cooperates == (mode == AS_GPU));
    ck_assert(state->is_gpu || !state->blank->mapped == (mode == AS_GPU));
    const char *width = getenv("LP_NATIVE_VECTOR_WIDTH");
    ck_assert(state->is_gpu || !width ||
              state->features.subgroup_size == strtoul(width, NULL, 10) / 32);
    ck_assert(!getenv("CAMEO_TEST_MATRICES") || state->features.matrices || state->switches.basic ||
              state->switches.no_matrices);
    return device;
}
#else
cm_device *open_vulkan(int mode) {
    (void)mode;
    ck_abort_msg("this test needs Vulkan: see support/built.h");
    return NULL;
}
#endif

cm_tensor *noise(cm_shape shape) {
    return cm_sub(cm_mul(cm_rand(shape), cm_scalar(2)), cm_scalar(1));
}

cm_tensor *indices(cm_shape shape, int64_t limit) {
    return cm_cast(cm_mul(cm_rand(shape), cm_scalar((double)limit)), CM_I64);
}

cm_tensor *const *all_to(cm_tensor *const tensors[], cm_device *device) {
    int count = cm_list_length(tensors);
    cm_tensor **copies = cm_temporary((size_t)count + 1, sizeof *copies);
    for (int i = 0; i < count; i++) copies[i] = cm_to(tensors[i], device);
    return copies;
}

void check_agreement(cm_device *vulkan, cm_tensor *actual, cm_tensor *expected, double tolerance,
                     const char *label, const char *file, int line) {
    check_close(actual, expected, tolerance, label, file, line);
    ck_assert_msg(cm_device_of(cm_at(actual, 0)) == vulkan, "%s did not run on Vulkan", label);
}

int status_of_child(void (*body)(void)) {
    fflush(NULL);
    pid_t child = fork();
    ck_assert(child >= 0);
    if (!child) {
        body();
        exit(EXIT_SUCCESS);
    }
    int status;
    ck_assert(waitpid(child, &status, 0) == child);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}
