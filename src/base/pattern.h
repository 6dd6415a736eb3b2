/* Patterns that choose among names, as a shell's do among files. */
#ifndef CM_BASE_PATTERN_H
#define CM_BASE_PATTERN_H

#include <cameo/base.h>

/* Whether the whole name matches. `*` stands for any text, and `?` for any one byte. */
bool cm_matches(const char *pattern, const char *name);

/* The length of the shortest start of `path` that matches, and that is all of it or is followed by
 * `separator`. Zero if there is none. */
size_t cm_matching_start(const char *pattern, const char *path, char separator);

/* Whether the name is in a list that ends in NULL. */
bool cm_is_among(const char *name, const char *const list[]);

#endif
