/* The outer shape of a tokenizer.json. Nearly all of a file is the model's "vocab" and "merges",
 * which are read here straight into their tables. All the rest becomes the tokenizer's settings. */
#include "io/json.h"
#include "text/tokenizer/tokenizer.h"

#include <math.h>
#include <stdlib.h>

struct reading {
    cm_tokenizer *tokenizer;
    cm_model_lists *lists;
    json_t *model;
};

static cm_status scan_numbered_token(cm_json_scanner *scanner, void *context) {
    const struct reading *reading = context;
    cm_json_number id;
    CM_TRY(cm_json_scan_key(scanner));
    CM_TRY(cm_json_scan_number(scanner, &id));
    if (!id.is_whole || id.is_negative)
        return cm_json_fail(scanner, "an id must be a whole number, 0 or more");
    return cm_lexicon_add(&reading->tokenizer->lexicon, scanner->string, scanner->length,
                          (int64_t)CM_MIN(id.digits, (uint64_t)INT32_MAX));
}

/* The digits as a whole number, times or over a power of ten. That can be a bit away from the
 * nearest double, but it is the number that `tokenizers` breaks ties with. */
static double score_of(cm_json_number number) {
    double scale = pow(10, fabs((double)number.exponent)), value = (double)number.digits;
    value = number.exponent < 0 ? value / scale : value * scale;
    return number.is_negative ? -value : value;
}

static cm_status scan_scored_token(cm_json_scanner *scanner, void *context) {
    const struct reading *reading = context;
    cm_json_number number;
    CM_JSON_EXPECT(scanner, "[");
    CM_TRY(cm_json_scan_string(scanner));
    CM_JSON_EXPECT(scanner, ",");
    CM_TRY(cm_json_scan_number(scanner, &number));
    double score = score_of(number);
    if (!isfinite(score)) return cm_json_fail(scanner, "a score must be a finite number");
    CM_JSON_EXPECT(scanner, "]");
    CM_TRY(cm_lexicon_add(&reading->tokenizer->lexicon, scanner->string, scanner->length,
                          (int64_t)reading->lists->scores.count));
    return cm_push(&reading->lists->scores, score) ? CM_OK : CM_ERROR_MEMORY;
}

static cm_status add_half(cm_model_lists *lists, const char *chars, size_t length) {
    if (!cm_make_room(&lists->halves, lists->halves.count + length + 1)) return CM_ERROR_MEMORY;
    memcpy(lists->halves.items + lists->halves.count, chars, length);
    lists->halves.count += length;
    return cm_push(&lists->ends, (uint32_t)lists->halves.count) ? CM_OK : CM_ERROR_MEMORY;
}

/* ["a", "b"], or in older files "a b". */
static cm_status scan_merge(cm_json_scanner *scanner, void *context) {
    cm_model_lists *lists = ((const struct reading *)context)->lists;
    bool is_list = cm_json_take(scanner, '[');
    CM_TRY(cm_json_scan_string(scanner));
    if (is_list) {
        CM_TRY(add_half(lists, scanner->string, scanner->length));
        CM_JSON_EXPECT(scanner, ",");
        CM_TRY(cm_json_scan_string(scanner));
        CM_JSON_EXPECT(scanner, "]");
        return add_half(lists, scanner->string, scanner->length);
    }
    cm_piece both = {scanner->string, scanner->length};
    if (cm_starts_with(&both, &CM_LITERAL("#version"))) return CM_OK;
    const char *space = memchr(both.chars, ' ', both.length);
    if (!space) return cm_json_fail(scanner, "a merge must be two tokens");
    size_t left = (size_t)(space - both.chars);
    CM_TRY(add_half(lists, both.chars, left));
    return add_half(lists, space + 1, both.length - left - 1);
}

/* Takes over the value. */
static cm_status set_member(json_t *object, const char *key, json_t *value) {
    return json_object_set_new(object, key, value) ? cm_status_of(cm_fail_memory()) : CM_OK;
}

/* The two long lists leave empty ones among the settings, by which an old file's model is known. */
static cm_status scan_model_member(cm_json_scanner *scanner, void *context) {
    json_t *model = ((const struct reading *)context)->model;
    CM_TRY(cm_json_scan_key(scanner));
    bool is_vocabulary = cm_json_string_is(scanner, "vocab");
    if (!is_vocabulary && !cm_json_string_is(scanner, "merges"))
        return cm_json_scan_into(scanner, model, CM_JSON_ONLY_REALS);
    const char *key = is_vocabulary ? "vocab" : "merges";
    if (json_object_get(model, key)) return cm_json_fail(scanner, "the model has this list twice");
    bool is_object = is_vocabulary && cm_json_take(scanner, '{');
    if (!is_object) CM_JSON_EXPECT(scanner, "[");
    CM_TRY(set_member(model, key, is_object ? json_object() : json_array()));
    if (is_object) return cm_json_scan_members(scanner, '}', scan_numbered_token, context);
    return cm_json_scan_members(scanner, ']', is_vocabulary ? scan_scored_token : scan_merge,
                                context);
}

static cm_status scan_file_member(cm_json_scanner *scanner, void *context) {
    struct reading *reading = context;
    json_t *settings = reading->tokenizer->settings;
    CM_TRY(cm_json_scan_key(scanner));
    bool is_model = cm_json_string_is(scanner, "model");
    if (is_model && reading->model) return cm_json_fail(scanner, "the file has two models");
    if (!is_model || !cm_json_take(scanner, '{'))
        return cm_json_scan_into(scanner, settings, CM_JSON_ONLY_REALS);
    CM_TRY(set_member(settings, "model", reading->model = json_object()));
    return cm_json_scan_members(scanner, '}', scan_model_member, reading);
}

static cm_status scan_file(cm_json_scanner *scanner, struct reading *reading) {
    if (!(reading->tokenizer->settings = json_object())) return cm_status_of(cm_fail_memory());
    CM_JSON_EXPECT(scanner, "{");
    CM_TRY(cm_json_scan_members(scanner, '}', scan_file_member, reading));
    CM_TRY(cm_json_scan_end(scanner));
    return cm_lexicon_index(&reading->tokenizer->lexicon);
}

cm_status cm_scan_tokenizer(cm_tokenizer *tokenizer, const char *json, size_t length,
                            cm_model_lists *lists) {
    cm_json_scanner scanner = {json, json, json + length};
    cm_status status = scan_file(&scanner, &(struct reading){tokenizer, lists});
    free(scanner.unescaped.items);
    return status;
}
