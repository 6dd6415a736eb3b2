#include "onnx/import/strings.h"

#include "base/c_locale.h"
#include "tensor/strings.h"
#include "trace/strings.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

const char *const *cm_read_strings(cm_tensor *x, size_t *count) {
    if (cm_check_tensor(x, "reading strings")) return NULL;
    if (x->type.dtype != CM_STRING) {
        cm_fail(CM_ERROR_SHAPE, "it needs strings, not %s", cm_type_text(&x->type).chars);
        return NULL;
    }
    *count = (size_t)cm_layout_count(&x->layout);
    return cm_strings_of(x);
}

/* ---- Pairs ---- */

struct pairs {
    cm_shape shape;
    size_t count;
    const char *const *left, *const *right;
};

static cm_status broadcast(cm_tensor *const x[], struct pairs *pairs) {
    if (!cm_read_strings(x[0], &pairs->count) || !cm_read_strings(x[1], &pairs->count))
        return cm_last_status();
    pairs->shape = x[0]->type.shape;
    if (!cm_shape_broadcast(&pairs->shape, &x[1]->type.shape))
        return cm_raise(CM_ERROR_SHAPE, "the shapes %s and %s do not broadcast",
                        cm_shape_text(&x[0]->type.shape).chars,
                        cm_shape_text(&x[1]->type.shape).chars);
    pairs->left = cm_read_strings(cm_expand(x[0], pairs->shape), &pairs->count);
    pairs->right = cm_read_strings(cm_expand(x[1], pairs->shape), &pairs->count);
    return cm_scope_status();
}

static cm_tensor *equal(cm_tensor *const x[]) {
    struct pairs pairs = {0};
    CM_REQUIRE(broadcast(x, &pairs) || !pairs.left || !pairs.right);
    cm_tensor *y = cm_tensor_blank(&(cm_type){CM_BOOL, pairs.shape}, "Equal");
    for (size_t i = 0; !cm_status_of(y) && i < pairs.count; i++)
        ((bool *)cm_elements(y))[i] = !strcmp(pairs.left[i], pairs.right[i]);
    return y;
}

static cm_tensor *concatenate(const cm_onnx_node *node, cm_tensor *const x[]) {
    (void)node;
    struct pairs pairs = {0};
    CM_REQUIRE(broadcast(x, &pairs) || !pairs.left || !pairs.right);
    size_t total = 1;
    for (size_t i = 0; i < pairs.count; i++)
        total += strlen(pairs.left[i]) + strlen(pairs.right[i]);
    cm_string *joined = cm_temporary(pairs.count, sizeof *joined);
    char *next = cm_temporary(total, 1);
    if (!joined || !next) return cm_failure();
    for (size_t i = 0; i < pairs.count; i++) {
        char *end = stpcpy(stpcpy(next, pairs.left[i]), pairs.right[i]);
        joined[i] = (cm_string){next, (size_t)(end - next)};
        next = end;
    }
    return cm_strings_new(pairs.shape, joined);
}

/* ---- Moving ---- */

/* Those whose lowerings use more than the ops that move strings, with a bit for each input that
 * holds them. */
static const struct {
    const char *name;
    uint32_t moved;
} movers[] = {
    {"CenterCropPad", 1},
    {"DepthToSpace", 1},
    {"GatherND", 1},
    {"OneHot", 4},
    {"Pad", 1 | 4},
    {"ReverseSequence", 1},
    {"Scatter", 1 | 4},
    {"ScatterElements", 1 | 4},
    {"ScatterND", 1 | 4},
    {"SpaceToDepth", 1},
    {"TensorScatter", 1 | 2},
    {"Tile", 1},
    {"Trilu", 1},
};

struct lowering {
    const cm_operator *row;
    const cm_onnx_node *node;
};

static cm_tensor *lower_numbers(void *context, cm_tensor *const x[]) {
    const struct lowering *lowering = context;
    int none;
    CM_REQUIRE(cm_choice_attribute(lowering->node, "reduction", CM_NAMES("none"), &none));
    return lowering->row->lower(lowering->node, x);
}

