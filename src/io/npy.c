/* NumPy's format: a magic string, a version, the header's length, the header, and the elements.
 * The header is a Python literal: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), } */
#include "io/array.h"
#include "io/foreign.h"
#include "trace/apply.h"

#include <cameo/data.h>

#include <inttypes.h>

static const char magic[6] = {'\x93', 'N', 'U', 'M', 'P', 'Y'};

/* A 'descr' is a byte order followed by one of these. */
static const char *const type_codes[CM_DTYPE_LIMIT] = {
    [CM_F16] = "f2", [CM_F32] = "f4", [CM_F64] = "f8", [CM_BOOL] = "b1",
    [CM_I8] = "i1",  [CM_I16] = "i2", [CM_I32] = "i4", [CM_I64] = "i8",
    [CM_U8] = "u1",  [CM_U16] = "u2", [CM_U32] = "u4", [CM_U64] = "u8",
};

/* ---- Reading ---- */

struct parser {
    const char *path, *at; /* the header ends in NUL */
    cm_array_header header;
};

static cm_status malformed(const struct parser *parser, const char *expected) {
    return cm_raise(CM_ERROR_FORMAT, "'%s' is damaged: its header lacks %s", parser->path,
                    expected);
}

/* Steps over white space, and over `token` if that comes next. */
static bool take(struct parser *parser, const char *token) {
    parser->at += strspn(parser->at, " \t\r\n");
    if (strncmp(parser->at, token, strlen(token)) != 0) return false;
    parser->at += strlen(token);
    return true;
}

/* A quoted run of printable ASCII. */
static bool take_string(struct parser *parser, cm_text *text) {
    if (!take(parser, "'") && !take(parser, "\"")) return false;
    char quote = parser->at[-1];
    *text = (cm_text){0};
    for (; *parser->at != quote; parser->at++) {
        if (*parser->at < ' ' || *parser->at > '~') return false;
        cm_append(text, "%c", *parser->at);
    }
    parser->at++;
    return true;
}

static bool take_size(struct parser *parser, int64_t *size) {
    take(parser, "");
    size_t digits = strspn(parser->at, "0123456789");
    for (size_t i = 0; i < digits; i++)
        if (__builtin_mul_overflow(*size, 10, size) ||
            __builtin_add_overflow(*size, *parser->at++ - '0', size))
            return false;
    take(parser, "L"); /* Python 2's long integers */
    return digits > 0;
}

static const char *elements_that_we_lack(char kind) {
    return kind == 'c'                  ? "complex numbers"
           : kind == 'O'                ? "pickled Python objects"
           : kind == 'S' || kind == 'U' ? "strings"
           : kind == 'M' || kind == 'm' ? "dates or durations"
                                        : "elements";
}

static cm_status parse_type(struct parser *parser) {
    if (take(parser, "["))
        return cm_raise(CM_ERROR_UNSUPPORTED, "'%s' holds records with named fields, not numbers",
                        parser->path);
    cm_text text;
    if (!take_string(parser, &text) || !text.length) return malformed(parser, "an element type");
    char order = text.chars[0];
    const char *code = strchr("<>|=", order) ? text.chars + 1 : text.chars;
    parser->header.big_endian = order == '>' || (order != '<' && CM_HOST_IS_BIG_ENDIAN);
    for (int dtype = 0; dtype < CM_DTYPE_LIMIT; dtype++) {
        if (!type_codes[dtype] || strcmp(type_codes[dtype], code) != 0) continue;
        parser->header.type.dtype = (cm_dtype)dtype;
        return CM_OK;
    }
    return cm_raise(CM_ERROR_UNSUPPORTED, "'%s' holds %s of type '%s', which a tensor cannot",
                    parser->path, elements_that_we_lack(*code), text.chars);
}

static cm_status parse_order(struct parser *parser) {
    parser->header.column_major = take(parser, "True");
    if (parser->header.column_major || take(parser, "False")) return CM_OK;
    return malformed(parser, "True or False for 'fortran_order'");
}

static cm_status parse_shape(struct parser *parser) {
    cm_shape shape = {0};
    if (!take(parser, "(")) return malformed(parser, "a shape");
    for (bool more = true; !take(parser, ")"); more = take(parser, ",")) {
        int64_t size = 0;
        if (!more || !take_size(parser, &size)) return malformed(parser, "a shape of valid sizes");
        if (shape.rank == CM_MAX_RANK) return cm_refuse_rank(parser->path);
        shape.dims[shape.rank++] = cm_dim_fixed(size);
    }
    parser->header.type.shape = shape;
    return CM_OK;
}

