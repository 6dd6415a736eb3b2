#include "support/test.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static cm_module *small_net(void) {
    cm_module *first = cm_nn_linear(3, 4);
    return cm_nn_sequential(first, cm_nn_batch_norm(4));
}

static void assert_same_state(cm_module *a, cm_module *b, double tolerance) {
    ck_assert_ptr_nonnull(cm_variables(a)->name);
    for (const cm_named *named = cm_variables(a); named->name; named++)
        assert_close_in(named->name, cm_member(b, named->name), named->tensor, tolerance);
}

static void write_raw(const char *header, const void *data, size_t size) {
    FILE *file = fopen("raw", "wb");
    ck_assert_ptr_nonnull(file);
    fwrite(&(uint64_t){strlen(header)}, 8, 1, file);
    fputs(header, file);
    fwrite(data, 1, size, file);
    ck_assert(!fclose(file));
}

TEST(a_state_comes_back_in_each_float_type) {
    static const cm_dtype dtypes[] = {CM_NO_DTYPE, CM_F64, CM_F16, CM_BF16};
    static const double tolerances[] = {0, 0, 1e-3, 1e-2};
    cm_module *net = small_net();
    cm_forward(net, cm_randn(CM_SHAPE(5, 3)));
    for (size_t i = 0; i < COUNT(dtypes); i++) {
        cm_module *other = small_net();
        cm_save_state(net, "state", .dtype = dtypes[i]);
        cm_load_state(other, "state");
        assert_same_state(net, other, tolerances[i]);
        ck_assert_int_eq(cm_dtype_of(cm_read_safetensors("state")->tensor), i ? dtypes[i] : CM_F32);
    }
}

TEST(tensors_of_every_kind_come_back_in_order) {
    cm_tensor *x = cm_transpose(cm_reshape(FLOATS(1, 0, 3, 4, 5, 6), CM_SHAPE(2, 3)), 0, 1);
    const cm_named written[] = {{"flags", cm_cast(x, CM_BOOL)},
                                {"é \"quoted\"", x},
                                {"", cm_scalar(2)},
                                {"nothing", cm_zeros(CM_SHAPE(0, 4))},
                                {"wide", cm_cast(x, CM_U64)},
                                {"half", cm_cast(x, CM_BF16)},
                                {0}};
    cm_write_safetensors("file", written);
    const cm_named *read = cm_read_safetensors("file");
    for (const cm_named *named = written; named->name; named++, read++) {
        ck_assert_str_eq(read->name, named->name);
        assert_equal(read->tensor, named->tensor);
    }
    ck_assert_ptr_null(read->name);
}

TEST(a_file_is_read_by_its_offsets) {
    write_raw("{\"b\":{\"dtype\":\"BF16\",\"shape\":[],\"data_offsets\":[4,6]},\"__metadata__\":{},"
              "\"a\":{\"dtype\":\"F16\",\"shape\":[2],\"data_offsets\":[0,4]}}  ",
              "\x00\x3c\x00\xc1\x40\x40", 6);
    const cm_named *read = cm_read_safetensors("raw");
    assert_ok();
    ck_assert_double_eq(cm_item(read[0].tensor), 3);
    assert_equal(cm_cast(read[1].tensor, CM_F32), FLOATS(1, -2.5f));
}

#define ENTRY(name, dtype, shape, offsets) \
    "\"" name "\":{\"dtype\":\"" dtype "\",\"shape\":[" shape "],\"data_offsets\":[" offsets "]}"

static const struct {
    const char *header, *message;
    cm_status status;
} damaged[] = {
    {"{" ENTRY("a", "F32", "3", "0,12") "}", "is cut off: its tensors take 12 bytes, and 8"},
    {"{" ENTRY("a", "F32", "1", "0,4") "}", "is too long"},
    {"{" ENTRY("a", "F32", "3", "0,8") "}", "'a' is F32 [3], which takes 12 bytes and not 8"},
    {"{" ENTRY("a", "F32", "1", "4,8") "}", "'a' follows a gap"},
    {"{" ENTRY("a", "F32", "2", "0,8") "," ENTRY("b", "F32", "1", "4,8") "}", "'b' overlaps"},
    {"{" ENTRY("a", "F32", "1", "0,4") "," ENTRY("a", "F32", "1", "4,8") "}", "duplicate"},
    {"{" ENTRY("a", "F32", "2", "8,0") "}", "impossible offsets"},
    {"{" ENTRY("a", "F32", "2", "-4,4") "}", "impossible offsets"},
    {"{" ENTRY("a", "F32", "-2,-1", "0,8") "}", "impossible shape"},
    {"{" ENTRY("a", "F32", "2.0", "0,8") "}", "impossible shape"},
    {"{" ENTRY("a", "F32", "4611686018427387906", "0,8") "}", "impossible shape"},
    {"{" ENTRY("a", "U8", "1000000000000", "0,1000000000000") "}", "is cut off"},
    {"{\"a\":3}", "has no type or no shape"},
    {"{\"a\":", "the header of 'raw': line 1, at byte 6: it is cut off"},
    {"[]", "is not a safetensors file"},
    {"{" ENTRY("a", "C64", "1", "0,8") "}", "C64 of 'a'", CM_ERROR_UNSUPPORTED},
    {"{" ENTRY("a", "U8", "8,1,1,1,1,1,1,1,1", "0,8") "}", "8 axes", CM_ERROR_UNSUPPORTED},
};

