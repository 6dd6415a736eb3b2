/* A loader of a folder with a folder of images for each class. */
#include "base/folder.h"
#include "base/text.h"
#include "io/image/picture.h"
#include "io/loader.h"

#include <stdlib.h>
#include <string.h>

enum { DEEPEST = 32 };

struct file {
    char *path;
    int64_t label;
};

struct folder {
    cm_source source;
    cm_image_options options;
    CM_VECTOR(struct file) files;
    CM_VECTOR(char *) classes;
};

static void destroy_folder(void *object) {
    struct folder *folder = object;
    for (size_t i = 0; i < folder->files.count; i++) free(folder->files.items[i].path);
    for (size_t i = 0; i < folder->classes.count; i++) free(folder->classes.items[i]);
    free(folder->files.items);
    free(folder->classes.items);
}

/* ---- Listing ---- */

static int by_name(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* Without what systems and tools leave in folders. NULL on failure. */
static const char **list_sorted(const char *path) {
    const char **names = (const char **)cm_list_folder(path);
    if (!names) return NULL;
    size_t count = 0;
    for (const char **name = names; *name; name++)
        if (**name != '.' && strcmp(*name, "__MACOSX") != 0) names[count++] = *name;
    names[count] = NULL;
    qsort(names, count, sizeof *names, by_name);
    return names;
}

static bool is_folder(const char *parent, const char *name) {
    const char *inside = cm_format("%s/%s/.", parent, name);
    return inside && cm_exists(inside);
}

static bool has_extension(const char *name, const char *const extensions[]) {
    const char *dot = strrchr(name, '.');
    while (dot && *extensions && cm_compare_caseless(dot + 1, *extensions, SIZE_MAX) != 0)
        extensions++;
    return dot && *extensions;
}

static cm_status add_file(struct folder *folder, const char *path) {
    if (has_extension(path,
                      CM_NAMES("avif", "bmp", "gif", "heic", "pgm", "ppm", "tif", "tiff", "webp")))
        return cm_raise(CM_ERROR_UNSUPPORTED,
                        "'%s' is an image, but neither PNG nor JPEG: convert or remove it", path);
    if (!has_extension(path, CM_NAMES("jfif", "jpeg", "jpg", "png"))) return CM_OK;
    CM_TRY(cm_refuse_special_file(path));
    struct file file = {cm_copy_string(path), (int64_t)folder->classes.count};
    if (file.path && cm_push(&folder->files, file)) return CM_OK;
    free(file.path);
    return CM_ERROR_MEMORY;
}

/* A folder's files come before those of its folders. */
static cm_status add_files(struct folder *folder, const char *parent, const char *name, int depth) {
    const char *path = cm_format("%s/%s", parent, name), **names = path ? list_sorted(path) : NULL;
    if (!names) return CM_ERROR_MEMORY;
    if (depth > DEEPEST)
        return cm_raise(CM_ERROR_FILE, "'%s' is over %d folders deep: do links make a loop?", path,
                        DEEPEST);
    size_t folders = 0;
    for (size_t i = 0; names[i]; i++) {
        cm_scope scope = cm_scope_begin();
        const char *entry = cm_format("%s/%s", path, names[i]);
        if (is_folder(path, names[i]))
            names[folders++] = names[i];
        else if (entry)
            add_file(folder, entry);
        CM_TRY(cm_scope_leave(scope));
    }
    for (size_t i = 0; i < folders; i++) CM_TRY(add_files(folder, path, names[i], depth + 1));
    return CM_OK;
}

static cm_status add_class(struct folder *folder, const char *root, const char *name) {
    size_t before = folder->files.count;
    cm_scope scope = cm_scope_begin();
    add_files(folder, root, name, 1);
    CM_TRY(cm_scope_leave(scope));
    if (folder->files.count == before)
        return cm_raise(CM_ERROR_FILE, "'%s/%s' has no PNG or JPEG image, or cannot be read", root,
                        name);
    char *copy = cm_copy_string(name);
    if (copy && cm_push(&folder->classes, copy)) return CM_OK;
    free(copy);
    return CM_ERROR_MEMORY;
}

static cm_status add_classes(struct folder *folder, const char *root) {
    if (!root || !*root) return cm_raise(CM_ERROR_ARGUMENT, "cm_image_loader: no folder is named");
    if (!is_folder(root, "."))
        return cm_raise(CM_ERROR_FILE, "cannot read '%s': %s", root,
                        cm_exists(root) ? "it is not a folder that can be opened"
                                        : "there is no such folder");
    const char **names = list_sorted(root);
    if (!names) return CM_ERROR_MEMORY;
    for (; *names; names++)
        if (is_folder(root, *names)) CM_TRY(add_class(folder, root, *names));
    if (!folder->classes.count)
        return cm_raise(CM_ERROR_FILE, "'%s' has no folders: it needs one of images for each class",
                        root);
    return cm_push(&folder->classes, NULL) ? CM_OK : CM_ERROR_MEMORY;
}

/* ---- Reading ---- */

/* The first image makes the batch, which the caller then holds. */
static cm_status read_into(const struct folder *folder, const int64_t rows[], int64_t count,
                           int64_t index, cm_tensor **batch) {
    const char *path = folder->files.items[rows[index]].path;
    cm_tensor *image = cm_read_image_with(path, &folder->options);
    CM_TRY(cm_status_of(image));
    const int64_t *sizes = image->layout.sizes;
    cm_type type = {CM_F32, CM_SHAPE(count, sizes[0], sizes[1], sizes[2])};
    if (!*batch) *batch = cm_retain(cm_tensor_blank(&type, "cm_loader_next"));
    CM_TRY(cm_status_of(*batch));
    if (!cm_shape_same(&type.shape, &(*batch)->type.shape))
        return cm_raise(CM_ERROR_SHAPE,
                        "'%s' and '%s' differ in size: give the loader a height and a width",
                        folder->files.items[rows[0]].path, path);
    size_t bytes = cm_layout_bytes(&image->layout);
    memcpy((char *)cm_elements(*batch) + (size_t)index * bytes, cm_elements(image), bytes);
    return CM_OK;
}

static cm_tensor *read_images(void *context, const int64_t rows[], int64_t count) {
    const struct folder *folder = context;
    cm_tensor *labels = cm_tensor_blank(&(cm_type){CM_I64, CM_SHAPE(count)}, "cm_loader_next");
    cm_tensor *images = NULL;
    cm_status status = cm_status_of(labels);
    for (int64_t i = 0; !status && i < count; i++) {
        ((int64_t *)cm_elements(labels))[i] = folder->files.items[rows[i]].label;
        cm_scope scope = cm_scope_begin();
        read_into(folder, rows, count, i, &images);
        status = cm_scope_leave(scope);
    }
    cm_tensor *batch = status ? cm_failure() : cm_tuple(images, labels);
    cm_release(images);
    return batch;
}

static cm_source *open_folder(const char *path, const cm_image_options *options) {
    static const cm_class class = {"source", destroy_folder};
    struct folder *folder = cm_object_new(&class, sizeof *folder);
    if (!folder) return cm_failure();
    CM_REQUIRE(cm_read_image_options(options, &folder->options, "cm_image_loader"));
    CM_REQUIRE(add_classes(folder, path));
    cm_source *source = &folder->source;
    source->read = read_images;
    source->context = folder;
    source->rows = (int64_t)folder->files.count;
    source->prefetch = 2;
    source->classes = (const char *const *)folder->classes.items;
    return source;
}

cm_loader *cm_image_loader_with(const char *folder, const cm_image_options *images,
                                int64_t batch_size, const cm_loader_options *options) {
    cm_scope scope = cm_scope_begin();
    return cm_scope_return(
        scope, cm_loader_over(open_folder(folder, images), batch_size, options, "cm_image_loader"));
}
