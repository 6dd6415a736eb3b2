/* Checkpoints: a model's variables, properties of your own and, if asked, all else that a run needs
 * to go on bit for bit. The file is safetensors, with a version and a checksum. cm_fit writes and
 * resumes them by itself; by hand it is:
 *
 *     cm_checkpoint *checkpoint = cm_checkpoint_new(net, .optimizer = adamw, .random = true);
 *     cm_set_int_property(checkpoint, "epoch", 3);
 *     cm_checkpoint_save(checkpoint, "run.safetensors");
 *     ...
 *     cm_checkpoint_restore(cm_checkpoint_open("run.safetensors"), net,
 *                           .optimizer = adamw, .random = true);
 *
 * See docs/checkpoints.md. */
#ifndef CAMEO_CHECKPOINT_H
#define CAMEO_CHECKPOINT_H

#include <cameo/data.h>
#include <cameo/optimizer.h>

typedef struct cm_checkpoint cm_checkpoint;

/* What is taken or restored besides the parameters and buffers. */
typedef struct cm_checkpoint_options {
    size_t struct_size;
    cm_optimizer *optimizer; /* with its rate, schedule and loss scale, but not its options */
    cm_loader *loader;       /* its place in its epoch */
    bool random;             /* the generator of random.h */
    char end_;
} cm_checkpoint_options;

/* Holds the values of this moment, whatever training does afterwards. */
#define cm_checkpoint_new(...) CM_CHECKPOINT_NEW_(__VA_ARGS__, CM_SIZED_(cm_checkpoint_options))
#define CM_CHECKPOINT_NEW_(module, ...) \
    cm_checkpoint_new_with(module, CM_OPTIONS_(cm_checkpoint_options, __VA_ARGS__))
CM_API cm_checkpoint *cm_checkpoint_new_with(cm_module *module,
                                             const cm_checkpoint_options *options);

/* Replaces the file atomically: after a kill or a full disk, the earlier one is whole. */
CM_API cm_status cm_checkpoint_save(cm_checkpoint *checkpoint, const char *path);

/* It needs no model. A file that is damaged, or of a later version, is refused. */
CM_API cm_checkpoint *cm_checkpoint_open(const char *path);

/* Restores the module and what the options name: all of it or, if any part is absent or does not
 * fit, none. */
#define cm_checkpoint_restore(...) \
    CM_CHECKPOINT_RESTORE_(__VA_ARGS__, CM_SIZED_(cm_checkpoint_options))
#define CM_CHECKPOINT_RESTORE_(checkpoint, module, ...) \
    cm_checkpoint_restore_with(checkpoint, module, CM_OPTIONS_(cm_checkpoint_options, __VA_ARGS__))
CM_API cm_status cm_checkpoint_restore_with(cm_checkpoint *checkpoint, cm_module *module,
                                            const cm_checkpoint_options *options);

/* ---- Properties. Names and strings are UTF-8. ---- */

typedef enum cm_property_type {
    CM_NO_PROPERTY,
    CM_INT_PROPERTY,
    CM_FLOAT_PROPERTY,
    CM_STRING_PROPERTY
} cm_property_type;

/* Each replaces a property of that name, whatever its type. A NULL string removes it. */
CM_API cm_status cm_set_int_property(cm_checkpoint *checkpoint, const char *name, int64_t value);
CM_API cm_status cm_set_float_property(cm_checkpoint *checkpoint, const char *name, double value);
CM_API cm_status cm_set_string_property(cm_checkpoint *checkpoint, const char *name,
                                        const char *value);

/* It is an error if there is none of that name and type. A string lasts as long as the current
 * scope. */
CM_API int64_t cm_int_property(cm_checkpoint *checkpoint, const char *name);
CM_API double cm_float_property(cm_checkpoint *checkpoint, const char *name);
CM_API const char *cm_string_property(cm_checkpoint *checkpoint, const char *name);

CM_API cm_property_type cm_property_type_of(cm_checkpoint *checkpoint, const char *name);
/* The list ends in NULL, is empty on failure, and lasts as long as the current scope. */
CM_API const char *const *cm_property_names(cm_checkpoint *checkpoint);

#endif
