#include "train/runs.h"

#include "base/file.h"
#include "base/folder.h"

cm_tensor *const *make_rows(int64_t count) {
    cm_tensor **rows = cm_temporary(3, sizeof(cm_tensor *));
    rows[0] = cm_randn(CM_SHAPE(count, FEATURES));
    rows[1] = cm_argmax(cm_slice(rows[0], 1, 0, CLASSES), 1);
    return rows;
}

cm_module *plain_network(void) {
    return cm_nn_sequential(cm_nn_linear(FEATURES, 8), cm_nn_tanh(), cm_nn_linear(8, CLASSES));
}

cm_module *noisy_network(void) {
    return cm_nn_sequential(cm_nn_linear(FEATURES, 8), cm_nn_batch_norm(8), cm_nn_relu(),
                            cm_nn_dropout(0.25), cm_nn_linear(8, CLASSES));
}

cm_tensor *values_of(const cm_named variables[]) {
    cm_tensor *values[64] = {NULL};
    for (size_t i = 0; variables[i].name; i++) {
        ck_assert_uint_lt(i + 1, COUNT(values));
        values[i] = cm_to(cm_detach(variables[i].tensor), cm_cpu());
    }
    return cm_tuple_list(values);
}

cm_tensor *file_bytes(const char *path) {
    cm_bytes contents;
    ck_assert_msg(!cm_read_file(path, &contents), "%s", cm_last_error());
    return cm_tensor_new(CM_U8, CM_SHAPE(contents.size), contents.data);
}

const char *file_text(const char *path) {
    cm_tensor *bytes = file_bytes(path);
    return cm_format("%.*s", (int)cm_element_count(bytes), (const char *)cm_data(bytes));
}

void write_bytes(const char *path, const void *bytes, size_t size) {
    FILE *stream = fopen(path, "wb");
    ck_assert(stream && fwrite(bytes, 1, size, stream) == size && !fclose(stream));
}
