#include "io/json.h"

#include "base/c_locale.h"
#include "base/object.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_DEPTH = 256 };

struct holder {
    cm_object object;
    json_t *value;
};

static void destroy_holder(void *object) {
    json_decref(((struct holder *)object)->value);
}

json_t *cm_json_own(json_t *value) {
    static const cm_class class = {"JSON value", destroy_holder};
    if (!value) cm_fail_memory();
    struct holder *holder = value ? cm_object_new(&class, sizeof *holder) : NULL;
    if (holder) return holder->value = value;
    json_decref(value);
    return NULL;
}

/* Into a buffer that is there already: jansson drops a key when its own cannot grow. */
const char *cm_json_text(const json_t *value, size_t style) {
    locale_t before = cm_enter_c_locale();
    size_t size = before ? json_dumpb(value, NULL, 0, style) : 0;
    char *text = size ? cm_temporary(size + 1, 1) : NULL;
    bool is_written = text && json_dumpb(value, text, size, style) == size;
    cm_leave_c_locale(before);
    if (!is_written) cm_fail_memory();
    return is_written ? text : NULL;
}

/* ---- Parsing. Each function leaves a new value in `*value`, or NULL if memory ran out. ---- */

struct container {
    json_t *value;
    int flags, depth;
};

static cm_status scan_value(cm_json_scanner *scanner, const struct container *outer,
                            json_t **value);

/* What a failure leaves unfinished is released here. */
static json_t *next_value(cm_json_scanner *scanner, const struct container *outer) {
    json_t *value = NULL;
    if (scan_value(scanner, outer, &value)) return json_decref(value), NULL;
    if (!value) cm_fail_memory();
    return value;
}

/* For the caller to free. */
static char *copy_of(const char *chars, size_t length) {
    char *copy = cm_allocate(length + 1, 1);
    return copy ? memcpy(copy, chars, length) : NULL;
}

static cm_status scan_number(cm_json_scanner *scanner, int flags, json_t **value) {
    const char *start = scanner->at;
    cm_json_number number;
    CM_TRY(cm_json_scan_number(scanner, &number));
    if (number.is_whole && !number.exponent && !(flags & CM_JSON_ONLY_REALS) &&
        number.digits <= (uint64_t)INT64_MAX + number.is_negative) {
        *value = json_integer((int64_t)(number.is_negative ? -number.digits : number.digits));
        return CM_OK;
    }
    char *text = copy_of(start, (size_t)(scanner->at - start));
    locale_t before = text ? cm_enter_c_locale() : (locale_t)0;
    double real = before ? strtod(text, NULL) : 0;
    cm_leave_c_locale(before);
    free(text);
    if (!before) return CM_ERROR_MEMORY;
    if (isinf(real)) {
        scanner->at = start;
        return cm_json_fail(scanner, "a number is too large");
    }
    *value = json_real(real);
    return CM_OK;
}

static cm_status scan_word_or_number(cm_json_scanner *scanner, int flags, json_t **value) {
    static const struct {
        const char *text;
        json_t *(*make)(void);
        int needed_flag;
    } words[] = {
        {"true", json_true},
        {"false", json_false},
        {"null", json_null},
        {"NaN", json_null, CM_JSON_FROM_PYTHON},
        {"Infinity", json_null, CM_JSON_FROM_PYTHON},
        {"-Infinity", json_null, CM_JSON_FROM_PYTHON},
    };
    size_t left = (size_t)(scanner->end - scanner->at);
    for (size_t i = 0; i < CM_COUNT(words); i++) {
        size_t length = strlen(words[i].text), known = CM_MIN(length, left);
        if (words[i].needed_flag & ~flags || memcmp(scanner->at, words[i].text, known) != 0)
            continue;
        scanner->at += known;
        if (known < length) break;
        *value = words[i].make();
        return CM_OK;
    }
    char first = cm_json_peek(scanner);
    if (first == '-' || (first >= '0' && first <= '9')) return scan_number(scanner, flags, value);
    return cm_json_fail(scanner, "expected a value");
}

static cm_status scan_item(cm_json_scanner *scanner, void *context) {
    const struct container *array = context;
    json_t *value = next_value(scanner, array);
    if (!value) return cm_last_status();
    return json_array_append_new(array->value, value) ? cm_status_of(cm_fail_memory()) : CM_OK;
}

static cm_status scan_keyed(cm_json_scanner *scanner, const struct container *object) {
    if (memchr(scanner->string, 0, scanner->length))
        return cm_json_fail(scanner, "a key holds NUL");
    char *key = copy_of(scanner->string, scanner->length);
    if (!key) return CM_ERROR_MEMORY;
    json_t *value = NULL;
    if (object->flags & CM_JSON_UNIQUE_KEYS && json_object_get(object->value, key))
        cm_json_fail(scanner, "a key is a duplicate");
    else
        value = next_value(scanner, object);
    bool is_set = value && !json_object_set_new_nocheck(object->value, key, value);
    free(key);
    if (value && !is_set) cm_fail_memory();
    return is_set ? CM_OK : cm_last_status();
}

static cm_status scan_member(cm_json_scanner *scanner, void *object) {
    CM_TRY(cm_json_scan_key(scanner));
    return scan_keyed(scanner, object);
}

static cm_status scan_value(cm_json_scanner *scanner, const struct container *outer,
                            json_t **value) {
    char first = cm_json_peek(scanner);
    if (first == '"') {
        CM_TRY(cm_json_scan_string(scanner));
        if (outer->flags & CM_JSON_NO_NUL && memchr(scanner->string, 0, scanner->length))
            return cm_json_fail(scanner, "a string holds NUL");
        *value = json_stringn_nocheck(scanner->string, scanner->length);
        return CM_OK;
    }
    if (first != '{' && first != '[') return scan_word_or_number(scanner, outer->flags, value);
    if (outer->depth == MOST_DEPTH) return cm_json_fail(scanner, "it is nested too deeply");
    scanner->at++;
    bool is_object = first == '{';
    if (!(*value = is_object ? json_object() : json_array())) return CM_OK;
    struct container inner = {*value, outer->flags, outer->depth + 1};
    return cm_json_scan_members(scanner, is_object ? '}' : ']', is_object ? scan_member : scan_item,
                                &inner);
}

cm_status cm_json_scan_into(cm_json_scanner *scanner, json_t *object, int flags) {
    return scan_keyed(scanner, &(struct container){object, flags});
}

json_t *cm_json_parse(const void *text, size_t size, int flags) {
    cm_json_scanner scanner = {text, text, (const char *)text + size};
    json_t *value = next_value(&scanner, &(struct container){NULL, flags});
    free(scanner.unescaped.items);
    return value && cm_json_own(value) && !cm_json_scan_end(&scanner) ? value : NULL;
}
