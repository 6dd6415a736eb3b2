#include "base/options.h"

#include "base/memory.h"

#include <string.h>

static bool is_zero(const void *bytes, size_t from, size_t to) {
    while (from < to && !((const char *)bytes)[from]) from++;
    return from >= to;
}

cm_status cm_read_options(void *options, size_t size, const void *given, const char *type) {
    enum { LARGEST = 4096 };
    size_t given_size = given ? *(const size_t *)given : sizeof(size_t);
    if (given_size < sizeof(size_t) || given_size > LARGEST)
        return cm_raise(CM_ERROR_ARGUMENT, "struct_size is %zu: set it to CM_OPTIONS_SIZE(%s)",
                        given_size, type);
    if (given && !is_zero(given, size, given_size))
        return cm_raise(CM_ERROR_UNSUPPORTED,
                        "a field of %s is set that is too new for the program or for Cameo %s",
                        type, cm_version());
    if (given) memcpy(options, given, CM_MIN(given_size, size));
    *(size_t *)options = size;
    return CM_OK;
}

cm_status cm_check_taken(const cm_option_rule rules[], const void *options, unsigned taker,
                         const char *function) {
    for (; rules->name; rules++)
        if (!(rules->takers & taker) &&
            !is_zero(options, rules->offset, rules->offset + rules->size))
            return cm_raise(CM_ERROR_ARGUMENT, "%s does not take '%.*s'", function,
                            (int)strcspn(rules->name, "."), rules->name);
    return CM_OK;
}
