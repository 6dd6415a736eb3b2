/* A checkpoint's properties: entries of its metadata, such as "int.epoch": "3". */
#include "base/folder.h"
#include "io/json.h"
#include "train/checkpoint.h"
#include "train/numbers.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static const char *const type_names[] = {
    [CM_INT_PROPERTY] = "int", [CM_FLOAT_PROPERTY] = "float", [CM_STRING_PROPERTY] = "string"};

/* The type that a key of the metadata names, and the property's name after that. */
static cm_property_type split_key(const char *key, const char **name) {
    for (cm_property_type type = CM_INT_PROPERTY; type <= CM_STRING_PROPERTY; type++) {
        size_t length = strlen(type_names[type]);
        if (strncmp(key, type_names[type], length) != 0 || key[length] != '.') continue;
        *name = key + length + 1;
        return type;
    }
    return CM_NO_PROPERTY;
}

struct property {
    cm_property_type type;
    const char *key, *text;
};

static cm_status find(cm_checkpoint *checkpoint, const char *name, struct property *found,
                      const char *function) {
    *found = (struct property){CM_NO_PROPERTY};
    CM_TRY(cm_check(checkpoint, &cm_checkpoint_class, function));
    if (!name || !*name)
        return cm_raise(CM_ERROR_ARGUMENT, "%s: a property needs a name", function);
    for (cm_property_type type = CM_INT_PROPERTY; type <= CM_STRING_PROPERTY; type++) {
        const char *key = cm_format("%s.%s", type_names[type], name);
        if (!key) return CM_ERROR_MEMORY;
        const char *text = json_string_value(json_object_get(checkpoint->metadata, key));
        if (text) *found = (struct property){type, key, text};
    }
    return CM_OK;
}

/* ---- Setting ---- */

static cm_status set(cm_checkpoint *checkpoint, const char *name, cm_property_type type,
                     const char *text, const char *function) {
    cm_scope scope = cm_scope_begin();
    struct property old;
    if (find(checkpoint, name, &old, function)) return cm_scope_leave(scope);
    const char *key = cm_format("%s.%s", type_names[type], name);
    if (key && text) cm_checkpoint_set_note(checkpoint, key, text);
    if (!cm_scope_status() && old.type && (!text || old.type != type))
        json_object_del(checkpoint->metadata, old.key);
    return cm_scope_leave(scope);
}

cm_status cm_set_int_property(cm_checkpoint *checkpoint, const char *name, int64_t value) {
    cm_text text = {0};
    cm_append(&text, "%" PRId64, value);
    return set(checkpoint, name, CM_INT_PROPERTY, text.chars, __func__);
}

cm_status cm_set_float_property(cm_checkpoint *checkpoint, const char *name, double value) {
    return set(checkpoint, name, CM_FLOAT_PROPERTY, cm_number_text(value, 17).chars, __func__);
}

cm_status cm_set_string_property(cm_checkpoint *checkpoint, const char *name, const char *value) {
    return set(checkpoint, name, CM_STRING_PROPERTY, value, __func__);
}

/* ---- Getting ---- */

/* It is borrowed from the checkpoint. NULL on failure. */
static const char *get(cm_checkpoint *checkpoint, const char *name, cm_property_type type,
                       const char *function) {
    cm_scope scope = cm_scope_begin();
    struct property found;
    if (!find(checkpoint, name, &found, function) && found.type != type) {
        if (found.type)
            cm_fail(CM_ERROR_ARGUMENT, "%s: the property '%s' is of type %s", function, name,
                    type_names[found.type]);
        else
            cm_fail(CM_ERROR_ARGUMENT, "%s: there is no property '%s'", function, name);
    }
    return cm_scope_leave(scope) ? NULL : found.text;
}

/* It lasts as long as the current scope, or is NULL. */
static json_t *parse(const char *text, const char *name, json_type type) {
    json_t *number = cm_json_parse(text, strlen(text), type == JSON_REAL ? CM_JSON_ONLY_REALS : 0);
    if (number && json_typeof(number) == type) return number;
    if (number) cm_fail(CM_ERROR_FORMAT, "it is another kind of value");
    cm_explain("the property '%s' holds '%s', which is not of its type", name, text);
    return NULL;
}

int64_t cm_int_property(cm_checkpoint *checkpoint, const char *name) {
    const char *text = get(checkpoint, name, CM_INT_PROPERTY, __func__);
    return json_integer_value(text ? parse(text, name, JSON_INTEGER) : NULL);
}

double cm_float_property(cm_checkpoint *checkpoint, const char *name) {
    const char *text = get(checkpoint, name, CM_FLOAT_PROPERTY, __func__);
    if (!text || !strcmp(text, "nan")) return NAN;
    if (!strcmp(text + (*text == '-'), "inf")) return *text == '-' ? -INFINITY : INFINITY;
    json_t *number = parse(text, name, JSON_REAL);
    return number ? json_real_value(number) : NAN;
}

const char *cm_string_property(cm_checkpoint *checkpoint, const char *name) {
    const char *text = get(checkpoint, name, CM_STRING_PROPERTY, __func__);
    const char *copy = text ? cm_format("%s", text) : NULL;
    return copy ? copy : "";
}

cm_property_type cm_property_type_of(cm_checkpoint *checkpoint, const char *name) {
    cm_scope scope = cm_scope_begin();
    struct property found;
    find(checkpoint, name, &found, __func__);
    return cm_scope_leave(scope) ? CM_NO_PROPERTY : found.type;
}

const char *const *cm_property_names(cm_checkpoint *checkpoint) {
    static const char *const none[] = {NULL};
    if (cm_check(checkpoint, &cm_checkpoint_class, __func__)) return none;
    json_t *metadata = checkpoint->metadata;
    const char **names = cm_temporary(json_object_size(metadata) + 1, sizeof *names),
               **next = names;
    if (!names) return none;
    for (void *at = json_object_iter(metadata); at; at = json_object_iter_next(metadata, at)) {
        const char *name;
        if (!split_key(json_object_iter_key(at), &name)) continue;
        *next = cm_format("%s", name);
        if (!*next++) return none;
    }
    return names;
}
