/* unload LIBRARY: a host that closes the library, as it might a plug-in, while the library's
 * workers wait for more, and before a thread that has used it ends. */
#include <cameo/cameo.h>

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#define FIND(name)                \
    __typeof__(&name) its_##name; \
    memcpy(&its_##name, &(void *){dlsym(library, #name)}, sizeof its_##name)

static void *multiply_and_close(void *library) {
    FIND(cm_set_threads);
    FIND(cm_scope_begin);
    FIND(cm_scope_end);
    FIND(cm_full);
    FIND(cm_matmul);
    its_cm_set_threads(2);
    cm_scope scope = its_cm_scope_begin();
    cm_tensor *x = its_cm_full(CM_F32, (cm_shape){2, {{200}, {200}}}, 1);
    its_cm_matmul(x, x);
    return its_cm_scope_end(scope) || dlclose(library) ? library : NULL;
}

int main(int count, char *arguments[]) {
    void *library = count == 2 ? dlopen(arguments[1], RTLD_NOW) : NULL, *failed;
    if (!library) {
        fputs("the library did not load\n", stderr);
        return 1;
    }
    pthread_t thread;
    if (pthread_create(&thread, NULL, multiply_and_close, library) ||
        pthread_join(thread, &failed) || failed)
        return 1;
    return puts("1..1\nok 1 - a thread outlives dlclose") < 0;
}
