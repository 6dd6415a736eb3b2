/* The safetensors format: a header's length in 8 bytes, the header in JSON, then the elements of
 * every tensor with no gaps, all little-endian. The header gives each name a "dtype", a "shape",
 * and "data_offsets" from the end of the header. */
#include "io/safetensors.h"

#include "base/options.h"
#include "base/utf8.h"
#include "io/array.h"
#include "io/foreign.h"
#include "io/json.h"
#include "trace/apply.h"

#include <cameo/autograd.h>
#include <cameo/ops.h>
#include <cameo/state_dict.h>

#include <inttypes.h>
#include <stdlib.h>

enum { LENGTH_BYTES = 8, LONGEST_HEADER = 100000000, WIDEST_ELEMENT = 8 };

static const char metadata_key[] = "__metadata__";

struct entry {
    const char *name;
    cm_type type;
    uint64_t begin, end;
    size_t place; /* in the list */
};

static uint64_t bytes_of(const cm_type *type) {
    return (uint64_t)cm_shape_count(&type->shape).size * cm_dtype_size(type->dtype);
}

static cm_status check_host(void) {
    if (!CM_HOST_IS_BIG_ENDIAN) return CM_OK;
    return cm_raise(CM_ERROR_UNSUPPORTED, "safetensors files need a little-endian host");
}

/* ---- Reading ---- */

struct source {
    const char *path;
    cm_reader *reader;
    uint64_t size, data_start;
};

static cm_status refuse_entry(const char *path, const char *name, const char *problem) {
    return cm_raise(CM_ERROR_FORMAT, "'%s' is damaged: the tensor '%s' %s", path, name, problem);
}

/* Negative unless it is a whole number that is not. */
static int64_t count_at(const json_t *list, size_t index) {
    const json_t *item = json_array_get(list, index);
    return json_is_integer(item) ? json_integer_value(item) : -1;
}

/* The format's names for types are ours. */
static cm_status parse_type(const char *path, const json_t *fields, struct entry *entry) {
    const char *dtype = json_string_value(json_object_get(fields, "dtype"));
    const json_t *sizes = json_object_get(fields, "shape");
    if (!dtype || !json_is_array(sizes))
        return refuse_entry(path, entry->name, "has no type or no shape");
    for (cm_dtype known = CM_F32; known < (cm_dtype)CM_DTYPE_LIMIT; known++)
        if (cm_dtype_bits(known) >= 8 && known != CM_STRING && !strcmp(dtype, cm_dtype_name(known)))
            entry->type.dtype = known;
    if (!entry->type.dtype)
        return cm_raise(CM_ERROR_UNSUPPORTED, "'%s': the type %s of '%s' is not supported", path,
                        dtype, entry->name);
    if (json_array_size(sizes) > CM_MAX_RANK) return cm_refuse_rank(path);
    cm_shape *shape = &entry->type.shape;
    for (size_t axis = 0; axis < json_array_size(sizes); axis++)
        shape->dims[shape->rank++] = cm_fixed(count_at(sizes, axis));
    cm_scope trial = cm_scope_begin();
    cm_check_type(&entry->type, path);
    return cm_scope_end(trial) ? refuse_entry(path, entry->name, "has an impossible shape") : CM_OK;
}

static cm_status parse_entry(const char *path, const char *name, const json_t *fields,
                             struct entry *entry) {
    entry->name = name;
    CM_TRY(parse_type(path, fields, entry));
    const json_t *offsets = json_object_get(fields, "data_offsets");
    int64_t begin = count_at(offsets, 0), end = count_at(offsets, 1);
    if (json_array_size(offsets) != 2 || begin < 0 || end < begin)
        return refuse_entry(path, name, "has impossible offsets");
    entry->begin = (uint64_t)begin;
    entry->end = (uint64_t)end;
    if (entry->end - entry->begin == bytes_of(&entry->type)) return CM_OK;
    return cm_raise(
        CM_ERROR_FORMAT,
        "'%s' is damaged: the tensor '%s' is %s, which takes %" PRIu64 " bytes and not %" PRId64,
        path, name, cm_type_text(&entry->type).chars, bytes_of(&entry->type), end - begin);
}

static int by_offset(const void *left, const void *right) {
    const struct entry *a = left, *b = right;
    if (a->begin != b->begin) return a->begin < b->begin ? -1 : 1;
    return (a->end > b->end) - (a->end < b->end);
}

