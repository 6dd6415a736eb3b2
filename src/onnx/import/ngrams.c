/* TfIdfVectorizer: counting the n-grams of a pool in rows of words or integers. */
#include "onnx/import/strings.h"
#include "onnx/names.h"
#include "onnx/tensor.h"

#include <stdlib.h>

enum { TF, IDF, TFIDF };

/* A word is its number among the pool's. */
struct ngram {
    const int64_t *tokens;
    int64_t length, column;
    float weight;
};

struct pool {
    cm_object object;
    cm_tensor *strings; /* NULL for a pool of integers */
    cm_names words;
    int64_t *numbers;
    CM_VECTOR(struct ngram) ngrams; /* sorted */
    int64_t shortest, longest, most_skipped, width;
    int mode;
};

static void destroy_pool(void *object) {
    struct pool *pool = object;
    cm_release(pool->strings);
    cm_names_free(&pool->words);
    free(pool->numbers);
    free(pool->ngrams.items);
}

static int by_tokens(const void *first, const void *second) {
    const struct ngram *a = first, *b = second;
    if (a->length != b->length) return a->length < b->length ? -1 : 1;
    return memcmp(a->tokens, b->tokens, (size_t)a->length * sizeof *a->tokens);
}

static cm_status number_words(struct pool *pool, const cm_attribute_proto *given) {
    size_t count = given->n_strings;
    pool->strings = cm_retain(cm_decode_strings(CM_SHAPE(count), given->strings));
    const char *const *words = cm_read_strings(pool->strings, &count);
    pool->numbers = cm_allocate(count, sizeof *pool->numbers);
    CM_TRY(cm_scope_status());
    for (size_t i = 0; i < count; i++) {
        if (!cm_names_enter(&pool->words, words[i])) return CM_ERROR_MEMORY;
        pool->numbers[i] = cm_names_find(&pool->words, words[i]);
    }
    return CM_OK;
}

/* The pool has all the 1-grams, then all the 2-grams, and so on, each from its entry in `starts`.
 */
static cm_status list_ngrams(struct pool *pool, const cm_onnx_node *node, const int64_t tokens[],
                             int64_t token_count) {
    const cm_attribute_proto *starts = cm_attribute(node, "ngram_counts");
    const cm_attribute_proto *columns = cm_attribute(node, "ngram_indexes");
    const cm_attribute_proto *weights = pool->mode == TF ? NULL : cm_attribute(node, "weights");
    if (weights && weights->n_floats != columns->n_ints)
        return cm_raise(CM_ERROR_FORMAT, "it needs a weight for each n-gram");
    for (int64_t length = 1; (size_t)length <= starts->n_ints; length++) {
        int64_t at = starts->ints[length - 1];
        int64_t end = (size_t)length < starts->n_ints ? starts->ints[length] : token_count;
        if (at < 0 || at > end || end > token_count || (end - at) % length)
            return cm_raise(CM_ERROR_FORMAT, "ngram_counts does not fit the pool");
        for (; at < end; at += length) {
            size_t index = pool->ngrams.count;
            int64_t column = index < columns->n_ints ? columns->ints[index] : -1;
            if (column < 0 || column >= INT32_MAX)
                return cm_raise(CM_ERROR_FORMAT, "ngram_indexes has no column for n-gram %zu",
                                index);
            if (!cm_push(&pool->ngrams, (struct ngram){tokens + at, length, column,
                                                       weights ? weights->floats[index] : 1}))
                return CM_ERROR_MEMORY;
            pool->width = CM_MAX(pool->width, column + 1);
        }
    }
    if (!pool->ngrams.count || pool->ngrams.count != columns->n_ints)
        return cm_raise(CM_ERROR_FORMAT, "the pool has %zu n-grams, and ngram_indexes %zu",
                        pool->ngrams.count, columns->n_ints);
    pool->longest = CM_MIN(pool->longest, (int64_t)starts->n_ints);
    qsort(pool->ngrams.items, pool->ngrams.count, sizeof(struct ngram), by_tokens);
    return CM_OK;
}

