#include "base/file.h"

#include "base/threads.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

static cm_status file_error(const char *action, const char *path, int cause) {
    return cm_raise(cause == ENOMEM ? CM_ERROR_MEMORY : CM_ERROR_FILE, "cannot %s '%s': %s", action,
                    path, strerror(cause));
}

static cm_status read_stream(FILE *stream, const char *path, size_t most, cm_bytes *contents) {
    enum { START_BYTES = 1 << 16 };
    struct stat facts;
    if (fstat(fileno(stream), &facts)) return file_error("read", path, errno);
    if (S_ISCHR(facts.st_mode) || S_ISBLK(facts.st_mode))
        return cm_raise(CM_ERROR_FILE, "cannot read '%s': it is a device, not a file", path);
    *contents = (cm_bytes){0};
    size_t size = (size_t)facts.st_size;
    if (size > most) size = most = CM_MIN(most, START_BYTES);
    /* One byte more than the file holds finds its end in one pass. */
    for (size_t capacity = size + 1;; capacity = CM_MIN(2 * capacity + START_BYTES, most) + 1) {
        uint8_t *data = cm_temporary(capacity, 1);
        if (!data) return CM_ERROR_MEMORY;
        if (contents->size) memcpy(data, contents->data, contents->size);
        contents->data = data;
        contents->size += fread(data + contents->size, 1, capacity - contents->size, stream);
        if (ferror(stream)) return file_error("read", path, errno);
        if (feof(stream) || contents->size > most) return CM_OK;
    }
}

cm_status cm_read_file_within(const char *path, size_t most, cm_bytes *contents, bool *is_whole) {
    if (!path) return cm_raise(CM_ERROR_ARGUMENT, "cannot read a file: its path is NULL");
    FILE *stream = fopen(path, "rbe");
    if (!stream) return file_error("read", path, errno);
    cm_status status = read_stream(stream, path, most, contents);
    *is_whole = feof(stream);
    fclose(stream);
    return status;
}

cm_status cm_read_file(const char *path, cm_bytes *contents) {
    bool is_whole;
    return cm_read_file_within(path, SIZE_MAX, contents, &is_whole);
}

struct cm_reader {
    cm_object object;
    int descriptor;
    char path[];
};

static void destroy_reader(void *object) {
    const cm_reader *reader = object;
    if (reader->descriptor >= 0) close(reader->descriptor);
}

cm_reader *cm_reader_open(const char *path, uint64_t *size) {
    static const cm_class class = {"reader", destroy_reader};
    size_t path_size = strlen(path) + 1;
    cm_reader *reader = cm_object_new(&class, sizeof *reader + path_size);
    if (!reader) return NULL;
    memcpy(reader->path, path, path_size);
    /* Opening a pipe would otherwise wait for its other end. */
    reader->descriptor = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct stat facts;
    if (reader->descriptor < 0 || fstat(reader->descriptor, &facts)) {
        file_error("read", path, errno);
        return NULL;
    }
    *size = (uint64_t)facts.st_size;
    if (S_ISREG(facts.st_mode)) return reader;
    cm_fail(CM_ERROR_FILE, "cannot read '%s': it is not a regular file", path);
    return NULL;
}

cm_status cm_read_at(cm_reader *reader, uint64_t offset, void *bytes, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t count =
            pread(reader->descriptor, (char *)bytes + done, size - done, (off_t)(offset + done));
        if (count < 0 && errno != EINTR) return file_error("read", reader->path, errno);
        if (!count)
            return cm_raise(CM_ERROR_FILE, "cannot read '%s': it ends too soon", reader->path);
        if (count > 0) done += (size_t)count;
    }
    return CM_OK;
}

struct pieces {
    int descriptor;
    const cm_file_piece *items;
    atomic_bool fell_short;
};

static void try_piece(void *context, int64_t item, void *scratch) {
    (void)scratch;
    struct pieces *pieces = context;
    cm_file_piece piece = pieces->items[item];
    if (pread(pieces->descriptor, piece.memory, piece.size, (off_t)piece.offset) !=
        (ssize_t)piece.size)
        pieces->fell_short = true;
}

/* A worker cannot raise an error, so after any trouble this thread starts again. */
cm_status cm_read_pieces(cm_reader *reader, const cm_file_piece items[], size_t count) {
    struct pieces pieces = {reader->descriptor, items};
    if (!cm_parallel((int64_t)count, 0, try_piece, &pieces)) return cm_last_status();
    for (size_t i = 0; pieces.fell_short && i < count; i++)
        CM_TRY(cm_read_at(reader, items[i].offset, items[i].memory, items[i].size));
    return CM_OK;
}

bool cm_is_regular_file(const char *path) {
    struct stat facts;
    return path && !stat(path, &facts) && S_ISREG(facts.st_mode);
}

cm_status cm_refuse_special_file(const char *path) {
    struct stat facts;
    if (stat(path, &facts) || S_ISREG(facts.st_mode) || S_ISDIR(facts.st_mode)) return CM_OK;
    return cm_raise(CM_ERROR_FILE, "cannot read '%s': it is not a regular file", path);
}

struct cm_writer {
    cm_object object;
    FILE *stream;
    char *name; /* as it was given, for messages */
    char *path;
    char *draft; /* the new file's name until it is committed */
    int cause;
    bool synced;
};

