/* Cameo's side of export.py: exports the example's ResNet-18 several times, and prints JSON. */
#define main run_example
int main(int count, char **arguments);
#include "../examples/resnet.c" // NOLINT(bugprone-suspicious-include)
#undef main

#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static double sync_seconds;

/* Stands in for the C library's, to time it. */
int fsync(int fd) {
    double start = now();
    int result = (int)syscall(SYS_fsync, fd);
    sync_seconds += now() - start;
    return result;
}

static long long peak_bytes(void) {
    long long bytes = 0;
    FILE *status = fopen("/proc/self/status", "r");
    for (char line[200]; status && fgets(line, sizeof line, status);)
        if (!strncmp(line, "VmHWM:", 6)) bytes = 1024 * strtoll(line + 6, NULL, 10);
    if (status) fclose(status);
    return bytes;
}

/* Without this, an export could hide in what making the weights took for a moment. */
static bool forget_peak(void) {
    malloc_trim(0);
    FILE *control = fopen("/proc/self/clear_refs", "w");
    if (control) fputs("5", control);
    return control && !fclose(control) && peak_bytes();
}

int main(int count, char **arguments) {
    if (count != 3) {
        fputs("usage: export MODEL.onnx RUNS\n", stderr);
        return 2;
    }
    cm_scope scope = cm_scope_begin(), making = cm_scope_begin();
    cm_module *net = cm_scope_return(making, new_resnet());
    long long weights = 0;
    for (const cm_named *named = cm_variables(net); named->name; named++)
        weights += cm_stored_bytes(named->tensor);
    if (!forget_peak()) cm_fail(CM_ERROR_UNSUPPORTED, "this system cannot measure peak memory");
    long long before = peak_bytes();
    for (long left = strtol(arguments[2], NULL, 10); left > 0 && !cm_scope_status(); left--) {
        remove(arguments[1]);
        sync_seconds = 0;
        double start = now();
        cm_export(net, arguments[1],
                  CM_INPUTS(CM_INPUT("images", CM_F32, CM_SHAPE("batch", 3, 224, 224))));
        double seconds = now() - start;
        printf("{\"seconds\": %.6f, \"sync\": %.6f, \"weights\": %lld, \"extra\": %lld}\n",
               seconds - sync_seconds, sync_seconds, weights, peak_bytes() - before);
    }
    if (!cm_scope_end(scope)) return 0;
    fprintf(stderr, "export: %s\n", cm_last_error());
    return 1;
}
