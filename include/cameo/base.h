/* The version, the thread count, and the conventions that the other headers share.
 *
 * Options. A call such as `cm_adamw(net, 1e-3, .no_decay = true)` is a macro over an exported
 * function, here `cm_adamw_with`, that takes a pointer to an options struct, or NULL. A field left
 * at zero takes its default. Without the macro, set `size` to CM_OPTIONS_SIZE of the struct; later
 * releases use it to tell which fields a program knows.
 *
 * Lists end in NULL. Names that end in an underscore are not for direct use. */
#ifndef CAMEO_BASE_H
#define CAMEO_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CM_VERSION_MAJOR 0
#define CM_VERSION_MINOR 1
#define CM_VERSION_PATCH 0

#ifdef __cplusplus
#define CM_LINKAGE_ extern "C"
#else
#define CM_LINKAGE_
#endif

#ifdef __GNUC__
#define CM_API CM_LINKAGE_ __attribute__((visibility("default")))
#define CM_PRINTF_(text, first) __attribute__((format(printf, text, first)))
#else
#define CM_API CM_LINKAGE_
#define CM_PRINTF_(text, first)
#endif

#define CM_OPTIONS_SIZE(type) offsetof(type, end_)
#define CM_SIZED_(type) .size = CM_OPTIONS_SIZE(type)

/* A list of strings that lasts to the end of the enclosing block. */
#define CM_NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

/* The version of the library in use, as "major.minor.patch". */
CM_API const char *cm_version(void);

/* Sets how many threads CPU kernels use, for the whole process. Zero restores the default: the
 * cores that the process may run on, or its container's quota of them, rounded up. Results do not
 * depend on it. */
CM_API void cm_set_threads(int count);
CM_API int cm_threads(void);

#endif
