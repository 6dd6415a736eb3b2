#include "tensor/strings.h"

static cm_status count_elements(cm_shape shape, size_t *count) {
    CM_TRY(cm_check_type(&(cm_type){CM_I64, shape}, "strings"));
    if (!cm_shape_is_fixed(&shape))
        return cm_raise(CM_ERROR_TRACE, "strings need a fixed shape, not %s",
                        cm_shape_text(&shape).chars);
    *count = (size_t)cm_shape_count(&shape).size;
    return CM_OK;
}

cm_tensor *cm_strings_new(cm_shape shape, const cm_string strings[]) {
    size_t count = 0, characters = 0;
    CM_REQUIRE(count_elements(shape, &count));
    for (size_t i = 0; i < count; i++) {
        if (strings[i].length && memchr(strings[i].chars, 0, strings[i].length))
            return cm_fail(CM_ERROR_UNSUPPORTED, "a NUL character in a string is not supported");
        characters += strings[i].length + 1;
    }
    cm_tensor *x = cm_tensor_bare(&(cm_type){CM_STRING, shape});
    CM_REQUIRE(cm_status_of(x));
    cm_layout_of(&x->type, &x->layout);
    x->storage = cm_storage_on_host(count * sizeof(char *) + characters);
    if (!x->storage) return cm_failure();
    x->storage->bytes = count * sizeof(char *);
    char **elements = x->storage->memory, *next = (char *)(elements + count);
    for (size_t i = 0; i < count; i++) {
        elements[i] = next;
        if (strings[i].length) next = mempcpy(next, strings[i].chars, strings[i].length);
        *next++ = '\0';
    }
    return x;
}

static cm_tensor *measure_and_copy(cm_shape shape, const char *const strings[]) {
    size_t count = 0;
    CM_REQUIRE(count_elements(shape, &count));
    cm_string *measured = cm_temporary(count, sizeof *measured);
    if (!measured) return cm_failure();
    for (size_t i = 0; i < count; i++) {
        if (!strings || !strings[i])
            return cm_fail(CM_ERROR_ARGUMENT, "cm_tensor_new: string %zu is NULL", i);
        measured[i] = (cm_string){strings[i], strlen(strings[i])};
    }
    return cm_strings_new(shape, measured);
}

cm_tensor *cm_strings_copy(cm_shape shape, const char *const strings[]) {
    cm_scope scope = cm_scope_begin();
    return cm_scope_return(scope, measure_and_copy(shape, strings));
}
