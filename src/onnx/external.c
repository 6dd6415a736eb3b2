#include "onnx/external.h"

#include "base/folder.h"
#include "base/map.h"
#include "io/foreign.h"
#include "onnx/names.h"
#include "onnx/wire.h"
#include "tensor/narrow.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

/* Small tensors stay in the model, where shape inference can read them. Each of the others starts
 * on a page, so that a runtime can map it. */
enum { LEAST_BYTES = 1024, ALIGNMENT = 4096 };

/* Tensors may share bytes of a file, but each gets a copy, so a file is read at most this often. */
enum { MOST_READINGS = 8 };

#define EXTERNAL CM_ONNX__TENSOR_PROTO__DATA_LOCATION__EXTERNAL
#define INTERNAL CM_ONNX__TENSOR_PROTO__DATA_LOCATION__DEFAULT

typedef cm_status visitor(void *context, cm_tensor_proto *tensor);

static cm_status each_part(cm_sparse_proto *sparse, visitor *visit, void *context) {
    if (sparse && sparse->values) CM_TRY(visit(context, sparse->values));
    return sparse && sparse->indices ? visit(context, sparse->indices) : CM_OK;
}

static cm_status each_tensor(cm_graph_proto *graph, visitor *visit, void *context) {
    if (!graph) return CM_OK;
    for (size_t i = 0; i < graph->n_initializer; i++) CM_TRY(visit(context, graph->initializer[i]));
    for (size_t i = 0; i < graph->n_sparse_initializer; i++)
        CM_TRY(each_part(graph->sparse_initializer[i], visit, context));
    for (size_t n = 0; n < graph->n_node; n++) {
        for (size_t a = 0; a < graph->node[n]->n_attribute; a++) {
            cm_attribute_proto *attribute = graph->node[n]->attribute[a];
            if (attribute->t) CM_TRY(visit(context, attribute->t));
            CM_TRY(each_part(attribute->sparse_tensor, visit, context));
            CM_TRY(each_tensor(attribute->g, visit, context));
            for (size_t g = 0; g < attribute->n_graphs; g++)
                CM_TRY(each_tensor(attribute->graphs[g], visit, context));
        }
    }
    return CM_OK;
}

/* ---- Reading ---- */

struct reading {
    cm_arena *arena;
    const char *model_path, *data_path;
    cm_names files; /* by real path, with the bytes that have been read of each */
};

static const char *entry_of(const cm_tensor_proto *tensor, const char *key) {
    for (size_t i = tensor->n_external_data; i--;)
        if (!strcmp(tensor->external_data[i]->key, key)) return tensor->external_data[i]->value;
    return NULL;
}

/* Leaves `*number` as it is if there is no such entry. */
static cm_status read_number(const cm_tensor_proto *tensor, const char *key, uint64_t *number) {
    const char *text = entry_of(tensor, key);
    if (!text) return CM_OK;
    errno = 0;
    *number = strtoull(text, NULL, 10);
    if (*text && !text[strspn(text, "0123456789")] && !errno) return CM_OK;
    return cm_raise(CM_ERROR_FORMAT, "its %s, '%s', is not a number of bytes", key, text);
}

/* UINT64_MAX if the type does not say. */
static uint64_t bytes_needed(const cm_tensor_proto *tensor) {
    bool known = tensor->data_type > 0 && tensor->data_type < CM_DTYPE_LIMIT;
    uint64_t bytes = known ? cm_dtype_size((cm_dtype)tensor->data_type) : 0;
    if (!bytes) return UINT64_MAX;
    for (size_t axis = 0; axis < tensor->n_dims; axis++)
        if (__builtin_mul_overflow(bytes, tensor->dims[axis], &bytes)) return UINT64_MAX;
    cm_dtype dtype = (cm_dtype)tensor->data_type;
    return cm_dtype_bits(dtype) < 8 ? cm_packed_size(dtype, bytes) : bytes;
}

static cm_status check_kind(cm_reader *reader, uint64_t size, const char *location) {
    uint8_t start[CM_TELLING_BYTES];
    cm_bytes bytes = {start, (size_t)CM_MIN(size, sizeof start)};
    CM_TRY(cm_read_at(reader, 0, start, bytes.size));
    return cm_is_stand_in(bytes) ? cm_refuse_foreign(location, bytes, "a model's data") : CM_OK;
}

/* The file's entry in `files`, or NULL on failure. */
static cm_tally *enter_file(struct reading *reading, const char *path, cm_reader *reader,
                            uint64_t size, const char *location) {
    if (cm_names_find(&reading->files, path) < 0)
        path =
            check_kind(reader, size, location) ? NULL : cm_arena_format(reading->arena, "%s", path);
    return path ? cm_names_enter(&reading->files, path) : NULL;
}

