#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static cm_status file_error(const char *action, const char *path, int cause) {
    return cm_raise(CM_ERROR_FILE, "cannot %s '%s': %s", action, path, strerror(cause));
}

static cm_status read_stream(FILE *stream, const char *path, cm_bytes *contents) {
    struct stat facts;
    if (fstat(fileno(stream), &facts)) return file_error("read", path, errno);
    if (S_ISCHR(facts.st_mode) || S_ISBLK(facts.st_mode))
        return cm_raise(CM_ERROR_FILE, "cannot read '%s': it is a device, not a file", path);
    *contents = (cm_bytes){0};
    /* One byte more than the file holds finds its end in one pass. */
    for (size_t capacity = (size_t)facts.st_size + 1;; capacity = 2 * capacity + 65536) {
        uint8_t *data = cm_temporary(capacity, 1);
        if (!data) return CM_ERROR_MEMORY;
        if (contents->size) memcpy(data, contents->data, contents->size);
        contents->data = data;
        contents->size += fread(data + contents->size, 1, capacity - contents->size, stream);
        if (ferror(stream)) return file_error("read", path, errno);
        if (feof(stream)) return CM_OK;
    }
}

cm_status cm_read_file(const char *path, cm_bytes *contents) {
    if (!path) return cm_raise(CM_ERROR_ARGUMENT, "cannot read a file: its path is NULL");
    FILE *stream = fopen(path, "rbe");
    if (!stream) return file_error("read", path, errno);
    cm_status status = read_stream(stream, path, contents);
    fclose(stream);
    return status;
}

struct cm_writer {
    cm_object object;
    FILE *stream;
    char *name; /* as it was given, for messages */
    char *path;
    char *draft; /* the new file's name until it is committed */
    int cause;
};

static void destroy_writer(void *object) {
    cm_writer *writer = object;
    if (writer->stream) fclose(writer->stream);
    if (writer->draft) unlink(writer->draft);
    free(writer->draft);
    free(writer->path);
    free(writer->name);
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
        if (descriptor >= 0) {
            writer->draft = name;
            return descriptor;
        }
        int cause = errno;
        free(name);
        errno = cause;
        if (cause != EEXIST) return -1;
    }
}

static cm_status start(cm_writer *writer, const char *path) {
    struct stat old;
    bool exists = !stat(path, &old);
    if (exists && !S_ISREG(old.st_mode))
        return cm_raise(CM_ERROR_FILE, "cannot write '%s': it is not a regular file", path);
    /* A link keeps pointing at the file, and the file keeps its permissions. */
    writer->path = exists ? realpath(path, NULL) : strdup(path);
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
    if (!writer->cause && size && fwrite(bytes, 1, size, writer->stream) != size)
        writer->cause = errno;
}

cm_status cm_writer_commit(cm_writer *writer) {
    if (!writer->cause && (fflush(writer->stream) || fsync(fileno(writer->stream))))
        writer->cause = errno;
    if (fclose(writer->stream) && !writer->cause) writer->cause = errno;
    writer->stream = NULL;
    if (!writer->cause && rename(writer->draft, writer->path)) writer->cause = errno;
    if (writer->cause) {
        unlink(writer->draft);
        file_error("write", writer->name, writer->cause);
    }
    free(writer->draft);
    writer->draft = NULL;
    return writer->cause ? CM_ERROR_FILE : CM_OK;
}
