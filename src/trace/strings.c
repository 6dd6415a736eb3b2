#include "trace/strings.h"

#include "tensor/strings.h"
#include "trace/apply.h"
#include "trace/trace.h"

#include <cameo/create.h>

#include <stdlib.h>

typedef CM_VECTOR(const char *) string_table;

static cm_tensor *to_numbers(cm_tensor *x, string_table *table) {
    cm_tensor *numbers = cm_tensor_blank(&(cm_type){CM_I64, x->type.shape}, "strings");
    CM_REQUIRE(cm_status_of(numbers));
    for (int64_t i = 0, count = cm_layout_count(&x->layout); i < count; i++) {
        ((int64_t *)cm_elements(numbers))[i] = (int64_t)table->count;
        CM_REQUIRE(!cm_push(table, cm_strings_of(x)[i]));
    }
    return numbers;
}

static cm_tensor *to_strings(cm_tensor *x, const string_table *table) {
    const int64_t *numbers = cm_data(cm_cast(x, CM_I64));
    size_t count = (size_t)cm_element_count(x);
    const char **strings = numbers ? cm_temporary(count, sizeof *strings) : NULL;
    if (!strings) return cm_failure();
    for (size_t i = 0; i < count; i++) {
        if ((uint64_t)numbers[i] >= table->count)
            return cm_fail(CM_ERROR_SHAPE, "strings can only be moved");
        strings[i] = table->items[numbers[i]];
    }
    return cm_strings_copy(x->type.shape, strings);
}

static cm_tensor *move_as_numbers(cm_callback *move, void *context, cm_tensor *x[], int count,
                                  uint32_t moved, string_table *table) {
    CM_REQUIRE(!cm_push(table, ""));
    for (int i = 0; i < count; i++) {
        if (!x[i]) continue;
        bool is_moved = moved >> CM_MIN(i, 31) & 1;
        if (is_moved != (x[i]->type.dtype == CM_STRING))
            return cm_fail(CM_ERROR_SHAPE, "input %d is %s, where %s are expected", i,
                           cm_type_text(&x[i]->type).chars, is_moved ? "strings" : "numbers");
        x[i] = is_moved ? to_numbers(x[i], table) : cm_on_host(x[i], "moving strings");
    }
    CM_REQUIRE(cm_scope_status());
    cm_tensor *result = move(context, x);
    CM_REQUIRE(cm_scope_status());
    if (!cm_is_tuple(result)) return to_strings(result, table);
    int size = cm_tuple_size(result);
    cm_tensor **parts = cm_temporary((size_t)size, sizeof(cm_tensor *));
    if (!parts) return cm_failure();
    for (int i = 0; i < size; i++) parts[i] = to_strings(cm_member_at(result, i), table);
    return cm_tuple_new(parts, size);
}

cm_tensor *cm_move_strings(cm_callback *move, void *context, cm_tensor *const inputs[], int count,
                           uint32_t moved) {
    cm_scope scope = cm_scope_begin();
    /* Callers may look for optional inputs past the last. */
    cm_tensor **x = cm_temporary((size_t)count + CM_MAX_OUTPUTS, sizeof(cm_tensor *));
    if (!x) return cm_scope_return(scope, NULL);
    memcpy(x, inputs, (size_t)count * sizeof(cm_tensor *));
    string_table table = {0};
    cm_trace *trace = cm_trace_switch(NULL);
    cm_tensor *result = move_as_numbers(move, context, x, count, moved, &table);
    cm_trace_switch(trace);
    free(table.items);
    return cm_scope_return(scope, result);
}

static cm_tensor *apply_again(void *context, cm_tensor *const inputs[]) {
    const cm_request *request = context;
    return cm_apply(request->op, request->attributes, inputs, request->input_count);
}

cm_tensor *cm_apply_to_strings(const cm_request *request) {
    uint32_t moved = request->op->view ? 1 : request->op->moves;
    if (!moved)
        return cm_fail(CM_ERROR_SHAPE, "%s: it does not take strings",
                       cm_request_text(request).chars);
    return cm_move_strings(apply_again, (void *)request, request->inputs, request->input_count,
                           moved);
}
