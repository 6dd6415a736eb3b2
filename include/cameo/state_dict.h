/* A module's variables by their PyTorch paths, and safetensors files of them. */
#ifndef CAMEO_STATE_DICT_H
#define CAMEO_STATE_DICT_H

#include <cameo/module.h>

/* ---- Files of named tensors ---- */

/* The tensors in the order of the file's header, on the host. The list ends in a NULL name, is
 * empty on failure, and lasts as long as the current scope. */
CM_API const cm_named *cm_read_safetensors(const char *path);

typedef struct cm_save_options {
    size_t struct_size;
    cm_dtype dtype; /* what floats are written as, such as CM_F16; by default their own types */
    char end_;
} cm_save_options;

#define CM_SAVE_(function, a, b, ...) function(a, b, CM_OPTIONS_(cm_save_options, __VA_ARGS__))

/* `tensors` ends in a NULL name. They go out one at a time, and the file is replaced atomically. */
#define cm_write_safetensors(...) \
    CM_SAVE_(cm_write_safetensors_with, __VA_ARGS__, CM_SIZED_(cm_save_options))
CM_API cm_status cm_write_safetensors_with(const char *path, const cm_named tensors[],
                                           const cm_save_options *options);

/* ---- Modules ---- */

/* Writes cm_variables: the parameters and buffers, with a tied one under its first path. Without a
 * `dtype`, weights in small storage are written as they are stored: see docs/storage.md. */
#define cm_save_state(...) CM_SAVE_(cm_save_state_with, __VA_ARGS__, CM_SIZED_(cm_save_options))
CM_API cm_status cm_save_state_with(cm_module *module, const char *path,
                                    const cm_save_options *options);

/* Lists that end in NULL, and last as long as the current scope. */
typedef struct cm_load_report {
    const char *const *missing;    /* paths of the module that were given no value */
    const char *const *unexpected; /* keys that the module has no path for */
    uint64_t reserved_[4];
} cm_load_report;

typedef struct cm_load_options {
    size_t struct_size;
    const char *prefix; /* what the keys have in front of the module's paths, such as "encoder." */
    bool allow_missing, allow_unexpected; /* either is otherwise an error */
    cm_load_report *report;               /* filled in even when that error is raised */
    char end_;
} cm_load_options;

#define CM_LOAD_(function, module, from, ...) \
    function(module, from, CM_OPTIONS_(cm_load_options, __VA_ARGS__))

/* Assigns to all the variables that the file has values for or, on failure, to none. Shapes must
 * match; floats take each variable's own type, and its device. A tied variable may be under any of
 * its paths, and must be the same under each. */
#define cm_load_state(...) CM_LOAD_(cm_load_state_with, __VA_ARGS__, CM_SIZED_(cm_load_options))
CM_API cm_status cm_load_state_with(cm_module *module, const char *path,
                                    const cm_load_options *options);

/* The same from a list that ends in a NULL name: another module's cm_variables, or a file's tensors
 * once they are renamed or transposed. */
#define cm_set_state(...) CM_LOAD_(cm_set_state_with, __VA_ARGS__, CM_SIZED_(cm_load_options))
CM_API cm_status cm_set_state_with(cm_module *module, const cm_named tensors[],
                                   const cm_load_options *options);

#endif
