/* Strings, containers, and selections whose size depends on data. */
#include "support/test.h"

#include <math.h>
#include <stdlib.h>

#define WORDS(...) VECTOR_(CM_STRING, const char *, __VA_ARGS__)

static void assert_words(cm_tensor *x, const char *const expected[]) {
    const char *const *words = cm_data(x);
    assert_ok();
    int64_t count = 0;
    for (; expected[count]; count++) ck_assert_str_eq(words[count], expected[count]);
    ck_assert_int_eq(cm_element_count(x), count);
}

static void assert_prints(cm_tensor *value, const char *expected) {
    char *text;
    size_t length;
    FILE *stream = open_memstream(&text, &length);
    cm_print(stream, value);
    fclose(stream);
    ck_assert_str_eq(text, expected);
    free(text);
}

TEST(strings_are_copied_and_outlive_what_they_were_moved_from) {
    cm_scope scope = cm_scope_begin();
    char first[] = "one";
    cm_tensor *x = cm_reshape(WORDS(first, "", "três", "four"), CM_SHAPE(2, 2));
    first[0] = 'x';
    cm_tensor *moved = cm_tuple(cm_transpose(x, 0, 1), cm_concat(CM_TENSORS(x, x), 1),
                                cm_index_select(x, 0, INTEGERS(-1)),
                                cm_where(cm_cast(INTEGERS(1, 0), CM_BOOL), x, WORDS("no")));
    moved = cm_scope_return(scope, moved);
    assert_words(cm_at(moved, 0), CM_NAMES("one", "três", "", "four"));
    assert_words(cm_at(moved, 1), CM_NAMES("one", "", "one", "", "três", "four", "três", "four"));
    assert_words(cm_at(moved, 2), CM_NAMES("três", "four"));
    assert_words(cm_at(moved, 3), CM_NAMES("one", "no", "três", "no"));
}

static cm_tensor *same(void *unused, cm_tensor *const x[]) {
    (void)unused;
    return x[0];
}

TEST(what_would_treat_strings_as_numbers_refuses_them) {
    cm_tensor *x = WORDS("a");
    const cm_named named[] = {{"x", x}, {0}};
    assert_fails(cm_add(x, x), CM_ERROR_SHAPE, "strings");
    assert_fails(cm_cast(x, CM_I64), CM_ERROR_SHAPE, "strings");
    assert_fails(cm_cast(FLOATS(1), CM_STRING), CM_ERROR_SHAPE, "strings");
    assert_fails(cm_concat(CM_TENSORS(x, INTEGERS(0)), 0), CM_ERROR_SHAPE, "strings");
    assert_fails(cm_full(CM_STRING, CM_SHAPE(2), 0), CM_ERROR_SHAPE, "strings");
    assert_fails(cm_variable(x), CM_ERROR_SHAPE, "strings");
    assert_fails(cm_tensor_borrow(CM_STRING, CM_SHAPE(1), CM_NAMES("a")), CM_ERROR_SHAPE,
                 "strings");
    assert_fails(cm_call(cm_compile(same, NULL), CM_TENSORS(x)), CM_ERROR_SHAPE, "strings");
    assert_fails(cm_item(x), CM_ERROR_SHAPE, "one number");
    assert_fails(cm_write_npy("x.npy", x), CM_ERROR_UNSUPPORTED, "STRING");
    assert_fails(cm_write_safetensors("x.safetensors", named), CM_ERROR_UNSUPPORTED, "STRING");
    assert_fails(cm_to_dlpack(x), CM_ERROR_UNSUPPORTED, "STRING");
    assert_fails(cm_index_select(x, 0, INTEGERS(1)), CM_ERROR_RANGE, "1");
    assert_fails(WORDS("a", NULL), CM_ERROR_ARGUMENT, "string 1 is NULL");
}

