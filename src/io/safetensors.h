/* Safetensors files together with their metadata, an object of strings. */
#ifndef CM_IO_SAFETENSORS_H
#define CM_IO_SAFETENSORS_H

#include <cameo/module.h>

#include <jansson.h>

/* Adds the file's metadata to `metadata`, which may be NULL. Its values need not be strings. */
cm_status cm_read_annotated(const char *path, const cm_named **tensors, json_t *metadata);

/* `floats` and `metadata` may be zero. What it opens lasts as long as the current scope. */
cm_status cm_write_annotated(const char *path, const cm_named tensors[], cm_dtype floats,
                             json_t *metadata);

#endif
