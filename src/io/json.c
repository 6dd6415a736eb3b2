#include "io/json.h"

#include "base/c_locale.h"

json_t *cm_json_parse(const void *text, size_t size, size_t flags, json_error_t *error) {
    locale_t before = cm_enter_c_locale();
    json_t *value = json_loadb(text, size, flags, error);
    cm_leave_c_locale(before);
    return value;
}
