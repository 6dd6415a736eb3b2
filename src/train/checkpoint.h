/* A checkpoint in memory. checkpoint.c moves state into and out of one, checkpoint_file.c saves and
 * opens it, and properties.c keeps what users add. docs/checkpoints.md has the format. */
#ifndef CM_TRAIN_CHECKPOINT_H
#define CM_TRAIN_CHECKPOINT_H

#include "base/object.h"

#include <cameo/checkpoint.h>

#include <jansson.h>

/* The name of every tensor that is not the model's starts with this. */
#define CM_RESERVED "cameo/"

struct cm_checkpoint {
    cm_object object;
    CM_VECTOR(cm_named) tensors; /* values, on the host */
    bool is_sorted;
    json_t *metadata; /* strings */
    char *path;       /* of the file that it was read from, or NULL */
};

extern const cm_class cm_checkpoint_class;

cm_checkpoint *cm_checkpoint_empty(void);

/* Keeps the present value of `x`, or of each in a list, under the prefix and its name. The list's
 * variables keep their small storage. */
cm_status cm_checkpoint_add(cm_checkpoint *checkpoint, const char *prefix, const char *name,
                            cm_tensor *x);
cm_status cm_checkpoint_add_all(cm_checkpoint *checkpoint, const char *prefix,
                                const cm_named list[]);

/* Puts the tensors in the order of their names' bytes. */
void cm_checkpoint_sort(cm_checkpoint *checkpoint);

/* Borrowed, or NULL if there is none. */
cm_tensor *cm_checkpoint_find(cm_checkpoint *checkpoint, const char *name);

/* Those under a prefix, without it; the model's if that is "". The list lasts as long as the
 * current scope and the checkpoint. NULL on failure. */
const cm_named *cm_checkpoint_section(const cm_checkpoint *checkpoint, const char *prefix);

/* An entry of the metadata. Getting gives "" for one that is absent. */
const char *cm_checkpoint_note(const cm_checkpoint *checkpoint, const char *key);
cm_status cm_checkpoint_set_note(cm_checkpoint *checkpoint, const char *key, const char *text);

#endif