TEST(containers_hold_values_and_check_them) {
    cm_tensor *sequence = cm_sequence(FLOATS(1), FLOATS(2, 3));
    ck_assert_int_eq(cm_kind_of(sequence), CM_VALUE_SEQUENCE);
    ck_assert_int_eq(cm_sequence_length(sequence), 2);
    assert_equal(cm_sequence_at(sequence, -1), FLOATS(2, 3));
    ck_assert_ptr_eq(cm_optional_value(cm_optional(sequence)), sequence);
    ck_assert_ptr_null(cm_optional_value(cm_optional(NULL)));
    ck_assert_ptr_eq(cm_map_values(cm_map_from(WORDS("a", "b"), sequence)), sequence);
    assert_fails(cm_sequence_at(sequence, 2), CM_ERROR_RANGE, "no item 2");
    assert_fails(cm_sequence(FLOATS(1), INTEGERS(1)), CM_ERROR_SHAPE, "F32 [1] and I64 [1]");
    assert_fails(cm_sequence(cm_variable(FLOATS(1))), CM_ERROR_ARGUMENT, "variable");
    assert_fails(cm_map_from(FLOATS(1), FLOATS(1)), CM_ERROR_SHAPE, "integers or strings");
    assert_fails(cm_map_from(INTEGERS(1), sequence), CM_ERROR_SHAPE, "one value for each");
    assert_fails(cm_map_keys(sequence), CM_ERROR_ARGUMENT, "expected a map, got a sequence");
    assert_fails(cm_relu(sequence), CM_ERROR_ARGUMENT, "expected a tensor, got a sequence");
}

TEST(nested_values_print_and_come_back_from_files) {
    cm_tensor *value = cm_optional(cm_sequence(cm_map_from(WORDS("a", "b"), INTEGERS(1, 2))));
    cm_write_value_proto("value.pb", value, "name");
    assert_prints(cm_read_value_proto("value.pb", CM_VALUE_OPTIONAL),
                  "optional sequence of 1 map from STRING to I64\n"
                  "sequence of 1 map from STRING to I64\n"
                  "[0]: map from STRING to I64\n"
                  "keys: STRING [2]\n[\"a\", \"b\"]\n"
                  "values: I64 [2]\n[1, 2]\n");
    cm_write_tensor_proto("tensor.pb", FLOATS(1), NULL);
    assert_fails(cm_read_value_proto("tensor.pb", CM_VALUE_SEQUENCE), CM_ERROR_FORMAT,
                 "SequenceProto");
}

TEST(nonzero_gives_a_row_of_coordinates_for_each) {
    cm_tensor *x = cm_reshape(FLOATS(0, NAN, -0.0f, 0.5f, 0, -2), CM_SHAPE(2, 3));
    assert_equal(cm_nonzero(x), cm_reshape(INTEGERS(0, 1, 1, 0, 1, 2), CM_SHAPE(3, 2)));
    assert_type(cm_nonzero(cm_zeros(CM_SHAPE(2, 0, 3))), "I64 [0, 3]");
    assert_type(cm_nonzero(cm_scalar(1)), "I64 [1, 0]");
}

TEST(a_masked_selection_broadcasts_and_has_a_gradient) {
    cm_tensor *x = cm_parameter(cm_reshape(FLOATS(1, 2, 3, 4, 5, 6), CM_SHAPE(2, 3)));
    cm_tensor *y = cm_masked_select(x, cm_cast(INTEGERS(1, 0, 1), CM_BOOL));
    assert_equal(y, FLOATS(1, 3, 4, 6));
    cm_backward(cm_sum(cm_mul(y, y)));
    assert_equal(cm_flatten(cm_grad(x), 0), FLOATS(2, 0, 6, 8, 0, 12));
    assert_fails(cm_masked_select(x, FLOATS(1, 0, 1)), CM_ERROR_SHAPE, "must be BOOL");
}

TEST(unique_gives_values_places_and_counts) {
    cm_tensor *x = cm_reshape(FLOATS(3, NAN, -1, 3, NAN, 3), CM_SHAPE(3, 2));
    assert_equal(cm_unique(x), cm_tuple(FLOATS(-1, 3, NAN),
                                        cm_reshape(INTEGERS(1, 2, 0, 1, 2, 1), CM_SHAPE(3, 2)),
                                        INTEGERS(1, 3, 2)));
    x = cm_reshape(INTEGERS(2, 1, 2, INT64_MAX, 0, INT64_MAX), CM_SHAPE(2, 3));
    assert_equal(cm_unique_slices(x, -1),
                 cm_tuple(cm_reshape(INTEGERS(1, 2, 0, INT64_MAX), CM_SHAPE(2, 2)),
                          INTEGERS(1, 0, 1), INTEGERS(1, 2)));
    assert_words(cm_at(cm_unique(WORDS("b", "a", "b")), 0), CM_NAMES("a", "b"));
}

static cm_tensor *positive_part(void *unused, cm_tensor *const x[]) {
    (void)unused;
    return cm_masked_select(x[0], cm_greater(x[0], cm_scalar(0)));
}

TEST(a_selection_cannot_be_traced) {
    assert_fails(cm_call(cm_compile(positive_part, NULL), CM_TENSORS(FLOATS(1, -1))),
                 CM_ERROR_TRACE,
                 "cm_masked_select: the size of its result depends on the elements");
}
