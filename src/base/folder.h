/* Paths and folders. Text and lists last as long as the current scope, and are NULL on failure. */
#ifndef CM_BASE_FOLDER_H
#define CM_BASE_FOLDER_H

#include "base/object.h"

char *cm_format(const char *format, ...) CM_PRINTF_(1, 2);

/* "b" and "a/" of "a/b"; "b" and "./" of "b". */
const char *cm_base_name(const char *path);
const char *cm_folder_of(const char *path);

/* The library's own folder among the user's caches, ending in '/'. It need not exist. */
const char *cm_cache_folder(void);

/* With its parents. It may exist. */
cm_status cm_make_folder(const char *path);

/* The names in a folder, ending in NULL. One that cannot be read counts as empty. */
const char *const *cm_list_folder(const char *path);

bool cm_exists(const char *path);
/* For tidying, where a failure harms nothing. The second takes a file or an empty folder. */
void cm_try_create(const char *path);
bool cm_try_remove(const char *path);

/* Until the current scope ends, others who ask for this folder wait, where the system allows. */
void cm_lock_folder(const char *path);
/* Has renames so far outlast a power cut, where the system allows. */
void cm_sync_folder(const char *path);

/* The real path of a file that `owner`, another file, names as `location`. It must lie in the
 * owner's folder or below, or else beside the file that `owner` is a link to. */
const char *cm_find_beside(const char *owner, const char *location);

#endif