static cm_status read_elements(struct reading *reading, cm_tensor_proto *tensor) {
    const char *location = entry_of(tensor, "location"), *path = reading->data_path;
    if (!location) return cm_raise(CM_ERROR_FORMAT, "it has no location");
    if (!path && !reading->model_path)
        return cm_raise(CM_ERROR_UNSUPPORTED, "a model in memory has no folder to hold '%s'",
                        location);
    if (!path) path = cm_find_beside(reading->model_path, location);
    uint64_t size = 0, offset = 0, needed = bytes_needed(tensor);
    cm_reader *reader = path ? cm_reader_open(path, &size) : NULL;
    cm_tally *file = reader ? enter_file(reading, path, reader, size, location) : NULL;
    if (!file) return cm_last_status();
    CM_TRY(read_number(tensor, "offset", &offset));
    uint64_t left = size - CM_MIN(offset, size), length = needed == UINT64_MAX ? left : needed;
    CM_TRY(read_number(tensor, "length", &length));
    if (needed != UINT64_MAX && length != needed)
        return cm_raise(CM_ERROR_FORMAT, "its length is %" PRIu64 ", but its shape needs %" PRIu64,
                        length, needed);
    if (offset > size || length > left)
        return cm_refuse_cut_off(
            location, "it has %" PRIu64 " bytes, too few for %" PRIu64 " at offset %" PRIu64, size,
            length, offset);
    file->value += (int64_t)length;
    if ((uint64_t)file->value / MOST_READINGS > size)
        return cm_raise(CM_ERROR_UNSUPPORTED, "the tensors in '%s' come to over %d times its size",
                        location, MOST_READINGS);
    CM_TRY(cm_arena_reserve(reading->arena, left));
    uint8_t *elements = cm_arena_allocate(reading->arena, length);
    if (!elements) return CM_ERROR_MEMORY;
    CM_TRY(cm_read_at(reader, offset, elements, length));
    tensor->raw_data = (ProtobufCBinaryData){length, elements};
    tensor->has_raw_data = true;
    tensor->has_data_location = false;
    tensor->data_location = INTERNAL;
    tensor->n_external_data = 0;
    return CM_OK;
}

static cm_status read_tensor(void *reading, cm_tensor_proto *tensor) {
    if (tensor->data_location != EXTERNAL) return CM_OK;
    cm_scope scope = cm_scope_begin();
    if (read_elements(reading, tensor)) cm_explain("the external data of '%s'", tensor->name);
    return cm_scope_leave(scope);
}

cm_status cm_read_external_data(cm_graph_proto *graph, cm_arena *arena, const char *model_path,
                                const char *data_path) {
    struct reading reading = {arena, model_path, data_path};
    cm_status status = each_tensor(graph, read_tensor, &reading);
    cm_names_free(&reading.files);
    return status;
}

/* ---- Writing ---- */

/* Four words at a time, in lanes of their own, to keep up with memory. */
static cm_status hash_tensor(void *context, cm_tensor_proto *tensor) {
    enum { LANES = 4, STRIDE = LANES * sizeof(uint64_t) };
    uint64_t *hash = context, lanes[LANES] = {0}, words[LANES];
    const uint8_t *at = tensor->raw_data.data;
    size_t left = tensor->raw_data.len;
    if (left < LEAST_BYTES) return CM_OK;
    *hash = cm_hash(*hash, left);
    for (; left >= STRIDE; left -= STRIDE, at += STRIDE) {
        memcpy(words, at, STRIDE);
        for (size_t i = 0; i < LANES; i++) {
            uint64_t mixed = (lanes[i] ^ words[i]) * UINT64_C(0x9e3779b97f4a7c15);
            lanes[i] = (mixed ^ mixed >> 32) * UINT64_C(0xd6e8feb86659fd93) + 1;
        }
    }
    *hash = cm_hash_bytes(cm_hash_bytes(*hash, lanes, sizeof lanes), at, left);
    return CM_OK;
}

uint64_t cm_hash_external_data(cm_graph_proto *graph) {
    uint64_t hash = 0;
    each_tensor(graph, hash_tensor, &hash);
    return hash;
}

struct writing {
    cm_arena *arena;
    cm_writer *writer;
    const char *location;
    size_t size;
};

static cm_status write_tensor(void *context, cm_tensor_proto *tensor) {
    static const uint8_t padding[ALIGNMENT];
    struct writing *writing = context;
    size_t length = tensor->raw_data.len, offset = cm_round_up(writing->size, ALIGNMENT);
    if (length < LEAST_BYTES) return CM_OK;
    cm_write(writing->writer, padding, offset - writing->size);
    cm_write(writing->writer, tensor->raw_data.data, length);
    writing->size = offset + length;

    const cm_metadata entries[] = {{"location", writing->location},
                                   {"offset", cm_arena_format(writing->arena, "%zu", offset)},
                                   {"length", cm_arena_format(writing->arena, "%zu", length)}};
    tensor->n_external_data = CM_COUNT(entries);
    tensor->external_data = cm_encode_entries(writing->arena, entries, CM_COUNT(entries));
    tensor->has_data_location = true;
    tensor->data_location = EXTERNAL;
    tensor->has_raw_data = false;
    tensor->raw_data = (ProtobufCBinaryData){0};
    return cm_scope_status();
}

cm_status cm_write_external_data(cm_graph_proto *graph, cm_arena *arena, cm_writer *writer,
                                 const char *location) {
    return each_tensor(graph, write_tensor, &(struct writing){arena, writer, location, 0});
}
