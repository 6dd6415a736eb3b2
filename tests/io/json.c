/* The JSON parser, judged by jansson's. */
#include "io/json.h"
#include "support/test.h"

#include <string.h>

static const char *const samples[] = {
    "{\"a\": [1, -2, 3.5e+2, 0, -0.0, 1E-3], \"b\": {\"c\": null, \"\": true}, \"d\": false}",
    " [\"x\\n\\\"\\\\\\/\\b\\f\\r\\t\", \"\\u00e9\\u20AC\\ud83d\\ude00\\u0000\", \"é€😀\"]\r\n",
    "[9223372036854775807, -9223372036854775808, 1.7976931348623157e308, 5e-324, 0.1, 1e-999]",
    "{\"k\": 1, \"j\": [[], {}, [[]]], \"k\": 2}",
    "10",
};

static void compare(const char *text, size_t size, int flags, size_t their_flags) {
    json_error_t error;
    json_t *expected = json_loadb(text, size, their_flags | JSON_DECODE_ANY, &error);
    cm_scope scope = cm_scope_begin();
    json_t *value = cm_json_parse(text, size, flags);
    if (expected)
        ck_assert_msg(json_equal(value, expected), "%.*s: %s", (int)size, text, cm_last_error());
    else if (!strstr(error.text, "too big")) /* an integer, which is then a real here */
        ck_assert_msg(!value, "%.*s: %s", (int)size, text, error.text);
    ck_assert_int_eq(cm_scope_end(scope), value ? CM_OK : CM_ERROR_FORMAT);
    json_decref(expected);
}

TEST_EACH(text_that_is_cut_or_changed_reads_as_in_jansson, COUNT(samples)) {
    static const char bytes[] = "\"\\{}[],:.-+eE019 \tudDk\x01\x7f\x80\xc0\xed\xf4\xff";
    size_t size = strlen(samples[_i]);
    char text[128];
    for (size_t at = 0; at <= size; at++) {
        compare(samples[_i], at, CM_JSON_ONLY_REALS, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL);
        for (const char *byte = bytes; *byte; byte++) {
            memcpy(text, samples[_i], size);
            text[at] = *byte;
            compare(text, size + (at == size), 0, JSON_ALLOW_NUL);
            compare(text, size, CM_JSON_UNIQUE_KEYS | CM_JSON_NO_NUL, JSON_REJECT_DUPLICATES);
        }
    }
}

TEST(an_integer_past_64_bits_is_a_real) {
    static const char text[] = "[9223372036854775808, -1000000000000000019884624838656]";
    json_t *list = cm_json_parse(text, strlen(text), 0);
    ck_assert_double_eq(json_real_value(json_array_get(list, 0)), 0x1p63);
    ck_assert_double_eq(json_real_value(json_array_get(list, 1)), -1e30);
}

TEST(what_python_writes_for_numbers_that_are_not_finite) {
    static const char text[] = "[NaN, Infinity, -Infinity, -1]";
    json_t *list = cm_json_parse(text, strlen(text), CM_JSON_FROM_PYTHON);
    ck_assert_str_eq(cm_json_text(list, 0), "[null, null, null, -1]");
    assert_fails(cm_json_parse(text, strlen(text), 0), CM_ERROR_FORMAT, "byte 2: expected a value");
}

TEST(nesting_has_a_limit) {
    enum { MOST = 256 };
    char text[2 * MOST + 2];
    memset(text, '[', MOST + 1);
    memset(text + MOST + 1, ']', MOST + 1);
    ck_assert_ptr_nonnull(cm_json_parse(text + 1, sizeof text - 2, 0));
    assert_fails(cm_json_parse(text, sizeof text, 0), CM_ERROR_FORMAT, "nested too deeply");
}
