#include "base/quota.h"

#include <limits.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LINE = PATH_MAX, MOST_FIELDS = 24 };

static FILE *open_in(const char *folder, const char *name) {
    char path[PATH_MAX];
    int length = snprintf(path, sizeof path, "%s/%s", folder, name);
    return length < (int)sizeof path ? fopen(path, "re") : NULL;
}

static bool has_word(const char *list, const char *word) {
    for (size_t length; *list; list += length + (list[length] == ',')) {
        length = strcspn(list, ",");
        if (length == strlen(word) && !strncmp(list, word, length)) return true;
    }
    return false;
}

/* The number at `place` in a file of one line, or 0. */
static double number_in(const char *folder, const char *name, int place) {
    char line[64] = "", *at = line;
    FILE *file = open_in(folder, name);
    if (!file) return 0;
    bool has_line = fgets(line, sizeof line, file);
    fclose(file);
    double number = 0;
    for (int i = 0; has_line && i <= place; i++) number = (double)strtoll(at, &at, 10);
    return number;
}

/* No limit is written as "max" in the second version, and as -1 in the first. */
static double quota_of(const char *folder, bool is_unified) {
    double time = number_in(folder, is_unified ? "cpu.max" : "cpu.cfs_quota_us", 0);
    if (time <= 0) return INFINITY;
    double period = number_in(folder, is_unified ? "cpu.max" : "cpu.cfs_period_us", is_unified);
    // NOLINTNEXTLINE(clang-analyzer-optin.taint.TaintedDiv): it overlooks the test
    return period > 0 ? time / period : INFINITY;
}

/* The process's group, within `line`, or NULL. A line is "number:controllers:group". */
static const char *find_group(const char *root, bool is_unified, char line[LINE]) {
    const char *found = NULL;
    FILE *file = open_in(root, "proc/self/cgroup");
    while (file && !found && fgets(line, LINE, file)) {
        line[strcspn(line, "\n")] = '\0';
        char *controllers = strchr(line, ':'),
             *group = controllers ? strchr(++controllers, ':') : NULL;
        if (!group) continue;
        *group++ = '\0';
        if (is_unified ? !*controllers : has_word(controllers, "cpu")) found = group;
    }
    if (file) fclose(file);
    return found;
}

/* A mount shows the groups from `top` down, so a container may see its own as the whole. */
static double least_under(const char *root, const char *top, const char *mount, bool is_unified) {
    char line[LINE], folder[PATH_MAX];
    const char *group = find_group(root, is_unified, line);
    size_t hidden = strcmp(top, "/") != 0 ? strlen(top) : 0;
    if (!group || strncmp(group, top, hidden) != 0 || (group[hidden] && group[hidden] != '/') ||
        snprintf(folder, sizeof folder, "%s%s%s", root, mount, group + hidden) >= PATH_MAX)
        return INFINITY;
    double least = quota_of(folder, is_unified);
    for (char *slash; (slash = strrchr(folder + strlen(root) + strlen(mount), '/'));) {
        *slash = '\0';
        least = fmin(least, quota_of(folder, is_unified));
    }
    return least;
}

/* A mount's line has its top and its place as fields 3 and 4, and ends with its type, its source
 * and its options. */
double cm_cpu_quota(const char *root) {
    double least = INFINITY;
    FILE *file = open_in(root, "proc/self/mountinfo");
    for (char line[LINE]; file && fgets(line, sizeof line, file);) {
        char *fields[MOST_FIELDS], *rest;
        int count = 0;
        while (count < MOST_FIELDS && (fields[count] = strtok_r(count ? NULL : line, " \n", &rest)))
            count++;
        if (count < 10) continue;
        bool is_unified = !strcmp(fields[count - 3], "cgroup2");
        if (is_unified ||
            (!strcmp(fields[count - 3], "cgroup") && has_word(fields[count - 1], "cpu")))
            least = fmin(least, least_under(root, fields[3], fields[4], is_unified));
    }
    if (file) fclose(file);
    return least;
}
