/* TensorProto files, and files that are damaged. */
#include "onnx/cases.h"

#include "base/file.h"
#include "onnx/outline.h"
#include "onnx/wire.h"
#include "ops/random.h"
#include "support/files.h"

#include <stdio.h>

#define WRITE(path, literal) save_bytes(path, literal, sizeof(literal) - 1)

TEST(a_tensor_of_any_type_and_layout_comes_back) {
    cm_tensor *numbers = cm_transpose(cm_reshape(cm_arange(6000), CM_SHAPE(60, 100)), 0, 1);
    cm_tensor *shapes[] = {numbers, cm_slice(numbers, 0, 0, 2), cm_slice(numbers, 0, 0, 0),
                           cm_scalar(1)};
    for (cm_dtype dtype = CM_F32; dtype < (cm_dtype)CM_DTYPE_LIMIT; dtype++) {
        for (size_t i = 0; cm_dtype_kind(dtype) && i < COUNT(shapes); i++) {
            cm_write_tensor_proto("x.pb", cm_cast(shapes[i], dtype), i ? "x" : NULL);
            assert_equal(cm_read_tensor_proto("x.pb"), cm_cast(shapes[i], dtype));
        }
    }
}

/* Field 1 (\x08) is a size, 2 (\x10) the type, 4 (\x22) floats, 5 (\x2a) integers, 9 (\x4a) raw
 * data and 14 (\x70) where the data is. */
TEST(a_tensor_is_checked_against_its_data) {
#define assert_refused(bytes, code, text) \
    WRITE("x.pb", bytes);                 \
    assert_fails(cm_read_tensor_proto("x.pb"), code, text)
    assert_refused("\x08\x02\x10\x01\x4a\x04\0\0\0\0", CM_ERROR_FORMAT,
                   "'x.pb': F32 [2] needs 8 bytes of data, but there are 4");
    assert_refused("\x08\x01\x10\x01\x22\x08\0\0\0\0\0\0\0\0", CM_ERROR_FORMAT, "there are 8");
    assert_refused("\x08\xff\xff\xff\xff\x7f\x10\x01", CM_ERROR_FORMAT, "there are 0");
    assert_refused("\x08\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01\x10\x01", CM_ERROR_FORMAT,
                   "no tensor has the shape [-1]");
    assert_refused("\x08\x80\x80\x80\x80\x10\x08\x80\x80\x80\x80\x10\x10\x01", CM_ERROR_FORMAT,
                   "no tensor has the shape");
    assert_refused("\x08\x01\x10\x0e", CM_ERROR_UNSUPPORTED, "the type COMPLEX64 is not supported");
    assert_refused("\x08\x01\x10\x08", CM_ERROR_FORMAT, "STRING [1] has 0 strings");
    assert_refused("\x10\x08\x32\x01\x00", CM_ERROR_UNSUPPORTED, "a NUL character");
    assert_refused("\x08\x01\x10\x63", CM_ERROR_FORMAT, "99 is not an element type");
    assert_refused("\x08\x01\x10\x01\x70\x01", CM_ERROR_UNSUPPORTED, "external data");
    assert_refused("\x0a\x09\1\1\1\1\1\1\1\1\1\x10\x01", CM_ERROR_UNSUPPORTED, "more than 8 axes");

    WRITE("x.pb", "\x08\x02\x10\x09\x2a\x03\x80\x02\x00");
    assert_equal(cm_read_tensor_proto("x.pb"), cm_cast(INTEGERS(1, 0), CM_BOOL));
}

TEST(another_kind_of_file_is_named_as_such) {
    assert_fails(cm_model_open("absent.onnx"), CM_ERROR_FILE, "cannot read 'absent.onnx'");
    assert_fails(cm_import(NULL), CM_ERROR_ARGUMENT, "NULL");
    WRITE("x.onnx", "");
    assert_fails(cm_import("x.onnx"), CM_ERROR_FORMAT,
                 "'x.onnx' is not an ONNX model: it is empty");
    WRITE("x.onnx", "version https://git-lfs.github.com/spec/v1\n");
    assert_fails(cm_session_open("x.onnx"), CM_ERROR_FORMAT, "'x.onnx' is not an ONNX model");
    WRITE("x.onnx", "\x08\x08");
    assert_fails(cm_import("x.onnx"), CM_ERROR_FORMAT, "it has no graph");
    WRITE("x.onnx", "\x08\x08\x3a\x05\x12\x03x\0y");
    assert_fails(cm_import("x.onnx"), CM_ERROR_FORMAT, "NUL character, at byte 6");
    cm_write_tensor_proto("x.pb", FLOATS(1), NULL);
    assert_fails(cm_import("x.pb"), CM_ERROR_FORMAT, "is not an ONNX model");
    assert_fails(ck_assert(!cm_model_describe(cm_model_open("x.pb"))), CM_ERROR_FORMAT, "x.pb");
}

/* Wraps what lies from `*at` to the end of the buffer in a field with that tag. */
static void wrap(uint8_t **at, const uint8_t *end, uint8_t tag) {
    size_t size = (size_t)(end - *at);
    *at -= 4;
    memcpy(*at,
           (uint8_t[]){tag, (uint8_t)(size | 0x80), (uint8_t)(size >> 7 | 0x80),
                       (uint8_t)(size >> 14)},
           4);
}

