#include "session/json.h"

#include <string.h>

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
    json_t *checked = json_string(name);
    /* U+0080 to U+009F are control characters too. */
    bool keeps_high = checked;
    json_decref(checked);
    const unsigned char *at = (const unsigned char *)name;
    for (size_t i = 0; at[i]; i++) keeps_high &= at[i] != 0xc2 || at[i + 1] >= 0xa0;
    char *text = cm_temporary(strlen(name) + 1, strlen("\\xNN")), *end = text;
    for (; text && *at; at++) {
        if (*at >= ' ' && (*at < 0x7f || (*at > 0x7f && keeps_high)))
            *end++ = (char)*at;
        else
            end += snprintf(end, sizeof "\\xNN", "\\x%02x", *at);
    }
    return text;
}
