#include "onnx/wire.h"

#include "io/foreign.h"

enum { MOST_DEPTH = 100, MOST_BYTES = INT32_MAX };

/* Unpacking may take this much, twice the bytes of data, and EXPANSION times the rest. */
enum { BASE_BUDGET = 1 << 20, EXPANSION = 64 };

/* ---- A scan before unpacking, which would recurse without limit and cannot say what is wrong */

struct scan {
    const uint8_t *at;
    size_t data_bytes;    /* in strings, raw data and skipped fields, which do not expand */
    bool has_known_field; /* in the outermost message, as are the next */
    uint64_t missing;     /* bytes, at the least, of a field that the file ends in */
};

bool cm_read_varint(const uint8_t **at, const uint8_t *end, uint64_t *value) {
    *value = 0;
    for (int shift = 0; shift < 64 && *at < end; shift += 7) {
        uint8_t byte = *(*at)++;
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) return true;
    }
    return false;
}

static cm_wire_type wire_type_of(ProtobufCType type) {
    if (type == PROTOBUF_C_TYPE_FLOAT) return CM_WIRE_FIXED_32;
    if (type == PROTOBUF_C_TYPE_DOUBLE) return CM_WIRE_FIXED_64;
    bool sized = type == PROTOBUF_C_TYPE_STRING || type == PROTOBUF_C_TYPE_BYTES ||
                 type == PROTOBUF_C_TYPE_MESSAGE;
    return sized ? CM_WIRE_SIZED : CM_WIRE_VARINT;
}

static const char too_deep[] = "messages are nested too deeply";

static const char *cut_short(struct scan *scan, int depth, uint64_t missing) {
    scan->missing = depth ? 0 : missing;
    return "a field is cut short";
}

/* Returns what is wrong at `scan->at`, or NULL. */
static const char *scan_message(struct scan *scan, const uint8_t *end,
                                const ProtobufCMessageDescriptor *descriptor, int depth) {
    if (depth > MOST_DEPTH) return too_deep;
    while (scan->at < end) {
        uint64_t tag, value = 0;
        if (!cm_read_varint(&scan->at, end, &tag)) return cut_short(scan, depth, scan->at == end);
        uint64_t wire = tag & 7;
        if (tag < 8 || tag > UINT32_MAX || (wire > CM_WIRE_SIZED && wire != CM_WIRE_FIXED_32))
            return "no field starts like this";
        const ProtobufCFieldDescriptor *field =
            protobuf_c_message_descriptor_get_field(descriptor, (unsigned)(tag >> 3));
        bool packed = field && field->label == PROTOBUF_C_LABEL_REPEATED && wire == CM_WIRE_SIZED;
        if (field && !packed && wire != wire_type_of(field->type))
            return "a field has the wrong type";
        scan->has_known_field |= field && !depth;
        if ((wire == CM_WIRE_VARINT || wire == CM_WIRE_SIZED) &&
            !cm_read_varint(&scan->at, end, &value))
            return cut_short(scan, depth, scan->at == end);
        uint64_t size = cm_payload_bytes(wire, value), left = (uint64_t)(end - scan->at);
        if (size > left) return cut_short(scan, depth, size <= MOST_BYTES ? size - left : 0);

        const uint8_t *next = scan->at + size;
        if (field && field->type == PROTOBUF_C_TYPE_STRING && memchr(scan->at, 0, size))
            return "a name holds a NUL character";
        if (field && field->type == PROTOBUF_C_TYPE_MESSAGE) {
            const char *problem = scan_message(scan, next, field->descriptor, depth + 1);
            if (problem) return problem;
        } else if (!field || wire_type_of(field->type) != CM_WIRE_VARINT) {
            scan->data_bytes += size;
        }
        scan->at = next;
    }
    return NULL;
}

/* ---- Reading ---- */

struct budget {
    cm_arena *arena;
    uint64_t left;
    bool spent;
};

/* Nothing is given back, so the budget bounds the time that merging repeated fields takes, too. */
static void *spend(void *context, size_t bytes) {
    struct budget *budget = context;
    budget->spent |= bytes > budget->left;
    if (budget->spent) return NULL;
    budget->left -= bytes;
    return cm_arena_allocate(budget->arena, bytes);
}

static void keep(void *context, void *memory) {
    (void)context, (void)memory;
}

static cm_status refuse_size(cm_bytes start, const char *path, const char *kind) {
    if (cm_recognize_file(start)) return cm_refuse_foreign(path, start, kind);
    return cm_raise(CM_ERROR_FORMAT, "'%s' is not %s: it is over the format's limit of 2 GiB", path,
                    kind);
}

/* The format has no signature, so a file is taken for another kind only if it is no such message.
 */
