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

/* The same, unless the file has more than `most` bytes: then `*is_whole` is false, and the contents
 * are only its start. */
cm_status cm_read_file_within(const char *path, size_t most, cm_bytes *contents, bool *is_whole);

/* A regular file to read parts of, open until the current scope ends. NULL on failure. */
typedef struct cm_reader cm_reader;
cm_reader *cm_reader_open(const char *path, uint64_t *size);
cm_status cm_read_at(cm_reader *reader, uint64_t offset, void *bytes, size_t size);

/* The same for many parts, on all threads. */
typedef struct cm_file_piece {
    uint64_t offset;
    size_t size;
    void *memory;
} cm_file_piece;
cm_status cm_read_pieces(cm_reader *reader, const cm_file_piece items[], size_t count);

bool cm_is_regular_file(const char *path);

/* Fails for a pipe, a socket or a device. It is for what is found in a folder, and not named by the
 * caller: reading that could wait for ever. */
cm_status cm_refuse_special_file(const char *path);

/* A new file beside the one that it is to replace. Unless committed, it is removed when the
 * current scope ends. */
typedef struct cm_writer cm_writer;

/* NULL on failure. */
cm_writer *cm_writer_open(const char *path);
/* A failure is kept for cm_writer_commit to report. */
void cm_write(cm_writer *writer, const void *bytes, size_t size);
/* Syncs the new file and moves it into place. */
cm_status cm_writer_commit(cm_writer *writer);

/* The first half of that, after which the new file can be read at cm_writer_draft. */
cm_status cm_writer_sync(cm_writer *writer);
const char *cm_writer_draft(const cm_writer *writer);
/* The file to be replaced, with links followed. */
const char *cm_writer_target(const cm_writer *writer);
/* Gives the new file the permissions of another writer's. */
void cm_writer_imitate(cm_writer *writer, const cm_writer *other);

/* Removes a file if it is the draft of a writer whose process has died. `folder` ends in '/'. */
void cm_remove_if_abandoned(const char *folder, const char *name);

#endif