/* So no header can ask for more memory than its file has bytes. */
static cm_status check_coverage(const char *path, const struct entry sorted[], size_t count,
                                uint64_t available) {
    uint64_t covered = 0;
    for (size_t i = 0; i < count; covered = sorted[i++].end)
        if (sorted[i].begin != covered)
            return refuse_entry(path, sorted[i].name,
                                sorted[i].begin < covered ? "overlaps another" : "follows a gap");
    if (covered == available) return CM_OK;
    cm_text sizes = {0};
    cm_append(&sizes, "its tensors take %" PRIu64 " bytes, and %" PRIu64 " follow the header",
              covered, available);
    if (available < covered) return cm_refuse_cut_off(path, "%s", sizes.chars);
    return cm_raise(CM_ERROR_FORMAT, "'%s' is too long: %s", path, sizes.chars);
}

static cm_status read_entry(const struct source *file, const struct entry *entry, cm_named *named) {
    size_t name_size = strlen(entry->name) + 1, size = (size_t)(entry->end - entry->begin);
    char *name = cm_temporary(name_size, 1);
    if (!name) return CM_ERROR_MEMORY;
    *named = (cm_named){memcpy(name, entry->name, name_size), cm_tensor_blank(&entry->type, name)};
    CM_TRY(cm_status_of(named->tensor));
    uint8_t *bytes = cm_elements(named->tensor);
    CM_TRY(cm_read_at(file->reader, file->data_start + entry->begin, bytes, size));
    for (size_t i = 0; entry->type.dtype == CM_BOOL && i < size; i++) bytes[i] = bytes[i] != 0;
    return CM_OK;
}

static cm_status read_entries(const struct source *file, json_t *header, const cm_named **result) {
    json_object_del(header, metadata_key);
    size_t count = json_object_size(header), place = 0;
    struct entry *entries = cm_temporary(count + 1, sizeof *entries);
    cm_named *list = cm_temporary(count + 1, sizeof *list);
    if (!entries || !list) return CM_ERROR_MEMORY;
    for (void *at = json_object_iter(header); at; at = json_object_iter_next(header, at), place++) {
        entries[place].place = place;
        CM_TRY(parse_entry(file->path, json_object_iter_key(at), json_object_iter_value(at),
                           &entries[place]));
    }
    qsort(entries, count, sizeof *entries, by_offset);
    CM_TRY(check_coverage(file->path, entries, count, file->size - file->data_start));
    for (size_t i = 0; i < count; i++)
        CM_TRY(read_entry(file, &entries[i], &list[entries[i].place]));
    *result = list;
    return CM_OK;
}

cm_status cm_read_annotated(const char *path, const cm_named **tensors, json_t *metadata) {
    CM_TRY(check_host());
    if (!path) return cm_raise(CM_ERROR_ARGUMENT, "cannot read a file: its path is NULL");
    struct source file = {path};
    file.reader = cm_reader_open(path, &file.size);
    if (!file.reader) return CM_ERROR_FILE;
    uint8_t start[CM_TELLING_BYTES] = {0};
    size_t size = (size_t)CM_MIN(file.size, sizeof start);
    CM_TRY(cm_read_at(file.reader, 0, start, size));
    if (start[LENGTH_BYTES] != '{')
        return cm_refuse_foreign(path, (cm_bytes){start, size}, "a safetensors file");
    uint64_t length;
    memcpy(&length, start, sizeof length);
    if (length > LONGEST_HEADER)
        return cm_raise(CM_ERROR_FORMAT, "'%s' is damaged: no header is %" PRIu64 " bytes long",
                        path, length);
    file.data_start = LENGTH_BYTES + length;
    if (file.data_start > file.size) return cm_refuse_cut_header(path);

    char *text = cm_temporary((size_t)length, 1);
    if (!text) return CM_ERROR_MEMORY;
    CM_TRY(cm_read_at(file.reader, LENGTH_BYTES, text, (size_t)length));
    json_t *header = cm_json_parse(text, (size_t)length, CM_JSON_UNIQUE_KEYS);
    if (!header) return cm_explain("cannot read the header of '%s'", path);
    json_t *found = json_object_get(header, metadata_key);
    if (metadata && json_is_object(found) && json_object_update(metadata, found))
        return cm_status_of(cm_fail_memory());
    return read_entries(&file, header, tensors);
}

const cm_named *cm_read_safetensors(const char *path) {
    static const cm_named none;
    const cm_named *list = &none;
    cm_read_annotated(path, &list, NULL);
    return list;
}

/* ---- Writing ---- */

static cm_status describe(json_t *header, const struct entry *entry) {
    if (json_object_get(header, entry->name))
        return cm_raise(CM_ERROR_ARGUMENT, "the name '%s' is taken", entry->name);
    json_t *sizes = json_array();
    bool failed = false;
    for (int axis = 0; axis < entry->type.shape.rank; axis++)
        failed |=
            json_array_append_new(sizes, json_integer(entry->type.shape.dims[axis].size)) != 0;
    json_t *fields =
        json_pack("{s:s, s:o, s:[II]}", "dtype", cm_dtype_name(entry->type.dtype), "shape", sizes,
                  "data_offsets", (json_int_t)entry->begin, (json_int_t)entry->end);
    if (failed || !fields) {
        json_decref(fields);
        return cm_status_of(cm_fail_memory());
    }
    if (!json_object_set_new(header, entry->name, fields)) return CM_OK;
    if (cm_is_utf8(entry->name)) return cm_status_of(cm_fail_memory());
    return cm_raise(CM_ERROR_ARGUMENT, "the name of tensor %zu is not UTF-8", entry->place);
}

