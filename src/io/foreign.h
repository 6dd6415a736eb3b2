/* Telling a user what a file is, when it is not what they took it for. Every reader asks here. */
#ifndef CM_IO_FOREIGN_H
#define CM_IO_FOREIGN_H

#include "base/file.h"

/* So many of a file's first bytes are enough. */
enum { CM_TELLING_BYTES = 512 };

/* Such as "a Git LFS pointer", by the first bytes; NULL if they are not known. */
const char *cm_recognize_file(cm_bytes contents);

/* Whether it is what a download leaves in place of a file: a Git LFS pointer or an HTML page. */
bool cm_is_stand_in(cm_bytes contents);

/* Raises "'PATH' is not WANTED", and says what it is if that is known. */
cm_status cm_refuse_foreign(const char *path, cm_bytes contents, const char *wanted);

/* Raises "'PATH' is cut off", with how that shows and what to do. */
cm_status cm_refuse_cut_off(const char *path, const char *format, ...) CM_PRINTF_(2, 3);

/* As cm_read_file, for a file that `is_it` knows by its first bytes. One of another kind, or of
 * over `most` bytes, is refused with little of it read. */
cm_status cm_read_file_as(const char *path, const char *wanted, bool (*is_it)(cm_bytes start),
                          size_t most, cm_bytes *contents);

/* Text without its UTF-8 byte-order mark. */
cm_bytes cm_skip_order_mark(cm_bytes text);

/* The text of a file that must hold a JSON object or array, as far as its start shows, in at
 * most 1 GiB. It lasts as long as the current scope. */
cm_status cm_read_json_text(const char *path, const char *wanted, cm_bytes *text);

#endif
