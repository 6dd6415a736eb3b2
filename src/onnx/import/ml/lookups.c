/* Operators that look values up among keys, and that make or read maps. They run on the host. */
#include "onnx/import/casts.h"
#include "onnx/import/ml/ml.h"

#include <cameo/values.h>

#include <math.h>
#include <stdlib.h>

/* ---- Finding keys ---- */

struct key {
    const char *text; /* or NULL for a number */
    int64_t bits, place;
};

static int compare_keys(const struct key *a, const struct key *b) {
    return a->text && b->text ? strcmp(a->text, b->text)
                              : (a->bits > b->bits) - (a->bits < b->bits);
}

static int compare_keys_and_places(const void *left, const void *right) {
    const struct key *a = left, *b = right;
    int order = compare_keys(a, b);
    return order ? order : (a->place > b->place) - (a->place < b->place);
}

/* As strings, I64 or F64. */
static cm_dtype key_dtype(const cm_tensor *x) {
    cm_dtype dtype = cm_dtype_of(x);
    return dtype == CM_STRING ? dtype : cm_dtype_is_float(dtype) ? CM_F64 : CM_I64;
}

static const void *key_elements(cm_tensor *x) {
    return cm_data(cm_dtype_of(x) == CM_STRING ? x : cm_cast(x, key_dtype(x)));
}

static struct key key_at(cm_dtype dtype, const void *elements, int64_t place) {
    struct key key = {.place = place};
    if (dtype == CM_STRING) key.text = ((const char *const *)elements)[place];
    if (dtype == CM_I64) key.bits = ((const int64_t *)elements)[place];
    if (dtype == CM_F64) {
        double value = ((const double *)elements)[place];
        value = isnan(value) ? NAN : value == 0 ? 0 : value; /* one NaN, and one zero */
        memcpy(&key.bits, &value, sizeof value);
    }
    return key;
}

cm_tensor *cm_places_among(cm_tensor *keys, cm_tensor *x) {
    CM_REQUIRE_TENSOR(keys);
    CM_REQUIRE_TENSOR(x);
    cm_dtype dtype = key_dtype(keys);
    int64_t count = cm_element_count(keys);
    if (count && key_dtype(x) != dtype)
        return cm_fail(CM_ERROR_SHAPE, "it has keys of %s, and cannot look up %s",
                       cm_dtype_name(keys->type.dtype), cm_dtype_name(x->type.dtype));
    const void *known = key_elements(keys), *wanted = key_elements(x);
    struct key *sorted = cm_temporary((size_t)count, sizeof *sorted);
    CM_REQUIRE(!known || !wanted || !sorted);
    cm_tensor *result = cm_tensor_blank(&(cm_type){CM_I64, x->type.shape}, "a lookup");
    CM_REQUIRE(cm_status_of(result));
    for (int64_t i = 0; i < count; i++) sorted[i] = key_at(dtype, known, i);
    qsort(sorted, (size_t)count, sizeof *sorted, compare_keys_and_places);
    int64_t *places = cm_elements(result);
    for (int64_t i = 0, end = cm_element_count(x); i < end; i++) {
        struct key key = key_at(key_dtype(x), wanted, i);
        int64_t low = 0; /* the number of keys that are not past it */
        for (int64_t high = count; low < high;) {
            int64_t middle = low + (high - low) / 2;
            if (compare_keys(&sorted[middle], &key) <= 0)
                low = middle + 1;
            else
                high = middle;
        }
        places[i] = low && !compare_keys(&sorted[low - 1], &key) ? sorted[low - 1].place : count;
    }
    return result;
}

/* The value for each element of `x`, or the one element of `otherwise`. */
static cm_tensor *mapped(cm_tensor *keys, cm_tensor *values, cm_tensor *otherwise, cm_tensor *x) {
    if (!keys || !values || cm_vector_length(keys) != cm_vector_length(values))
        return cm_fail(CM_ERROR_FORMAT, "it needs keys, and one value for each");
    if (cm_vector_length(otherwise) != 1 || cm_dtype_of(otherwise) != cm_dtype_of(values))
        return cm_fail(CM_ERROR_FORMAT, "its default must be one %s",
                       cm_dtype_name(cm_dtype_of(values)));
    cm_tensor *places = cm_places_among(keys, x);
    CM_REQUIRE(cm_status_of(places));
    return cm_index_select(cm_concat(CM_TENSORS(values, otherwise), 0), 0, places);
}

static cm_tensor *one_element(cm_dtype dtype, const char *text, double number) {
    if (dtype == CM_STRING) return cm_tensor_new(dtype, CM_SHAPE(1), CM_NAMES(text));
    return cm_full(dtype, CM_SHAPE(1), number);
}

/* ---- Encoders ---- */

static cm_tensor *encoded(const cm_onnx_node *node, cm_tensor *keys, cm_tensor *values,
                          cm_tensor *x) {
    if (!values) return cm_fail(CM_ERROR_FORMAT, "it has no values");
    cm_dtype dtype = cm_dtype_of(values);
    bool is_float = cm_dtype_is_float(dtype);
    cm_tensor *otherwise = CM_GIVEN(node, "default_tensor",
                                    dtype == CM_STRING ? "default_string"
                                    : is_float         ? "default_float"
                                                       : "default_int64");
    if (!otherwise) otherwise = one_element(dtype, "_Unused", is_float ? -0.0 : -1);
    if (dtype != CM_STRING) otherwise = cm_cast(otherwise, dtype);
    return mapped(keys, values, otherwise, x);
}