static void destroy_writer(void *object) {
    cm_writer *writer = object;
    if (writer->stream) fclose(writer->stream);
    if (writer->draft) unlink(writer->draft);
    free(writer->draft);
    free(writer->path);
    free(writer->name);
}

/* A writer holds a lock on its draft, which is how others know that it lives. It can lose the draft
 * to one of them only in the moment before that. */
static bool claim(int descriptor) {
    struct stat facts;
    if (flock(descriptor, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK) return false;
    return fstat(descriptor, &facts) || facts.st_nlink > 0;
}

void cm_remove_if_abandoned(const char *folder, const char *name) {
    char path[PATH_MAX];
    if (fnmatch(".cameo-[0-9]*-[0-9]*.part", name, 0) ||
        snprintf(path, sizeof path, "%s%s", folder, name) >= (int)sizeof path)
        return;
    int descriptor = open(path, O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (descriptor < 0) return;
    if (!flock(descriptor, LOCK_EX | LOCK_NB)) unlink(path);
    close(descriptor);
}

/* Makes a file that is in no other writer's way. Returns its descriptor, or -1 with errno set. */
static int create_draft(cm_writer *writer) {
    static atomic_uint serial;
    const char *slash = strrchr(writer->path, '/');
    int folder_length = slash ? (int)(slash - writer->path) + 1 : 0;
    for (;;) {
        char *name;
        if (asprintf(&name, "%.*s.cameo-%ld-%u.part", folder_length, writer->path, (long)getpid(),
                     serial++) < 0)
            return -1;
        int descriptor = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (descriptor >= 0 && claim(descriptor)) {
            writer->draft = name;
            return descriptor;
        }
        int cause = descriptor < 0 ? errno : EEXIST;
        if (descriptor >= 0) close(descriptor);
        free(name);
        errno = cause;
        if (cause != EEXIST) return -1;
    }
}

/* Where a path leads, though no file is there yet. The caller frees it. NULL with errno set. */
static char *follow_links(const char *path) {
    enum { MOST_LINKS = 40 };
    char *at = strdup(path), target[PATH_MAX];
    for (int links = 0; at; links++) {
        ssize_t length = readlink(at, target, sizeof target);
        if (length <= 0) return at;
        const char *slash = *target == '/' ? NULL : strrchr(at, '/');
        char *next = NULL;
        if (links == MOST_LINKS || asprintf(&next, "%.*s%.*s", slash ? (int)(slash - at) + 1 : 0,
                                            at, (int)length, target) < 0)
            next = NULL;
        free(at);
        at = next;
        errno = links == MOST_LINKS ? ELOOP : ENOMEM;
    }
    return NULL;
}

static cm_status start(cm_writer *writer, const char *path) {
    struct stat old;
    bool exists = !stat(path, &old);
    if (exists && !S_ISREG(old.st_mode))
        return cm_raise(CM_ERROR_FILE, "cannot write '%s': it is not a regular file", path);
    /* A link keeps pointing at the file, and the file keeps its permissions. */
    writer->path = exists ? realpath(path, NULL) : NULL;
    /* Another save may have removed it since. */
    if (!exists || (!writer->path && errno == ENOENT)) writer->path = follow_links(path);
    writer->name = strdup(path);
    int descriptor = writer->path && writer->name ? create_draft(writer) : -1;
    if (descriptor < 0) return file_error("write", path, errno);
    if (exists) fchmod(descriptor, old.st_mode & 0777);
    writer->stream = fdopen(descriptor, "wb");
    if (writer->stream) return CM_OK;
    int cause = errno;
    close(descriptor);
    return file_error("write", path, cause);
}

cm_writer *cm_writer_open(const char *path) {
    static const cm_class class = {"writer", destroy_writer};
    if (!path || !*path) {
        cm_fail(CM_ERROR_ARGUMENT, "cannot write a file: its path is empty");
        return NULL;
    }
    cm_writer *writer = cm_object_new(&class, sizeof *writer);
    return writer && !start(writer, path) ? writer : NULL;
}

void cm_write(cm_writer *writer, const void *bytes, size_t size) {
    writer->synced = false;
    if (!writer->cause && size && fwrite(bytes, 1, size, writer->stream) != size)
        writer->cause = errno;
}

cm_status cm_writer_sync(cm_writer *writer) {
    if (!writer->cause && !writer->synced &&
        (fflush(writer->stream) || fsync(fileno(writer->stream))))
        writer->cause = errno;
    writer->synced = true;
    return writer->cause ? file_error("write", writer->name, writer->cause) : CM_OK;
}

cm_status cm_writer_commit(cm_writer *writer) {
    cm_status status = cm_writer_sync(writer);
    if (!status && rename(writer->draft, writer->path))
        status = file_error("write", writer->name, errno);
    if (status) unlink(writer->draft);
    fclose(writer->stream);
    free(writer->draft);
    writer->stream = NULL;
    writer->draft = NULL;
    return status;
}

const char *cm_writer_draft(const cm_writer *writer) {
    return writer->draft;
}

const char *cm_writer_target(const cm_writer *writer) {
    return writer->path;
}

void cm_writer_imitate(cm_writer *writer, const cm_writer *other) {
    struct stat facts;
    if (!fstat(fileno(other->stream), &facts)) fchmod(fileno(writer->stream), facts.st_mode & 0777);
}