TEST(deep_nesting_is_refused) {
    static uint8_t buffer[200000];
    uint8_t *end = buffer + sizeof buffer, *at = end;
    while (at - buffer > 20) {
        wrap(&at, end, 0x32); /* an attribute's graph */
        wrap(&at, end, 0x2a); /* a node's attribute */
        wrap(&at, end, 0x0a); /* a graph's node */
    }
    wrap(&at, end, 0x3a); /* the model's graph */
    save_bytes("x.onnx", at, (size_t)(end - at));
    assert_fails(cm_model_open("x.onnx"), CM_ERROR_FORMAT, "nested too deeply");
}

/* A graph that comes again is merged with the one before, at a cost that grows each time. */
TEST(a_file_that_swells_is_refused) {
    static uint8_t buffer[160000];
    for (size_t at = 0; at < sizeof buffer; at += 4)
        memcpy(buffer + at, (uint8_t[]){0x3a, 2, 0x0a, 0}, 4);
    save_bytes("x.onnx", buffer, sizeof buffer);
    assert_fails(cm_model_open("x.onnx"), CM_ERROR_FORMAT, "far more than its size");
}

/* Loading traces every node. Nothing is run, since a changed size may ask for any memory. */
static bool survives(const uint8_t *bytes, size_t size) {
    save_bytes("damaged.onnx", bytes, size);
    cm_scope scope = cm_scope_begin();
    cm_import("damaged.onnx");
    cm_status status = cm_scope_end(scope);
    ck_assert_msg(!status || strstr(cm_last_error(), "'damaged.onnx'"), "%s", cm_last_error());
    return !status;
}

TEST_EACH(a_damaged_file_loads_or_is_refused_by_name, export_case_count()) {
    const op_case *which = export_case(_i);
    export_if_possible(case_has_gradient(which) ? case_backward : case_forward, (void *)which,
                       "whole.onnx", case_ports(which), 0);
    cm_bytes whole = {0};
    ck_assert(!cm_read_file("whole.onnx", &whole) && survives(whole.data, whole.size));
    uint8_t *copy = cm_temporary(whole.size, 1);
    for (uint64_t trial = 0; trial < 40; trial++) {
        uint32_t words[4];
        cm_philox((cm_key){5, (uint64_t)_i}, trial, words);
        memcpy(copy, whole.data, whole.size);
        copy[words[0] % whole.size] ^= (uint8_t)(1 << words[1] % 8);
        survives(copy, whole.size);
        if (trial % 8 == 0) ck_assert(!survives(whole.data, words[2] % whole.size));
    }
}

/* ---- Large files, whose weights are read apart from the rest ---- */

static cm_bytes large_file(cm_module *net) {
    cm_export(net, "large.onnx", CM_INPUTS(CM_INPUT("x", CM_F32, CM_SHAPE(1, 7))));
    cm_bytes whole = {0};
    ck_assert(!cm_read_file("large.onnx", &whole));
    return whole;
}

/* Whether it opens; if so, to what protobuf-c makes of the whole file. */
static bool opens_as_in_memory(const uint8_t *bytes, size_t size) {
    save_bytes("changed.onnx", bytes, size);
    cm_scope scope = cm_scope_begin();
    cm_arena *arena = cm_arena_new();
    const ProtobufCMessage *apart = (void *)cm_read_in_outline("changed.onnx", arena);
    if (apart) {
        void *whole = cm_parse_message((cm_bytes){bytes, size}, "", apart->descriptor, "", arena);
        assert_ok();
        const cm_storage *a = cm_pack_message(apart), *b = cm_pack_message(whole);
        ck_assert(a->bytes == b->bytes && !memcmp(a->memory, b->memory, a->bytes));
    }
    ck_assert(!cm_scope_end(scope));
    return apart;
}

TEST(a_large_file_is_read_in_outline_or_left_to_be_read_whole) {
    cm_module *net =
        cm_nn_sequential(cm_nn_linear(7, 1100), cm_nn_linear(1100, 1001), cm_nn_linear(1001, 1));
    cm_bytes whole = large_file(net);
    ck_assert(opens_as_in_memory(whole.data, whole.size));
    cm_tensor *x = cm_randn(CM_SHAPE(1, 7));
    assert_equal(cm_forward(cm_import("large.onnx"), x), cm_forward(net, x));
    ck_assert(!opens_as_in_memory(whole.data, whole.size / 2));
    assert_fails(cm_model_open("changed.onnx"), CM_ERROR_FORMAT, "is cut off");

    /* Each byte of the headers before the largest weight. */
    uint8_t *copy = memcpy(cm_temporary(whole.size, 1), whole.data, whole.size);
    uint8_t *weight = memmem(copy, whole.size, cm_data(cm_member(net, "1.weight")), 64);
    for (int back = 1; back < 32; back++) {
        weight[-back] ^= (uint8_t)(1 << back % 8);
        opens_as_in_memory(copy, whole.size);
        weight[-back] ^= (uint8_t)(1 << back % 8);
    }
}