static cm_tensor *label_encoder(const cm_onnx_node *node, cm_tensor *const x[]) {
    return encoded(
        node, CM_GIVEN(node, "keys_tensor", "keys_strings", "keys_int64s", "keys_floats"),
        CM_GIVEN(node, "values_tensor", "values_strings", "values_int64s", "values_floats"), x[0]);
}

/* From strings to integers or back, by its input's type. The first LabelEncoder numbers its
 * strings in order. */
static cm_tensor *category_mapper(const cm_onnx_node *node, cm_tensor *const x[]) {
    cm_tensor *strings = CM_GIVEN(node, "cats_strings", "classes_strings");
    cm_tensor *numbers = cm_attribute(node, "classes_strings")
                             ? cm_arange(cm_vector_length(strings))
                             : CM_GIVEN(node, "cats_int64s");
    return x[0]->type.dtype == CM_STRING ? encoded(node, strings, numbers, x[0])
                                         : encoded(node, numbers, strings, x[0]);
}

static cm_tensor *one_hot_encoder(const cm_onnx_node *node, cm_tensor *const x[]) {
    cm_tensor *categories = CM_GIVEN(node, "cats_strings", "cats_int64s");
    if (!categories) return cm_fail(CM_ERROR_FORMAT, "it has no categories");
    int64_t count = cm_vector_length(categories);
    cm_tensor *places =
        cm_places_among(categories, x[0]->type.dtype == CM_STRING ? x[0] : cm_cast(x[0], CM_I64));
    const int64_t *found = cm_data(places);
    if (!found) return cm_failure();
    bool allows_others = cm_integer_attribute(node, "zeros", 1);
    for (int64_t i = 0; !allows_others && i < cm_element_count(places); i++)
        if (found[i] == count)
            return cm_fail(CM_ERROR_RANGE, "element %lld is none of its categories", (long long)i);
    return cm_cast(cm_equal(cm_unsqueeze(places, -1), cm_arange(count)), CM_F32);
}

/* ---- Maps ---- */

/* One row, with the map's value for each of `keys`, or else zero or empty text. */
static cm_tensor *row_by(cm_tensor *keys, cm_tensor *map_keys, cm_tensor *values) {
    CM_REQUIRE(cm_scope_status());
    return cm_unsqueeze(mapped(map_keys, values, one_element(cm_dtype_of(values), "", 0), keys), 0);
}

static cm_tensor *dict_vectorizer(const cm_onnx_node *node, cm_tensor *const x[]) {
    cm_tensor *vocabulary = CM_GIVEN(node, "string_vocabulary", "int64_vocabulary");
    if (!vocabulary) return cm_fail(CM_ERROR_FORMAT, "it has no vocabulary");
    return row_by(vocabulary, cm_map_keys(x[0]), cm_map_values(x[0]));
}

static cm_tensor *cast_map(const cm_onnx_node *node, cm_tensor *const x[]) {
    static const cm_dtype dtypes[] = {CM_F32, CM_STRING, CM_I64};
    int to, is_sparse;
    CM_REQUIRE(
        cm_choice_attribute(node, "cast_to", CM_NAMES("TO_FLOAT", "TO_STRING", "TO_INT64"), &to) ||
        cm_choice_attribute(node, "map_form", CM_NAMES("DENSE", "SPARSE"), &is_sparse));
    cm_tensor *keys = cm_map_keys(x[0]),
              *values = cm_onnx_cast(node, cm_map_values(x[0]), dtypes[to]);
    if (is_sparse) return row_by(cm_arange(cm_integer_attribute(node, "max_map", 1)), keys, values);
    return cm_unsqueeze(cm_index_select(values, 0, cm_argsort(keys, 0)), 0);
}

static cm_tensor *zip_map(const cm_onnx_node *node, cm_tensor *const x[]) {
    cm_tensor *labels = cm_class_labels(node), *rows = cm_as_samples(x[0]);
    CM_REQUIRE(cm_scope_status() || !cm_data(rows));
    int64_t count = cm_size(rows, 0);
    cm_tensor **maps = cm_temporary((size_t)count + 1, sizeof(cm_tensor *));
    if (!maps) return cm_failure();
    for (int64_t i = 0; i < count && !cm_scope_status(); i++)
        maps[i] = cm_map_from(labels, cm_select(rows, 0, i));
    return cm_sequence_list(maps);
}

#define DEFAULTS "default_string:s default_int64:i "
#define PAIRS                                                                               \
    DEFAULTS "default_float:f keys_strings:S keys_int64s:I keys_floats:F values_strings:S " \
             "values_int64s:I values_floats:F "
#define CATEGORIES "cats_strings:S cats_int64s:I "

const cm_operator cm_ml_lookup_operators[] = {
    {"ai.onnx.ml.LabelEncoder", 1, 1, "D", DEFAULTS "classes_strings:S", category_mapper},
    {"ai.onnx.ml.LabelEncoder", 2, 3, "D", PAIRS, label_encoder},
    {"ai.onnx.ml.LabelEncoder", 4, 0, "D", PAIRS "default_tensor:t keys_tensor:t values_tensor:t",
     label_encoder},
    {"ai.onnx.ml.CategoryMapper", 1, 0, "D", DEFAULTS CATEGORIES, category_mapper},
    {"ai.onnx.ml.OneHotEncoder", 1, 0, "D", CATEGORIES "zeros:i", one_hot_encoder},
    {"ai.onnx.ml.DictVectorizer", 1, 0, "V", "string_vocabulary:S int64_vocabulary:I",
     dict_vectorizer},
    {"ai.onnx.ml.CastMap", 1, 0, "V", "cast_to:s map_form:s max_map:i", cast_map},
    {"ai.onnx.ml.ZipMap", 1, 0, "D", "classlabels_strings:S classlabels_int64s:I", zip_map},
    {0},
};
