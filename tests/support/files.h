/* Writing files for a test, and looking at what it has written. */
#ifndef TESTS_SUPPORT_FILES_H
#define TESTS_SUPPORT_FILES_H

#include "base/file.h"

void save_bytes(const char *path, const void *bytes, size_t size);

/* They last as long as the current scope. */
cm_bytes contents(const char *path);
bool file_holds(const char *path, cm_bytes expected);

/* How many of a folder's entries have `text` in their names. */
int entry_count(const char *folder, const char *text);

#endif
