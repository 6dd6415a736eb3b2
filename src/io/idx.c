/* IDX: two zero bytes, a type code, the rank, a 32-bit size for each axis, and the elements in
 * row-major order. Everything is big-endian. */
#include "io/array.h"
#include "io/foreign.h"

#include <cameo/data.h>

#include <limits.h>
#include <stdlib.h>

#define ZLIB_CONST
#include <zlib.h>

static const cm_dtype dtypes[UINT8_MAX + 1] = {
    [0x08] = CM_U8,  [0x09] = CM_I8,  [0x0b] = CM_I16,
    [0x0c] = CM_I32, [0x0d] = CM_F32, [0x0e] = CM_F64,
};

enum { LONGEST_HEADER = 4 + 4 * UINT8_MAX };

static const char wanted[] = "an IDX file";

static bool is_plain(cm_bytes start) {
    const uint8_t *at = start.data;
    return start.size && !at[0] && (start.size < 2 || !at[1]) && (start.size < 3 || dtypes[at[2]]);
}

static bool is_idx(cm_bytes start) {
    return is_plain(start) || (start.size >= 2 && !memcmp(start.data, "\x1f\x8b", 2));
}

/* Leaves the elements in `file`. */
static cm_status read_header(const char *path, cm_bytes *file, cm_array_header *header) {
    const uint8_t *at = file->data;
    size_t size = file->size;
    if (!is_plain(*file)) return cm_refuse_foreign(path, *file, wanted);
    size_t header_size = size < 4 ? 4 : 4 + 4 * (size_t)at[3];
    if (size < header_size) return cm_refuse_cut_header(path);
    if (at[3] > CM_MAX_RANK) return cm_refuse_rank(path);

    *header = (cm_array_header){{dtypes[at[2]], {.rank = at[3]}}, .big_endian = true};
    for (size_t i = 4; i < header_size; i++) {
        cm_dim *dim = &header->type.shape.dims[i / 4 - 1];
        dim->size = dim->size << 8 | at[i];
    }
    *file = (cm_bytes){at + header_size, size - header_size};
    return CM_OK;
}

static cm_tensor *decode(const char *path, cm_bytes file) {
    cm_array_header header = {0};
    CM_REQUIRE(read_header(path, &file, &header));
    return cm_array_decode(path, &header, file);
}

/* ---- gzip ---- */

struct inflater {
    const char *path;
    z_stream stream;
    const uint8_t *end; /* of the file */
    bool is_done;
    CM_VECTOR(uint8_t) plain;
};

static cm_status raise_code(const struct inflater *inflater, int code) {
    if (code == Z_MEM_ERROR) return cm_status_of(cm_fail_memory());
    if (code == Z_BUF_ERROR) return cm_refuse_cut_off(inflater->path, "its gzip stream has no end");
    return cm_raise(CM_ERROR_FORMAT, "'%s' is damaged: gzip finds %s", inflater->path,
                    inflater->stream.msg ? inflater->stream.msg : "an error");
}

/* Inflates member after member, until there are more than `enough` bytes or the file ends. */
static cm_status inflate_past(struct inflater *inflater, size_t enough) {
    z_stream *stream = &inflater->stream;
    while (!inflater->is_done && inflater->plain.count <= enough) {
        size_t count = inflater->plain.count, *capacity = &inflater->plain.capacity;
        if (count == *capacity && !cm_grow(&inflater->plain.items, capacity, 1))
            return CM_ERROR_MEMORY;
        stream->avail_in = (uInt)CM_MIN((size_t)(inflater->end - stream->next_in), UINT_MAX);
        stream->avail_out = (uInt)CM_MIN(*capacity - count, UINT_MAX);
        stream->next_out = inflater->plain.items + count;
        int code = inflate(stream, Z_NO_FLUSH);
        inflater->plain.count = (size_t)(stream->next_out - inflater->plain.items);
        if (code == Z_STREAM_END && stream->next_in < inflater->end) code = inflateReset(stream);
        inflater->is_done = code == Z_STREAM_END;
        if (code != Z_OK && !inflater->is_done) return raise_code(inflater, code);
    }
    return CM_OK;
}

/* The header says how much to inflate, so what follows the array costs nothing. */
static cm_tensor *inflate_and_decode(struct inflater *inflater) {
    CM_REQUIRE(inflate_past(inflater, LONGEST_HEADER));
    cm_bytes start = {inflater->plain.items, inflater->plain.count};
    cm_array_header header = {0};
    size_t bytes = 0;
    CM_REQUIRE(read_header(inflater->path, &start, &header) ||
               cm_array_size(inflater->path, &header.type, &bytes) ||
               inflate_past(inflater, LONGEST_HEADER + bytes));
    return decode(inflater->path, (cm_bytes){inflater->plain.items, inflater->plain.count});
}

static cm_tensor *decode_gzipped(const char *path, cm_bytes packed) {
    enum { EXPECT_GZIP = 16 };
    struct inflater inflater = {path, {.next_in = packed.data}, packed.data + packed.size};
    if (inflateInit2(&inflater.stream, MAX_WBITS + EXPECT_GZIP) != Z_OK) return cm_fail_memory();
    cm_tensor *x = inflate_and_decode(&inflater);
    inflateEnd(&inflater.stream);
    free(inflater.plain.items);
    return x;
}

cm_tensor *cm_read_idx(const char *path) {
    cm_scope scope = cm_scope_begin();
    cm_bytes file;
    if (cm_read_file_as(path, wanted, is_idx, SIZE_MAX, &file)) return cm_scope_return(scope, NULL);
    return cm_scope_return(scope, is_plain(file) ? decode(path, file) : decode_gzipped(path, file));
}
