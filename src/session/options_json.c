/* A session's options as a JSON object, whose keys are the fields' names. */
#include "base/file.h"
#include "base/folder.h"
#include "base/options.h"
#include "base/utf8.h"
#include "io/foreign.h"
#include "io/json.h"
#include "session/options.h"

#include <limits.h>

/* ---- Writing ---- */

/* These two give false if memory runs out. */
static bool put_field(json_t *object, const cm_option_field *field, const char *at) {
    json_t *value;
    if (field->kind == CM_OPTION_TEXT) {
        if (!*(const char *const *)at) return true;
        value = json_string(*(const char *const *)at);
    } else if (field->kind == CM_OPTION_FLAG) {
        if (!*(const bool *)at) return true;
        value = json_true();
    } else {
        int number;
        memcpy(&number, at, sizeof number);
        if (!number) return true;
        value = field->choices ? json_string(field->choices[number - 1]) : json_integer(number);
    }
    return !json_object_set_new(object, field->name, value);
}

static bool put_settings(json_t *object, const cm_setting settings[]) {
    json_t *all = json_object();
    if (json_object_set_new(object, "settings", all)) return false;
    for (; settings->name; settings++)
        if (json_object_set_new(all, settings->name,
                                settings->kind == CM_SETTING_INT
                                    ? json_integer(*(const int64_t *)settings->values)
                                    : json_real(*(const double *)settings->values)))
            return false;
    return true;
}

static const char *to_json(const cm_session_options *given) {
    CM_READ_OPTIONS(cm_session_options, options, given, NULL);
    json_t *object = cm_check_options(&options) ? NULL : cm_json_own(json_object());
    if (!object) return NULL;
    bool is_whole = true;
    for (const cm_option_field *field = cm_option_fields; field->name; field++) {
        const char *at = (const char *)&options + field->offset;
        const char *text = field->kind == CM_OPTION_TEXT ? *(const char *const *)at : NULL;
        if (text && !cm_is_utf8(text)) {
            cm_fail(CM_ERROR_ARGUMENT, "the option '%s' is not UTF-8, as JSON must be",
                    field->name);
            return NULL;
        }
        is_whole &= put_field(object, field, at);
    }
    if (options.settings) is_whole &= put_settings(object, options.settings);
    if (!is_whole) cm_fail_memory();
    const char *text = is_whole ? cm_json_text(object, JSON_INDENT(2)) : NULL;
    return text ? cm_format("%s\n", text) : NULL;
}

const char *cm_session_options_to_json(const cm_session_options *options) {
    return to_json(options);
}

cm_status cm_session_options_save(const cm_session_options *options, const char *path) {
    cm_scope scope = cm_scope_begin();
    const char *text = to_json(options);
    cm_writer *writer = text ? cm_writer_open(path) : NULL;
    if (writer) {
        cm_write(writer, text, strlen(text));
        cm_writer_commit(writer);
    }
    return cm_scope_leave(scope);
}

/* ---- Reading: text stays in the JSON value, which the current scope holds ---- */

static cm_status read_field(const cm_option_field *field, const json_t *value, char *at) {
    static const char *const wanted[] = {[CM_OPTION_TEXT] = "a string",
                                         [CM_OPTION_FLAG] = "true or false",
                                         [CM_OPTION_COUNT] = "a whole number, of 0 or more",
                                         [CM_OPTION_CHOICE] = "one of: "};
    const char *text = json_string_value(value);
    if (field->kind == CM_OPTION_TEXT && text) {
        *(const char **)at = text;
        return CM_OK;
    }
    if (field->kind == CM_OPTION_FLAG && json_is_boolean(value)) {
        *(bool *)at = json_is_true(value);
        return CM_OK;
    }
    json_int_t number =
        field->kind == CM_OPTION_COUNT && json_is_integer(value) ? json_integer_value(value) : -1;
    for (int i = 0; text && field->choices && field->choices[i]; i++)
        if (!strcmp(field->choices[i], text)) number = i + 1;
    if (number < 0 || number > INT_MAX)
        return cm_raise(CM_ERROR_FORMAT, "the option '%s' must be %s%s", field->name,
                        wanted[field->kind],
                        field->choices ? cm_names_text(field->choices).chars : "");
    memcpy(at, &(int){(int)number}, sizeof(int));
    return CM_OK;
}

static cm_status read_settings(json_t *object, const cm_setting **result) {
    if (!json_is_object(object))
        return cm_raise(CM_ERROR_FORMAT, "the option 'settings' must be an object");
    cm_setting *settings = cm_temporary(json_object_size(object) + 1, sizeof *settings);
    union {
        int64_t whole;
        double real;
    } *numbers = cm_temporary(json_object_size(object), sizeof *numbers);
    if (!settings || !numbers) return CM_ERROR_MEMORY;
    *result = settings;
    const char *key;
    json_t *value;
    json_object_foreach(object, key, value) {
        if (json_is_real(value))
            numbers->real = json_real_value(value);
        else
            numbers->whole = json_is_true(value) ? 1 : json_integer_value(value);
        /* What is no number is left without a value, for cm_check_options to name. */
        *settings++ = (cm_setting){key, json_is_real(value) ? CM_SETTING_FLOAT : CM_SETTING_INT,
                                   false, json_is_number(value) || json_is_boolean(value), numbers};
        numbers++;
    }
    return CM_OK;
}

static cm_status read_option(cm_session_options *options, const char *key, json_t *value) {
    if (!strcmp(key, "settings")) return read_settings(value, &options->settings);
    cm_text known = {0};
    for (const cm_option_field *field = cm_option_fields; field->name; field++) {
        if (!strcmp(field->name, key))
            return read_field(field, value, (char *)options + field->offset);
        cm_append(&known, "%s, ", field->name);
    }
    return cm_raise(CM_ERROR_FORMAT, "there is no option '%s'; there are: %ssettings", key,
                    known.chars);
}

static cm_status read_into(cm_session_options *given, cm_bytes text) {
    CM_TRY_OPTIONS(cm_session_options, options, given);
    json_t *object = cm_json_parse(text.data, text.size, CM_JSON_UNIQUE_KEYS | CM_JSON_NO_NUL);
    if (!object) return cm_last_status();
    if (!json_is_object(object))
        return cm_raise(CM_ERROR_FORMAT, "the options must be a JSON object");
    const char *key;
    json_t *value;
    json_object_foreach(object, key, value) CM_TRY(read_option(&options, key, value));
    CM_TRY(cm_check_options(&options));
    /* The caller's struct may be that of an earlier release. */
    size_t size = given->struct_size;
    CM_TRY(
        cm_read_options(given, CM_MIN(size, options.struct_size), &options, "cm_session_options"));
    given->struct_size = size;
    return CM_OK;
}

cm_status cm_session_options_from_json(cm_session_options *options, const char *text) {
    if (!options || !text) return cm_raise(CM_ERROR_ARGUMENT, "%s: an argument is NULL", __func__);
    return read_into(options, cm_skip_order_mark((cm_bytes){(const uint8_t *)text, strlen(text)}));
}

cm_status cm_session_options_load(cm_session_options *options, const char *path) {
    if (!options) return cm_raise(CM_ERROR_ARGUMENT, "%s: the options are NULL", __func__);
    cm_bytes bytes;
    CM_TRY(cm_read_json_text(path, "a JSON object of options", &bytes));
    return read_into(options, bytes) ? cm_explain("cannot read the options in '%s'", path) : CM_OK;
}