static void *prepare_pool(const cm_onnx_node *node) {
    static const cm_class class = {"pool", destroy_pool};
    struct pool *pool = cm_object_new(&class, sizeof *pool);
    CM_REQUIRE(!pool ||
               cm_choice_attribute(node, "mode", CM_NAMES("TF", "IDF", "TFIDF"), &pool->mode));
    pool->shortest = cm_integer_attribute(node, "min_gram_length", 0);
    pool->longest = cm_integer_attribute(node, "max_gram_length", 0);
    pool->most_skipped = cm_integer_attribute(node, "max_skip_count", 0);
    if (pool->shortest < 1 || pool->longest < pool->shortest || pool->most_skipped < 0)
        return cm_fail(CM_ERROR_FORMAT, "its lengths or its skip count are out of range");
    const cm_attribute_proto *words = cm_attribute(node, "pool_strings");
    const cm_attribute_proto *integers = cm_attribute(node, "pool_int64s");
    if (!words == !integers) return cm_fail(CM_ERROR_FORMAT, "it needs exactly one pool");
    CM_REQUIRE(words ? number_words(pool, words) ||
                           list_ngrams(pool, node, pool->numbers, (int64_t)words->n_strings)
                     : list_ngrams(pool, node, integers->ints, (int64_t)integers->n_ints));
    return pool;
}

/* NULL on failure. */
static const int64_t *read_tokens(const struct pool *pool, cm_tensor *x) {
    if (!pool->strings && cm_dtype_kind(x->type.dtype) & CM_KIND_INTEGER)
        return cm_data(cm_cast(x, CM_I64));
    if (!pool->strings) {
        cm_fail(CM_ERROR_SHAPE, "it needs integers, not %s", cm_type_text(&x->type).chars);
        return NULL;
    }
    size_t count = 0;
    const char *const *words = cm_read_strings(x, &count);
    int64_t *tokens = words ? cm_temporary(count, sizeof *tokens) : NULL;
    for (size_t i = 0; tokens && i < count; i++) tokens[i] = cm_names_find(&pool->words, words[i]);
    return tokens;
}

/* Skipping makes no new 1-grams. `gathered` has room for the longest n-gram. */
static void count_row(const struct pool *pool, const int64_t tokens[], int64_t count,
                      int64_t gathered[], float counts[]) {
    for (int64_t length = pool->shortest; length <= pool->longest; length++) {
        int64_t skips = length > 1 ? CM_MIN(pool->most_skipped, count) : 0;
        for (int64_t step = 1; step <= skips + 1; step++) {
            for (int64_t first = 0; first + (length - 1) * step < count; first++) {
                for (int64_t i = 0; i < length; i++) gathered[i] = tokens[first + i * step];
                const struct ngram *found =
                    bsearch(&(struct ngram){gathered, length}, pool->ngrams.items,
                            pool->ngrams.count, sizeof *found, by_tokens);
                if (!found) continue;
                counts[found->column] =
                    found->weight + (pool->mode == IDF ? 0 : counts[found->column]);
            }
        }
    }
}

static cm_tensor *vectorize(const cm_onnx_node *node, cm_tensor *const x[]) {
    const struct pool *pool = node->prepared;
    cm_shape shape = x[0]->type.shape;
    if (shape.rank != 1 && shape.rank != 2)
        return cm_fail(CM_ERROR_SHAPE, "its input must be [C] or [N, C], not %s",
                       cm_shape_text(&shape).chars);
    const int64_t *tokens = read_tokens(pool, x[0]);
    int64_t *gathered = cm_temporary((size_t)pool->longest, sizeof *gathered);
    if (!tokens || !gathered) return cm_failure();
    int64_t count = shape.dims[shape.rank - 1].size, rows = shape.rank > 1 ? shape.dims[0].size : 1;
    shape.dims[shape.rank - 1] = cm_fixed(pool->width);
    cm_tensor *y = cm_tensor_blank(&(cm_type){CM_F32, shape}, "TfIdfVectorizer");
    CM_REQUIRE(cm_status_of(y));
    float *counts = memset(cm_elements(y), 0, y->storage->bytes);
    for (int64_t row = 0; row < rows; row++)
        count_row(pool, tokens + row * count, count, gathered, counts + row * pool->width);
    return y;
}

const cm_operator cm_ngram_operators[] = {
    {"TfIdfVectorizer", 9, 0, "D",
     "max_gram_length:i! max_skip_count:i! min_gram_length:i! mode:s! ngram_counts:I! "
     "ngram_indexes:I! pool_int64s:I pool_strings:S weights:F",
     vectorize, .prepare = prepare_pool},
    {0},
};
