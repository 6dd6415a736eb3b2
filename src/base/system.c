#include "base/system.h"

#include <sched.h>
#include <sys/ioctl.h>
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

int cm_core_count(void) {
    cpu_set_t allowed;
    if (!sched_getaffinity(0, sizeof allowed, &allowed)) return CPU_COUNT(&allowed);
    long online = sysconf(_SC_NPROCESSORS_ONLN);
    return online > 0 ? (int)online : 1;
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
