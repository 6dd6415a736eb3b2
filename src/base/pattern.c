#include "base/pattern.h"

#include <string.h>

/* After a mismatch only the last star needs to take more, so the time is at worst a product. */
static bool matches(const char *pattern, const char *name, const char *end) {
    const char *after_star = NULL, *resume = name;
    while (name < end) {
        if (*pattern == '*') {
            after_star = ++pattern;
            resume = name;
        } else if (*pattern == '?' || *pattern == *name) {
            pattern++;
            name++;
        } else if (after_star) {
            pattern = after_star;
            name = ++resume;
        } else {
            return false;
        }
    }
    return !pattern[strspn(pattern, "*")];
}

bool cm_matches(const char *pattern, const char *name) {
    return matches(pattern, name, name + strlen(name));
}

size_t cm_matching_start(const char *pattern, const char *path, char separator) {
    for (size_t length = 1; path[length - 1]; length++)
        if ((!path[length] || path[length] == separator) && matches(pattern, path, path + length))
            return length;
    return 0;
}

bool cm_is_among(const char *name, const char *const list[]) {
    while (*list && strcmp(name, *list) != 0) list++;
    return *list;
}