/* Spaces bring it to a length that leaves the elements aligned. */
static cm_status write_header(cm_writer *writer, json_t *header, const struct entry entries[],
                              size_t count) {
    for (size_t i = 0; i < count; i++) CM_TRY(describe(header, &entries[i]));
    const char *text = cm_json_text(header, JSON_COMPACT);
    if (!text) return CM_ERROR_MEMORY;
    size_t size = strlen(text);
    uint64_t length = cm_round_up(size, WIDEST_ELEMENT);
    if (length > LONGEST_HEADER)
        return cm_raise(CM_ERROR_ARGUMENT, "the names are too many for the format");
    cm_write(writer, &length, sizeof length);
    cm_write(writer, text, size);
    for (; size < length; size++) cm_write(writer, " ", 1);
    return CM_OK;
}

static cm_status write_elements(cm_writer *writer, cm_tensor *x, const cm_type *type) {
    cm_scope scope = cm_scope_begin();
    const void *elements = cm_data(cm_cast(x, type->dtype));
    if (elements) cm_write(writer, elements, (size_t)bytes_of(type));
    return cm_scope_leave(scope);
}

/* The widest elements go first, so that each tensor is aligned with no gap before it. */
static void place_entries(struct entry entries[], size_t count) {
    uint64_t offset = 0;
    for (size_t width = WIDEST_ELEMENT; width; width /= 2) {
        for (size_t i = 0; i < count; i++) {
            if (cm_dtype_size(entries[i].type.dtype) != width) continue;
            entries[i].begin = offset;
            entries[i].end = offset += bytes_of(&entries[i].type);
        }
    }
}

cm_status cm_write_annotated(const char *path, const cm_named tensors[], cm_dtype floats,
                             json_t *metadata) {
    CM_TRY(check_host());
    if (floats && !cm_dtype_is_float(floats))
        return cm_raise(CM_ERROR_ARGUMENT, "floats cannot be written as %s", cm_dtype_name(floats));
    if (!tensors) return cm_raise(CM_ERROR_ARGUMENT, "the list of tensors is NULL");
    size_t count = 0;
    while (tensors[count].name) count++;
    struct entry *entries = cm_temporary(count + 1, sizeof *entries);
    if (!entries) return CM_ERROR_MEMORY;
    for (size_t i = 0; i < count; i++) {
        CM_TRY(cm_check_tensor(tensors[i].tensor, tensors[i].name));
        entries[i] = (struct entry){tensors[i].name, tensors[i].tensor->type, .place = i};
        if (floats && cm_dtype_is_float(entries[i].type.dtype)) entries[i].type.dtype = floats;
        if (cm_dtype_bits(entries[i].type.dtype) < 8 || entries[i].type.dtype == CM_STRING)
            return cm_raise(CM_ERROR_UNSUPPORTED, "'%s' cannot be written as %s: cast it first",
                            tensors[i].name, cm_dtype_name(entries[i].type.dtype));
    }
    place_entries(entries, count);

    cm_writer *writer = cm_writer_open(path);
    if (!writer) return CM_ERROR_FILE;
    /* The transformers library asks whose layouts a file has. */
    json_t *header = json_pack("{s:{s:s}}", metadata_key, "format", "pt");
    bool made = header &&
                (!metadata || !json_object_update(json_object_get(header, metadata_key), metadata));
    cm_status status =
        made ? write_header(writer, header, entries, count) : cm_status_of(cm_fail_memory());
    json_decref(header);
    CM_TRY(status);
    qsort(entries, count, sizeof *entries, by_offset);
    for (size_t i = 0; i < count; i++)
        CM_TRY(write_elements(writer, tensors[entries[i].place].tensor, &entries[i].type));
    return cm_writer_commit(writer);
}

cm_status cm_write_safetensors_with(const char *path, const cm_named tensors[],
                                    const cm_save_options *given) {
    CM_TRY_OPTIONS(cm_save_options, options, given);
    cm_scope scope = cm_scope_begin();
    cm_no_grad();
    /* A file's own errors name it already. */
    cm_status status = cm_write_annotated(path, tensors, options.dtype, NULL);
    if (status && status != CM_ERROR_FILE) cm_explain("cannot write '%s'", path ? path : "");
    return cm_scope_leave(scope);
}
