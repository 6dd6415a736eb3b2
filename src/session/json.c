#include "session/json.h"

#include "base/text.h"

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

const char *cm_printable(const char *name) {
    size_t size = cm_make_printable(NULL, 0, name) + 1;
    char *text = cm_temporary(size, 1);
    if (text) cm_make_printable(text, size, name);
    return text;
}