static cm_status check_bytes(struct scan *scan, cm_bytes file, const char *path,
                             const ProtobufCMessageDescriptor *descriptor, const char *kind) {
    if (file.size > MOST_BYTES) return refuse_size(file, path, kind);
    const char *problem = scan_message(scan, file.data + file.size, descriptor, 0);
    bool is_doubtful = problem ? problem != too_deep : !scan->has_known_field;
    if (is_doubtful && cm_recognize_file(file)) return cm_refuse_foreign(path, file, kind);
    if (!problem) return CM_OK;
    if (scan->missing && scan->has_known_field)
        return cm_refuse_cut_off(path, "it has %zu bytes, and as %s needs %zu or more", file.size,
                                 kind, file.size + (size_t)scan->missing);
    return cm_raise(CM_ERROR_FORMAT, "'%s' is not %s, or is damaged: %s, at byte %td", path, kind,
                    problem, scan->at - file.data);
}

static void *unpack(cm_bytes file, const char *path, const ProtobufCMessageDescriptor *descriptor,
                    const char *kind, cm_arena *arena) {
    struct scan scan = {file.data};
    if (check_bytes(&scan, file, path, descriptor, kind)) return NULL;
    uint64_t data = scan.data_bytes, structure = file.size - data;
    struct budget budget = {arena, BASE_BUDGET + 2 * data + EXPANSION * structure, false};
    ProtobufCAllocator allocator = {spend, keep, &budget};
    void *message = protobuf_c_message_unpack(descriptor, &allocator, file.size, file.data);
    if (!message && !cm_scope_status())
        cm_fail(CM_ERROR_FORMAT, "'%s' is not %s, or is damaged: %s", path, kind,
                budget.spent ? "it unpacks to far more than its size" : "a field does not parse");
    return message;
}

void *cm_read_message(const char *path, const ProtobufCMessageDescriptor *descriptor,
                      const char *kind, cm_arena *arena) {
    cm_scope scope = cm_scope_begin();
    cm_bytes file;
    bool is_whole;
    if (!cm_read_file_within(path, MOST_BYTES, &file, &is_whole) && !is_whole)
        refuse_size(file, path, kind);
    void *message = cm_scope_status() ? NULL : unpack(file, path, descriptor, kind, arena);
    return cm_scope_leave(scope) ? NULL : message;
}

void *cm_parse_message(cm_bytes bytes, const char *name,
                       const ProtobufCMessageDescriptor *descriptor, const char *kind,
                       cm_arena *arena) {
    cm_scope scope = cm_scope_begin();
    void *message = unpack(bytes, name, descriptor, kind, arena);
    return cm_scope_leave(scope) ? NULL : message;
}

/* ---- Writing ---- */

struct stream {
    ProtobufCBuffer base;
    cm_writer *writer;
};

static void append(ProtobufCBuffer *buffer, size_t size, const uint8_t *bytes) {
    cm_write(((struct stream *)buffer)->writer, bytes, size);
}

bool cm_message_fits(const ProtobufCMessage *message) {
    return protobuf_c_message_get_packed_size(message) <= MOST_BYTES;
}

static cm_status check_size(const ProtobufCMessage *message) {
    if (cm_message_fits(message)) return CM_OK;
    return cm_raise(CM_ERROR_UNSUPPORTED,
                    "it would take %zu bytes, over the format's limit of 2 GiB",
                    protobuf_c_message_get_packed_size(message));
}

cm_status cm_stream_message(cm_writer *writer, const ProtobufCMessage *message) {
    CM_TRY(check_size(message));
    protobuf_c_message_pack_to_buffer(message, &(struct stream){{append}, writer}.base);
    return CM_OK;
}

cm_status cm_write_message(const char *path, const ProtobufCMessage *message) {
    cm_scope scope = cm_scope_begin();
    cm_writer *writer = cm_writer_open(path);
    if (writer && !cm_stream_message(writer, message)) cm_writer_commit(writer);
    return cm_scope_leave(scope);
}

struct cursor {
    ProtobufCBuffer base;
    uint8_t *at;
};

static void copy_out(ProtobufCBuffer *buffer, size_t size, const uint8_t *bytes) {
    struct cursor *cursor = (struct cursor *)buffer;
    if (size) cursor->at = mempcpy(cursor->at, bytes, size);
}

/* protobuf_c_message_pack would move the weights once more for each message around them. */
cm_storage *cm_pack_message(const ProtobufCMessage *message) {
    if (check_size(message)) return NULL;
    cm_storage *storage = cm_storage_on_host(protobuf_c_message_get_packed_size(message));
    if (!storage || cm_own(storage) != storage) return NULL;
    protobuf_c_message_pack_to_buffer(message, &(struct cursor){{copy_out}, storage->memory}.base);
    return storage;
}

cm_entry_proto **cm_encode_entries(cm_arena *arena, const cm_metadata entries[], size_t count) {
    cm_entry_proto **list = cm_arena_allocate(arena, count * sizeof(cm_entry_proto *));
    cm_entry_proto *protos = list ? cm_arena_allocate(arena, count * sizeof *protos) : NULL;
    for (size_t i = 0; protos && i < count; i++) {
        cm_onnx__string_string_entry_proto__init(list[i] = &protos[i]);
        protos[i].key = (char *)entries[i].key;
        protos[i].value = (char *)entries[i].value;
    }
    return protos ? list : NULL;
}
