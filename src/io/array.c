#include "io/array.h"

#include "io/foreign.h"
#include "trace/apply.h"

cm_status cm_refuse_cut_header(const char *path) {
    return cm_refuse_cut_off(path, "it ends inside its header");
}

cm_status cm_refuse_rank(const char *path) {
    return cm_raise(CM_ERROR_UNSUPPORTED, "'%s' holds an array of more than %d axes", path,
                    CM_MAX_RANK);
}

cm_status cm_array_size(const char *path, const cm_type *type, size_t *bytes) {
    cm_scope trial = cm_scope_begin();
    cm_check_type(type, path);
    if (cm_scope_end(trial))
        return cm_raise(CM_ERROR_FORMAT, "'%s' is damaged: %s is too large for any file", path,
                        cm_type_text(type).chars);
    cm_layout layout;
    cm_layout_of(type, &layout);
    *bytes = cm_layout_bytes(&layout);
    return CM_OK;
}

static cm_status check_length(const char *path, const cm_type *type, size_t length) {
    size_t needed;
    CM_TRY(cm_array_size(path, type, &needed));
    if (length < needed)
        return cm_refuse_cut_off(path, "%s takes %zu bytes, and %zu follow the header",
                                 cm_type_text(type).chars, needed, length);
    if (length == needed) return CM_OK;
    return cm_raise(CM_ERROR_FORMAT,
                    "'%s' is too long: %s takes %zu bytes, and more follow the header", path,
                    cm_type_text(type).chars, needed);
}

static void reverse_each(uint8_t *bytes, size_t length, size_t width) {
    for (uint8_t *element = bytes; element < bytes + length; element += width) {
        for (size_t low = 0, high = width - 1; low < high; low++, high--) {
            uint8_t kept = element[low];
            element[low] = element[high];
            element[high] = kept;
        }
    }
}

cm_tensor *cm_array_decode(const char *path, const cm_array_header *header, cm_bytes elements) {
    CM_REQUIRE(check_length(path, &header->type, elements.size));
    cm_tensor *x = cm_tensor_new(header->type.dtype, header->type.shape, elements.data);
    if (cm_status_of(x)) return x;
    size_t width = cm_dtype_size(header->type.dtype);
    if (width > 1 && header->big_endian != CM_HOST_IS_BIG_ENDIAN)
        reverse_each(cm_elements(x), elements.size, width);
    if (!header->column_major) return x;

    cm_layout layout = x->layout;
    for (int axis = 0; axis < layout.rank; axis++)
        layout.strides[axis] = axis ? layout.strides[axis - 1] * layout.sizes[axis - 1] : 1;
    return cm_dense(cm_tensor_over(x->storage, &layout));
}
