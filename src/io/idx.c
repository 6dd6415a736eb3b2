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

static cm_tensor *decode(const char *path, cm_bytes file) {
    const uint8_t *at = file.data;
    if (!file.size || at[0] || (file.size > 1 && at[1]) || (file.size > 2 && !dtypes[at[2]]))
        CM_REQUIRE(cm_refuse_foreign(path, file, "an IDX file"));
    size_t header_size = file.size < 4 ? 4 : 4 + 4 * (size_t)at[3];
    if (file.size < header_size) CM_REQUIRE(cm_refuse_cut_header(path));
    if (at[3] > CM_MAX_RANK) CM_REQUIRE(cm_refuse_rank(path));

    cm_array_header header = {{dtypes[at[2]], {.rank = at[3]}}, .big_endian = true};
    for (size_t i = 4; i < header_size; i++) {
        cm_dim *dim = &header.type.shape.dims[i / 4 - 1];
        dim->size = dim->size << 8 | at[i];
    }
    return cm_array_decode(path, &header, (cm_bytes){at + header_size, file.size - header_size});
}

typedef CM_VECTOR(uint8_t) byte_vector;

/* Inflates every member of a gzip file. Returns zlib's last code, Z_STREAM_END on success. */
static int inflate_all(z_stream *stream, cm_bytes packed, byte_vector *plain) {
    const uint8_t *end = packed.data + packed.size;
    stream->next_in = packed.data;
    for (;;) {
        if (plain->count == plain->capacity && !cm_grow(&plain->items, &plain->capacity, 1))
            return Z_MEM_ERROR;
        stream->avail_in = (uInt)CM_MIN((size_t)(end - stream->next_in), UINT_MAX);
        stream->avail_out = (uInt)CM_MIN(plain->capacity - plain->count, UINT_MAX);
        stream->next_out = plain->items + plain->count;
        int code = inflate(stream, Z_NO_FLUSH);
        plain->count = (size_t)(stream->next_out - plain->items);
        if (code == Z_STREAM_END && stream->next_in < end) code = inflateReset(stream);
        if (code != Z_OK) return code;
    }
}

static cm_tensor *decode_gzipped(const char *path, cm_bytes packed) {
    enum { EXPECT_GZIP = 16 };
    z_stream stream = {0};
    if (inflateInit2(&stream, MAX_WBITS + EXPECT_GZIP) != Z_OK) return cm_fail_memory();
    byte_vector plain = {0};
    int code = inflate_all(&stream, packed, &plain);
    cm_tensor *x;
    if (code == Z_STREAM_END)
        x = decode(path, (cm_bytes){plain.items, plain.count});
    else if (code == Z_MEM_ERROR)
        x = cm_fail_memory();
    else if (code == Z_BUF_ERROR)
        x = cm_fail(CM_ERROR_FORMAT, "'%s' is cut off: its gzip stream has no end", path);
    else
        x = cm_fail(CM_ERROR_FORMAT, "'%s' is damaged: gzip finds %s", path,
                    stream.msg ? stream.msg : "an error");
    inflateEnd(&stream);
    free(plain.items);
    return x;
}

cm_tensor *cm_read_idx(const char *path) {
    cm_scope scope = cm_scope_begin();
    cm_bytes file;
    if (cm_read_file(path, &file)) return cm_scope_return(scope, NULL);
    bool gzipped = file.size >= 2 && file.data[0] == 0x1f && file.data[1] == 0x8b;
    return cm_scope_return(scope, gzipped ? decode_gzipped(path, file) : decode(path, file));
}
