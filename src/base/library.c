#include "base/library.h"

#include "base/folder.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

cm_symbol *cm_library_function(const char *library, const char *name, cm_status status) {
    void *handle = dlopen(library, RTLD_NOW | RTLD_LOCAL);
    void *address = handle ? dlsym(handle, name) : NULL;
    if (!address) {
        const char *cause = dlerror();
        cm_fail(status, "%s", cause ? cause : library);
        if (handle) dlclose(handle);
    }
    /* C has no cast from an object pointer to a function pointer. */
    cm_symbol *function;
    memcpy(&function, &address, sizeof function);
    return function;
}

/* dladdr would give the path as it was asked for, which may be relative. */
const char *cm_library_path(void) {
    uintptr_t here = (uintptr_t)cm_library_path;
    FILE *maps = fopen("/proc/self/maps", "re");
    const char *found = NULL;
    char *line = NULL;
    for (size_t capacity = 0; maps && !found && getline(&line, &capacity, maps) > 0;) {
        char *rest, *path = strchr(line, '/');
        uintmax_t first = strtoumax(line, &rest, 16), end = strtoumax(rest + 1, NULL, 16);
        if (path && first <= here && here < end)
            found = cm_format("%.*s", (int)strcspn(path, "\n"), path);
    }
    free(line);
    if (maps) fclose(maps);
    return found;
}

const char *cm_environment(const char *name) {
    const char *value = secure_getenv(name);
    return value && *value ? value : NULL;
}

static int64_t process;

static void ask_for_id(void) {
    process = getpid();
}

static void follow_forks(void) {
    if (!pthread_atfork(NULL, NULL, ask_for_id)) ask_for_id();
}

/* Every call to a device asks, and a system call takes microseconds in some containers. */
int64_t cm_process_id(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, follow_forks);
    return process ? process : getpid();
}
