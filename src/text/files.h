/* The files of a model's folder, as huggingface.co publishes it. Paths and contents last as long as
 * the current scope. */
#ifndef CM_TEXT_FILES_H
#define CM_TEXT_FILES_H

#include "io/foreign.h"

/* A folder's root and its onnx/, each ending in '/', in the order to look in them. */
typedef struct cm_model_folder {
    const char *places[2], *root;
    bool is_one_file; /* it was named by a file in it */
} cm_model_folder;

/* `path` is the root, its onnx/, or a file in either. The one that it names comes first. */
cm_status cm_open_folder(const char *path, cm_model_folder *folder);

/* NULL if there is none, or on failure. */
const char *cm_find_in(const cm_model_folder *folder, const char *name);

/* Raises "the folder ... has no `name`", with what to do about it if its other files tell. */
cm_status cm_raise_missing(const cm_model_folder *folder, const char *name);

#endif
