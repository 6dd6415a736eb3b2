#include "onnx/outline.h"

#include "onnx/wire.h"

#include <stdlib.h>

enum { LEAST_FILE = 1 << 20, LEAST_WEIGHT = 1 << 12, WINDOW = 1 << 13, LENGTH_BYTES = 5 };

/* The fields from a model down to a weight: graph, initializer and raw_data. */
static const uint64_t path_tags[] = {7 << 3 | CM_WIRE_SIZED, 5 << 3 | CM_WIRE_SIZED,
                                     9 << 3 | CM_WIRE_SIZED};

struct outline {
    cm_reader *reader;
    uint64_t size, at;
    uint64_t window_start, window_end;
    uint8_t window[WINDOW];

    uint8_t *rest; /* with room for the whole file, of which little is touched */
    size_t length, initializers;
    CM_VECTOR(cm_file_piece) weights;
    CM_VECTOR(size_t) owners;
};

static bool read_number(struct outline *o, uint64_t end, uint64_t *number) {
    if (o->at + CM_MOST_VARINT_BYTES > o->window_end && o->window_end < o->size) {
        o->window_start = o->at;
        o->window_end = CM_MIN(o->at + WINDOW, o->size);
        if (cm_read_at(o->reader, o->at, o->window, o->window_end - o->at)) return false;
    }
    const uint8_t *first = o->window + (o->at - o->window_start), *next = first;
    bool is_whole = cm_read_varint(&next, first + (CM_MIN(end, o->window_end) - o->at), number);
    o->at += (uint64_t)(next - first);
    return is_whole;
}

/* The file's bytes from `start` to where it is being read. */
static bool keep(struct outline *o, uint64_t start) {
    size_t count = o->at - start;
    uint8_t *to = o->rest + o->length;
    o->length += count;
    if (start < o->window_start || o->at > o->window_end)
        return !cm_read_at(o->reader, start, to, count);
    memcpy(to, o->window + (start - o->window_start), count);
    return true;
}

static bool walk(struct outline *o, uint64_t end, size_t depth);

/* A large field of the path. A message's new length is not known until its end, so that gets as
 * many bytes as the old one had, of which the spare ones hold zeros. */
static bool descend(struct outline *o, uint64_t start, uint64_t tag_end, uint64_t size,
                    size_t depth) {
    if (depth + 1 == CM_COUNT(path_tags)) {
        o->at += size;
        return cm_push(&o->weights, (cm_file_piece){o->at - size, size}) &&
               cm_push(&o->owners, o->initializers - 1);
    }
    size_t digits = o->at - tag_end;
    if (digits > LENGTH_BYTES || !keep(o, start)) return false;
    size_t first = o->length;
    if (!walk(o, o->at + size, depth + 1)) return false;
    for (size_t i = 0; i < digits; i++)
        o->rest[first - digits + i] =
            (uint8_t)(((o->length - first) >> 7 * i & 0x7f) | (i + 1 < digits ? 0x80 : 0));
    return true;
}

/* Only the initializers may repeat, since a later graph or raw_data would change the earlier. */
static bool walk(struct outline *o, uint64_t end, size_t depth) {
    for (int seen = 0; o->at < end;) {
        uint64_t start = o->at, tag, size = 0;
        if (!read_number(o, end, &tag)) return false;
        uint64_t tag_end = o->at, wire = tag & 7;
        if ((wire == CM_WIRE_VARINT || wire == CM_WIRE_SIZED) && !read_number(o, end, &size))
            return false;
        size = cm_payload_bytes(wire, size);
        bool is_on_path = tag == path_tags[depth];
        o->initializers += is_on_path && depth == 1;
        if (size > end - o->at || (is_on_path && depth != 1 && seen++)) return false;
        if (is_on_path && size >= LEAST_WEIGHT) {
            if (!descend(o, start, tag_end, size, depth)) return false;
            continue;
        }
        o->at += size;
        if (!keep(o, start)) return false;
    }
    return true;
}

static cm_model_proto *read_parts(struct outline *o, const char *path, cm_arena *arena) {
    o->reader = cm_reader_open(path, &o->size);
    if (!o->reader || o->size < LEAST_FILE || o->size > INT32_MAX) return NULL;
    o->rest = malloc(o->size);
    if (!o->rest || !walk(o, o->size, 0)) return NULL;
    cm_model_proto *model = cm_parse_message((cm_bytes){o->rest, o->length}, path,
                                             &cm_onnx__model_proto__descriptor, "", arena);
    if (!model || cm_arena_reserve(arena, o->size - o->length + 64 * o->weights.count)) return NULL;
    for (size_t i = 0; i < o->weights.count; i++) {
        cm_file_piece *weight = &o->weights.items[i];
        if (!(weight->memory = cm_arena_allocate(arena, weight->size))) return NULL;
        cm_tensor_proto *tensor = model->graph->initializer[o->owners.items[i]];
        tensor->has_raw_data = true;
        tensor->raw_data = (ProtobufCBinaryData){weight->size, weight->memory};
    }
    return cm_read_pieces(o->reader, o->weights.items, o->weights.count) ? NULL : model;
}

cm_model_proto *cm_read_in_outline(const char *path, cm_arena *arena) {
    if (!cm_is_regular_file(path)) return NULL;
    cm_scope scope = cm_scope_begin();
    struct outline outline = {0};
    cm_model_proto *model = read_parts(&outline, path, arena);
    free(outline.rest);
    free(outline.weights.items);
    free(outline.owners.items);
    cm_scope_end(scope);
    return model;
}
