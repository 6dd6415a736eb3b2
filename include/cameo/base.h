/* The version, the thread count, and the conventions that the other headers share.
 *
 * Options. A call such as `cm_adamw(net, 1e-3, .no_decay = true)` is a macro over an exported
 * function, here `cm_adamw_with`, that takes a pointer to an options struct, or NULL. A field left
 * at zero takes its default, and one that the call has no use for is an error. Without the macro,
 * set `struct_size` to CM_OPTIONS_SIZE of the struct, which tells the fields that a program knows.
 *
 * Lists end in NULL, or in an element whose name is NULL. On failure a list of such elements is
 * empty, and any other is NULL unless its function says otherwise.
 *
 * What stays. A program that includes <cameo/cameo.h> or <cameo/mpi.h> works with every later
 * release. Those may add values to enums, move a declaration between the other headers, and reword
 * messages. Names that end in an underscore are not for direct use; leave such fields at zero. */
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
#define CM_SIZED_(type) .struct_size = CM_OPTIONS_SIZE(type)
/* After `end_`, the compiler objects to an argument that has no name. */
#define CM_OPTIONS_(type, ...) (&(type){.end_ = 0, __VA_ARGS__})
#define CM_GIVEN_(type, ...) (&(type){CM_SIZED_(type), .end_ = 0, __VA_ARGS__})

/* An option that is absent by default, and for which zero is a value: `= CM_SOME(0)`. */
typedef struct cm_optional_int {
    int64_t value;
    bool is_set;
} cm_optional_int;

#define CM_SOME(value) \
    { value, true }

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
