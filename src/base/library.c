#include "base/library.h"

#include <dlfcn.h>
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

int64_t cm_process_id(void) {
    return getpid();
}
