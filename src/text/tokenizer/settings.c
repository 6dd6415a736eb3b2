#include "text/tokenizer/settings.h"

#include <math.h>
#include <string.h>

static void reject_value(const json_t *value, const char *name, const char *wanted) {
    if (value)
        cm_reject(CM_ERROR_FORMAT, "'%s' must be %s", name, wanted);
    else
        cm_reject(CM_ERROR_FORMAT, "'%s' is missing", name);
}

const json_t *cm_find_setting(const json_t *object, const char *name) {
    const json_t *value = json_object_get(object, name);
    return json_is_null(value) ? NULL : value;
}

bool cm_flag_setting(const json_t *object, const char *name, bool otherwise) {
    const json_t *value = cm_find_setting(object, name);
    if (value && !json_is_boolean(value)) reject_value(value, name, "true or false");
    return value ? json_is_true(value) : otherwise;
}

int32_t cm_count_of(const json_t *value, const char *name) {
    double number = json_is_number(value) ? json_number_value(value) : -1;
    if (number >= 0 && number == floor(number)) return (int32_t)CM_MIN(number, INT32_MAX);
    reject_value(value, name, "a whole number, 0 or more");
    return 0;
}

int32_t cm_count_setting(const json_t *object, const char *name, int32_t otherwise) {
    const json_t *value = cm_find_setting(object, name);
    return value || otherwise < 0 ? cm_count_of(value, name) : otherwise;
}

cm_piece cm_text_setting(const json_t *object, const char *name, const char *otherwise) {
    const json_t *value = cm_find_setting(object, name);
    if (json_is_string(value))
        return (cm_piece){json_string_value(value), json_string_length(value)};
    if (!value && otherwise) return (cm_piece){otherwise, strlen(otherwise)};
    reject_value(value, name, "a string");
    return (cm_piece){"", 0};
}

int cm_choice_setting(const json_t *object, const char *name, const char *const choices[],
                      const char *otherwise) {
    const char *given = cm_text_setting(object, name, otherwise).chars;
    for (int i = 0; choices[i]; i++)
        if (!strcmp(given, choices[i])) return i;
    cm_reject(CM_ERROR_UNSUPPORTED, "the %s '%.100s' is not supported", name, given);
    return 0;
}

cm_piece cm_character_setting(const json_t *object, const char *name) {
    cm_piece text = cm_text_setting(object, name, NULL);
    if (text.length == cm_character_length(*text.chars)) return text;
    cm_reject(CM_ERROR_FORMAT, "'%s' must be one character", name);
    return (cm_piece){" ", 1};
}

const json_t *cm_list_setting(const json_t *object, const char *name) {
    const json_t *value = cm_find_setting(object, name);
    if (!json_is_array(value)) reject_value(value, name, "a list");
    return value;
}

/* The parser has bounded the depth of sequences. */
cm_status cm_read_component(cm_tokenizer *tokenizer, const cm_component_family *family,
                            const json_t *settings, const char *type) {
    if (!settings) return CM_OK;
    const char *given = json_string_value(json_object_get(settings, "type"));
    if (!(type = given ? given : type))
        return cm_raise(CM_ERROR_FORMAT, "the %s has no type", family->name);
    if (family->members && !strcmp(type, "Sequence")) {
        const json_t *members = cm_list_setting(settings, family->members);
        for (size_t i = 0; i < json_array_size(members); i++)
            CM_TRY(cm_read_component(tokenizer, family, json_array_get(members, i), NULL));
    } else {
        const cm_component *component = family->components;
        while (component->type && strcmp(type, component->type) != 0) component++;
        if (!component->type)
            return cm_raise(CM_ERROR_UNSUPPORTED, "the %s '%.100s' is not supported", family->name,
                            type);
        component->read(tokenizer, settings);
    }
    return cm_scope_status() ? cm_explain("the %s %s", family->name, type) : CM_OK;
}
