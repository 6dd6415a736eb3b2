#include "base/folder.h"

#include "base/library.h"
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

char *cm_format(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    size_t size = (size_t)CM_MAX(length, 0) + 1;
    char *text = cm_temporary(size, 1);
    if (!text) return NULL;
    va_start(arguments, format);
    vsnprintf(text, size, format, arguments);
    va_end(arguments);
    return text;
}

const char *cm_base_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *cm_folder_of(const char *path) {
    int length = (int)(cm_base_name(path) - path);
    return length ? cm_format("%.*s", length, path) : "./";
}

const char *cm_cache_folder(void) {
    const char *caches = cm_environment("XDG_CACHE_HOME"), *home = cm_environment("HOME");
    if (caches && *caches == '/') return cm_format("%s/cameo/", caches);
    if (home && *home == '/') return cm_format("%s/.cache/cameo/", home);
    cm_fail(CM_ERROR_FILE, "there is no folder for caches: HOME is not set");
    return NULL;
}

cm_status cm_make_folder(const char *path) {
    if (!*path) return cm_raise(CM_ERROR_ARGUMENT, "cannot make a folder: its path is empty");
    char *part = cm_format("%s/", path);
    if (!part) return CM_ERROR_MEMORY;
    for (char *slash = strchr(part + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        struct stat facts;
        int cause = mkdir(part, 0777) ? errno : 0;
        if (cause && (stat(part, &facts) || !S_ISDIR(facts.st_mode)))
            return cm_raise(CM_ERROR_FILE, "cannot make the folder '%s': %s", part,
                            strerror(cause));
        *slash = '/';
    }
    return CM_OK;
}

const char *const *cm_list_folder(const char *path) {
    struct dirent **entries = NULL;
    int found = scandir(path, &entries, NULL, NULL);
    if (found < 0 && errno == ENOMEM) return cm_fail_memory(), NULL;
    size_t count = (size_t)CM_MAX(found, 0), kept = 0;
    const char **names = cm_temporary(count + 1, sizeof *names);
    for (size_t i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        if (names && strcmp(name, ".") != 0 && strcmp(name, "..") != 0) {
            names[kept] = cm_format("%s", name);
            if (!names[kept++]) names = NULL;
        }
        free(entries[i]);
    }
    free(entries);
    return names;
}

bool cm_exists(const char *path) {
    struct stat facts;
    return !lstat(path, &facts);
}

void cm_try_create(const char *path) {
    int descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (descriptor >= 0) close(descriptor);
}

bool cm_try_remove(const char *path) {
    return !remove(path);
}

/* ---- Locking and syncing ---- */

struct lock {
    cm_object object;
    int descriptor;
};

static void unlock(void *object) {
    const struct lock *lock = object;
    if (lock->descriptor < 0) return;
    flock(lock->descriptor, LOCK_UN);
    close(lock->descriptor);
}

/* The wait is bounded, since the holder could be a script that is waiting for this process. */
void cm_lock_folder(const char *path) {
    enum { MOST_MILLISECONDS = 10000 };
    static const cm_class class = {"lock", unlock};
    struct lock *lock = cm_object_new(&class, sizeof *lock);
    if (!lock) return;
    lock->descriptor = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    for (int waited = 0; lock->descriptor >= 0 && waited < MOST_MILLISECONDS; waited++) {
        if (!flock(lock->descriptor, LOCK_EX | LOCK_NB) || errno != EWOULDBLOCK) return;
        usleep(1000);
    }
}

void cm_sync_folder(const char *path) {
    int descriptor = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor < 0) return;
    fsync(descriptor);
    close(descriptor);
}

/* ---- Files that other files name ---- */

static bool climbs(const char *location) {
    for (const char *part = location; *part; part += strspn(part, "/\\")) {
        size_t length = strcspn(part, "/\\");
        if (length == 2 && !strncmp(part, "..", 2)) return true;
        part += length;
    }
    return false;
}

/* Both are real paths. */
static bool is_below(const char *path, const char *folder) {
    size_t length = strcmp(folder, "/") != 0 ? strlen(folder) : 0;
    return !strncmp(path, folder, length) && path[length] == '/';
}

static bool share_a_folder(const char *a, const char *b) {
    size_t length = (size_t)(cm_base_name(a) - a);
    return !strncmp(a, b, length) && cm_base_name(b) == b + length;
}

const char *cm_find_beside(const char *owner, const char *location) {
    if (!*location || *location == '/' || climbs(location)) {
        cm_fail(CM_ERROR_FORMAT, "'%s' is not a path within the folder of '%s'", location, owner);
        return NULL;
    }
    char real_owner[PATH_MAX], real_folder[PATH_MAX], found[PATH_MAX];
    const char *folder = cm_folder_of(owner);
    const char *path = folder ? cm_format("%s%s", folder, location) : NULL;
    if (!path) return NULL;
    bool known = realpath(owner, real_owner) && realpath(folder, real_folder);
    if (known && !cm_exists(path)) {
        int length = (int)(cm_base_name(real_owner) - real_owner);
        const char *other = cm_format("%.*s%s", length, real_owner, location);
        if (other && cm_exists(other)) path = other;
    }
    if (!known || !realpath(path, found)) {
        cm_fail(CM_ERROR_FILE, "cannot read '%s': %s", path, strerror(errno));
        return NULL;
    }
    if (is_below(found, real_folder) || share_a_folder(found, real_owner))
        return cm_format("%s", found);
    cm_fail(CM_ERROR_FORMAT, "'%s' leads out of the folder of '%s'", location, owner);
    return NULL;
}
