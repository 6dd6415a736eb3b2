/* Reading whole files, and replacing them atomically. Errors name the file and the cause. */
#ifndef CM_BASE_FILE_H
#define CM_BASE_FILE_H

#include "base/object.h"

#include <stdio.h>

typedef struct cm_bytes {
    const uint8_t *data;
    size_t size;
} cm_bytes;

/* The contents last as long as the current scope. Pipes work too. */
cm_status cm_read_file(const char *path, cm_bytes *contents);

/* A new file beside the one that it is to replace. Unless committed, it is removed when the
 * current scope ends. */
typedef struct cm_writer cm_writer;

/* NULL on failure. */
cm_writer *cm_writer_open(const char *path);
/* A failure is kept for cm_writer_commit to report. */
void cm_write(cm_writer *writer, const void *bytes, size_t size);
/* Syncs the new file and moves it into place. */
cm_status cm_writer_commit(cm_writer *writer);

#endif