cm_tensor *cm_lower_with_strings(const cm_operator *row, const cm_onnx_node *node,
                                 cm_tensor *const x[]) {
    int count = (int)node->proto->n_input;
    bool any = false;
    for (int i = 0; i < count; i++) any |= x[i] && x[i]->type.dtype == CM_STRING;
    if (any && !strcmp(row->name, "Equal")) return equal(x);
    for (size_t i = 0; any && i < CM_COUNT(movers); i++)
        if (!strcmp(row->name, movers[i].name))
            return cm_move_strings(lower_numbers, &(struct lowering){row, node}, x, count,
                                   movers[i].moved);
    return NULL;
}

/* ---- Casting, with the decimal point of the C locale whatever the program's is ---- */

enum { NUMBER_ROOM = 32, USUAL_DIGITS = 8, MOST_DIGITS = 17 };

static cm_dtype widest_like(cm_dtype dtype) {
    return cm_dtype_is_float(dtype) || dtype == CM_BOOL ? CM_F64
           : dtype == CM_U64                            ? CM_U64
                                                        : CM_I64;
}

/* With as many more digits as it takes to read back the same number. */
static int write_float(char *text, double value, bool is_double) {
    if (!isfinite(value))
        return snprintf(text, NUMBER_ROOM, "%s", isnan(value) ? "NaN" : value > 0 ? "INF" : "-INF");
    for (int digits = USUAL_DIGITS;; digits++) {
        int length = snprintf(text, NUMBER_ROOM, "%.*g", digits, value);
        if (digits == MOST_DIGITS || value == (is_double ? strtod(text, NULL) : strtof(text, NULL)))
            return length;
    }
}

cm_tensor *cm_numbers_to_strings(cm_tensor *x) {
    cm_dtype wide = widest_like(x->type.dtype);
    const void *numbers = cm_data(cm_cast(cm_on_host(x, "a cast to strings"), wide));
    if (!numbers) return cm_failure();
    size_t count = (size_t)cm_element_count(x);
    cm_string *strings = cm_temporary(count, sizeof *strings);
    char *text = cm_temporary(count, NUMBER_ROOM);
    locale_t before = strings && text ? cm_enter_c_locale() : (locale_t)0;
    if (!before) return cm_failure();
    for (size_t i = 0; i < count; i++, text += NUMBER_ROOM) {
        int length = wide == CM_I64
                         ? snprintf(text, NUMBER_ROOM, "%" PRId64, ((const int64_t *)numbers)[i])
                     : wide == CM_U64
                         ? snprintf(text, NUMBER_ROOM, "%" PRIu64, ((const uint64_t *)numbers)[i])
                         : write_float(text, ((const double *)numbers)[i], x->type.dtype == CM_F64);
        strings[i] = (cm_string){text, (size_t)length};
    }
    cm_leave_c_locale(before);
    return cm_strings_new(x->type.shape, strings);
}

static bool is_all_read(const char *text, const char *end) {
    return end > text && !end[strspn(end, " \t\r\n")];
}

/* An integer is read exactly if it is written as one, and otherwise by way of a float. */
static bool read_number(const char *text, cm_dtype dtype, void *element) {
    char *end;
    errno = 0;
    if (dtype != CM_F64) {
        *(uint64_t *)element =
            dtype == CM_U64 ? strtoull(text, &end, 10) : (uint64_t)strtoll(text, &end, 10);
        if (!errno && is_all_read(text, end)) return true;
    }
    cm_element_store(dtype, element, strtod(text, &end));
    return is_all_read(text, end);
}

cm_tensor *cm_strings_to_numbers(cm_tensor *x, cm_dtype dtype) {
    size_t count = 0, i = 0;
    const char *const *strings = cm_read_strings(x, &count);
    cm_tensor *y = cm_tensor_blank(&(cm_type){widest_like(dtype), x->type.shape}, "Cast");
    locale_t before = cm_scope_status() ? (locale_t)0 : cm_enter_c_locale();
    if (!before) return cm_failure();
    while (i < count && read_number(strings[i], y->type.dtype, (uint64_t *)cm_elements(y) + i)) i++;
    cm_leave_c_locale(before);
    return i < count ? cm_fail(CM_ERROR_RANGE, "'%.100s' is not a number", strings[i]) : y;
}

const cm_operator cm_string_operators[] = {
    {"StringConcat", 20, 0, "DD", "", concatenate},
    {0},
};