TEST_EACH(a_damaged_file_is_refused, COUNT(damaged)) {
    write_raw(damaged[_i].header, "12345678", 8);
    assert_fails(ck_assert_ptr_null(cm_read_safetensors("raw")->name),
                 damaged[_i].status ? damaged[_i].status : CM_ERROR_FORMAT, damaged[_i].message);
}

TEST(a_file_cut_anywhere_changes_nothing) {
    cm_module *net = small_net(), *copy = small_net();
    cm_set_state(copy, cm_variables(net));
    cm_save_state(small_net(), "state");
    FILE *file = fopen("state", "rb");
    ck_assert(file && !fseek(file, 0, SEEK_END));
    for (long size = ftell(file); size--;) {
        ck_assert(!truncate("state", size));
        assert_fails(cm_load_state(net, "state"), CM_ERROR_FORMAT, "'state' is");
    }
    fclose(file);
    assert_same_state(net, copy, 0);
    assert_fails(cm_load_state(net, "absent"), CM_ERROR_FILE, "'absent'");
}

TEST(a_failed_save_leaves_the_earlier_file) {
    cm_module *net = small_net();
    cm_save_state(net, "state");
    const cm_named twice[] = {{"a", FLOATS(1)}, {"a", FLOATS(2)}, {0}};
    assert_fails(cm_write_safetensors("state", twice), CM_ERROR_ARGUMENT, "'a' is taken");
    const cm_named garbled[] = {{"\xff", FLOATS(1)}, {0}};
    assert_fails(cm_write_safetensors("state", garbled), CM_ERROR_ARGUMENT, "not UTF-8");
    assert_fails(cm_save_state(net, "state", .dtype = CM_I8), CM_ERROR_ARGUMENT, "as I8");
    ck_assert(!cm_load_state(net, "state"));
}

TEST(keys_are_reported_and_a_mismatch_changes_nothing) {
    cm_module *layer = cm_nn_linear(1, 2);
    cm_tensor *bias = cm_detach(cm_member(layer, "bias")), *other = FLOATS(7, 8);
    const cm_named wrong[] = {{"bias", other}, {"weight", other}, {0}};
    assert_fails(cm_set_state(layer, wrong), CM_ERROR_SHAPE,
                 "'weight' is F32 [2], where the module has F32 [2, 1]");
    const cm_named integers[] = {{"bias", INTEGERS(1, 2)}, {0}};
    assert_fails(cm_set_state(layer, integers), CM_ERROR_SHAPE, "'bias' is I64 [2]");

    cm_write_safetensors("state", ((const cm_named[]){{"head.bias", other}, {"bias", bias}, {0}}));
    assert_fails(cm_load_state(layer, "state", .prefix = "head."), CM_ERROR_ARGUMENT,
                 "1 key is missing: 'weight'; 1 key is unexpected: 'bias'");
    assert_fails(cm_load_state(layer, "state", .prefix = "head.", .allow_missing = true),
                 CM_ERROR_ARGUMENT, "Linear: 1 key is unexpected");
    assert_equal(cm_member(layer, "bias"), bias);

    cm_load_report report;
    cm_load_state(layer, "state", .prefix = "head.", .allow_missing = true,
                  .allow_unexpected = true, .report = &report);
    assert_equal(cm_member(layer, "bias"), other);
    ck_assert_str_eq(report.missing[0], "weight");
    ck_assert_str_eq(report.unexpected[0], "bias");
    ck_assert(!report.missing[1] && !report.unexpected[1]);
}

static cm_module *tied_net(void) {
    cm_module *net = cm_module_new("Tied", NULL, NULL, 0);
    cm_module *table = cm_add_child(net, "table", cm_nn_embedding(600, 2));
    cm_module *head = cm_add_child(net, "head", cm_module_new("Head", NULL, NULL, 0));
    cm_add_parameter(head, "weight", cm_member(table, "weight"));
    return net;
}

TEST(a_tied_weight_is_written_once_and_read_under_any_path) {
    cm_module *net = tied_net();
    cm_save_state(net, "state");
    const cm_named *read = cm_read_safetensors("state");
    ck_assert(!strcmp(read[0].name, "table.weight") && !read[1].name);

    cm_tensor *a = cm_randn(CM_SHAPE(600, 2)), *b = cm_randn(CM_SHAPE(600, 2));
    cm_set_state(net, ((const cm_named[]){{"head.weight", a}, {0}}));
    assert_equal(cm_member(net, "table.weight"), a);
    const cm_named apart[] = {{"table.weight", b}, {"head.weight", a}, {0}};
    assert_fails(cm_set_state(net, apart), CM_ERROR_ARGUMENT, "differ, but are one variable");
    cm_set_state(net, ((const cm_named[]){{"table.weight", b}, {"head.weight", b}, {0}}));
    assert_equal(cm_member(net, "head.weight"), b);
}

TEST(a_summary_counts_each_variable_once) {
    cm_module *net = cm_nn_sequential(tied_net(), cm_nn_relu(), cm_nn_batch_norm(2));
    cm_set_trainable(cm_member(net, "2.bias"), false);
    char *text;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    cm_print_summary(stream, net);
    fclose(stream);
    ck_assert_str_eq(text, "module     type        parameters  shapes\n"
                           "(all)      Sequential       1,204\n"
                           "  0        Tied             1,200\n"
                           "    table  Embedding        1,200  weight [600, 2]\n"
                           "    head   Head                    weight [600, 2] tied\n"
                           "  1        ReLU\n"
                           "  2        BatchNorm            4  weight [2], bias [2] frozen\n"
                           "1,204 parameters, 1,202 trainable; 4,840 bytes with the buffers\n");
    free(text);
}
