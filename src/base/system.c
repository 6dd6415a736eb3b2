#include "base/system.h"

#include "base/quota.h"

#include <dirent.h>
#include <math.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define TEXT_(number) #number
#define TEXT(number) TEXT_(number)

const char *cm_version(void) {
    return TEXT(CM_VERSION_MAJOR) "." TEXT(CM_VERSION_MINOR) "." TEXT(CM_VERSION_PATCH);
}

double cm_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static int allowed_cores(void) {
    cpu_set_t allowed;
    if (!sched_getaffinity(0, sizeof allowed, &allowed)) return CPU_COUNT(&allowed);
    long online = sysconf(_SC_NPROCESSORS_ONLN);
    return online > 0 ? (int)online : 1;
}

int cm_core_count(void) {
    static _Atomic double quota;
    if (quota == 0) quota = cm_cpu_quota("");
    return (int)fmin(allowed_cores(), ceil(quota));
}

cm_text cm_feature_names(void) {
    cm_text names = {0};
#if defined(__x86_64__)
#define FEATURE(name) cm_append(&names, "%s", __builtin_cpu_supports(name) ? " " name : "")
    cm_append(&names, "sse2");
    FEATURE("sse4.1"), FEATURE("sse4.2"), FEATURE("avx"), FEATURE("avx2"), FEATURE("fma");
    FEATURE("avx512f"), FEATURE("avx512vl"), FEATURE("avx512bw"), FEATURE("avx512dq");
    FEATURE("avx512vnni"), FEATURE("avx512bf16");
#elif defined(__aarch64__)
    cm_append(&names, "neon");
#endif
    return names;
}

bool cm_has_feature(const char *name) {
    cm_text all = {0}, wanted = {0};
    cm_append(&all, " %s ", cm_feature_names().chars);
    cm_append(&wanted, " %s ", name);
    return strstr(all.chars, wanted.chars);
}

/* What follows the colon in the first line of a file that starts with `key`. */
static cm_text look_up(const char *path, const char *key) {
    cm_text value = {0};
    FILE *file = fopen(path, "re");
    for (char line[256]; file && !value.length && fgets(line, sizeof line, file);) {
        const char *text = strchr(line, ':');
        if (!text || strncmp(line, key, strlen(key)) != 0) continue;
        text += strspn(text, ": \t");
        cm_append(&value, "%.*s", (int)strcspn(text, "\n"), text);
    }
    if (file) fclose(file);
    return value;
}

cm_text cm_processor_name(void) {
    return look_up("/proc/cpuinfo", "model name");
}

static uint64_t bytes_in(const char *path, const char *key) {
    return strtoull(look_up(path, key).chars, NULL, 10) * 1024;
}

cm_host_memory cm_host_memory_now(void) {
    return (cm_host_memory){bytes_in("/proc/meminfo", "MemTotal"),
                            bytes_in("/proc/meminfo", "MemAvailable"),
                            bytes_in("/proc/self/status", "VmRSS")};
}

bool cm_shows_gpu(const char *devices) {
    static const char *const prefixes[] = {"dri",  "nvidia", "nvhost", "nvgpu",  "dxg",
                                           "kgsl", "mali",   "pvr",    "galcore"};
    DIR *folder = opendir(devices);
    bool found = !folder;
    for (const struct dirent *file; !found && (file = readdir(folder));)
        for (size_t i = 0; i < sizeof prefixes / sizeof *prefixes; i++)
            found |= !strncmp(file->d_name, prefixes[i], strlen(prefixes[i]));
    if (folder) closedir(folder);
    return found;
}

bool cm_is_terminal(FILE *stream) {
    return isatty(fileno(stream));
}

int cm_terminal_columns(FILE *stream) {
    struct winsize window;
    return !ioctl(fileno(stream), TIOCGWINSZ, &window) && window.ws_col ? window.ws_col : 80;
}

void cm_yield(void) {
    sched_yield();
}

void cm_want_huge_pages(void *memory, size_t bytes) {
    size_t skipped = -(uintptr_t)memory & (CM_HUGE_PAGE - 1);
    if (bytes < skipped + CM_HUGE_PAGE) return;
    madvise((char *)memory + skipped, (bytes - skipped) / CM_HUGE_PAGE * CM_HUGE_PAGE,
            MADV_HUGEPAGE);
}