static cm_status parse_header(struct parser *parser) {
    static const struct {
        const char *key;
        cm_status (*parse)(struct parser *parser);
    } fields[] = {{"descr", parse_type}, {"fortran_order", parse_order}, {"shape", parse_shape}};
    bool seen[CM_COUNT(fields)] = {false};

    if (!take(parser, "{")) return malformed(parser, "a dictionary");
    for (bool more = true; !take(parser, "}"); more = take(parser, ",")) {
        cm_text key;
        if (!more || !take_string(parser, &key) || !take(parser, ":"))
            return malformed(parser, "a key or a closing brace");
        size_t i = 0;
        while (i < CM_COUNT(fields) && strcmp(fields[i].key, key.chars) != 0) i++;
        if (i == CM_COUNT(fields))
            return cm_raise(CM_ERROR_FORMAT, "'%s' is damaged: its header has the unknown key '%s'",
                            parser->path, key.chars);
        CM_TRY(fields[i].parse(parser));
        seen[i] = true;
    }
    for (size_t i = 0; i < CM_COUNT(fields); i++)
        if (!seen[i]) return malformed(parser, fields[i].key);
    return CM_OK;
}

static bool is_npy(cm_bytes start) {
    return start.size && !memcmp(start.data, magic, CM_MIN(start.size, sizeof magic));
}

/* Parses the header, and leaves the elements in `file`. */
static cm_status read_header(struct parser *parser, cm_bytes *file) {
    const char *path = parser->path;
    if (file->size < 8) return cm_refuse_cut_header(path);
    int major = file->data[6], minor = file->data[7];
    if (major < 1 || major > 3 || minor)
        return cm_raise(CM_ERROR_UNSUPPORTED,
                        "'%s' is in version %d.%d of the .npy format; 1.0 to 3.0 can be read", path,
                        major, minor);

    /* The length is little-endian, in two bytes or, from version 2, in four. */
    size_t start = major == 1 ? 10 : 12, length = 0;
    if (file->size < start) return cm_refuse_cut_header(path);
    for (size_t i = start; i-- > 8;) length = length << 8 | file->data[i];
    if (file->size - start < length) return cm_refuse_cut_header(path);

    char *text = cm_temporary(length + 1, 1);
    if (!text) return CM_ERROR_MEMORY;
    parser->at = memcpy(text, file->data + start, length);
    *file = (cm_bytes){file->data + start + length, file->size - start - length};
    return parse_header(parser);
}

cm_tensor *cm_read_npy(const char *path) {
    cm_scope scope = cm_scope_begin();
    struct parser parser = {.path = path};
    cm_bytes file;
    if (cm_read_file_as(path, "a .npy file", is_npy, SIZE_MAX, &file) ||
        read_header(&parser, &file))
        return cm_scope_return(scope, NULL);
    return cm_scope_return(scope, cm_array_decode(path, &parser.header, file));
}

/* ---- Writing ---- */

static void write_header(cm_writer *writer, const cm_layout *layout) {
    enum { PREFIX = 10, ALIGNMENT = 64 };
    const char *order = cm_dtype_size(layout->dtype) == 1 ? "|" : CM_HOST_IS_BIG_ENDIAN ? ">" : "<";
    cm_text header = {0};
    cm_append(&header, "{'descr': '%s%s', 'fortran_order': False, 'shape': (", order,
              type_codes[layout->dtype]);
    for (int axis = 0; axis < layout->rank; axis++)
        cm_append(&header, "%s%" PRId64, axis ? ", " : "", layout->sizes[axis]);
    cm_append(&header, "%s), }", layout->rank == 1 ? "," : "");
    size_t length = cm_round_up(PREFIX + header.length + 1, ALIGNMENT) - PREFIX;
    cm_append(&header, "%*s", (int)(length - header.length), "\n");

    cm_write(writer, magic, sizeof magic);
    cm_write(writer, (uint8_t[]){1, 0, (uint8_t)length, (uint8_t)(length >> 8)}, 4);
    cm_write(writer, header.chars, length);
}

static cm_status write_file(const char *path, cm_tensor *x) {
    CM_TRY(cm_status_of(x));
    if (!type_codes[x->type.dtype])
        return cm_raise(CM_ERROR_UNSUPPORTED, "cannot write '%s': the .npy format has no %s",
                        path ? path : "", cm_dtype_name(x->type.dtype));
    cm_writer *writer = cm_writer_open(path);
    if (!writer) return cm_last_status();
    write_header(writer, &x->layout);
    cm_write(writer, cm_elements(x), cm_layout_bytes(&x->layout));
    return cm_writer_commit(writer);
}

cm_status cm_write_npy(const char *path, cm_tensor *x) {
    cm_scope scope = cm_scope_begin();
    write_file(path, cm_on_host(x, __func__));
    return cm_scope_leave(scope);
}
