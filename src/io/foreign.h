/* Telling a user what a file is, when it is not what they took it for. */
#ifndef CM_IO_FOREIGN_H
#define CM_IO_FOREIGN_H

#include "base/file.h"

/* Such as "a Git LFS pointer", by the first bytes; NULL if they are not known. */
const char *cm_recognize_file(cm_bytes contents);

/* Raises "'PATH' is not WANTED", and says what it is if that is known. */
cm_status cm_refuse_foreign(const char *path, cm_bytes contents, const char *wanted);

#endif
