#include "texts.h"

#include "lines.h"
#include "print.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static bool as_json, as_json_lines;
static const char *given_second;

const struct flag text_flags[] = {
    {"json", NULL, "print an object for TEXT, or an array for lines", .on = &as_json},
    {"jsonl", NULL, "read a JSON string and print an object on each line", .on = &as_json_lines},
    {0},
};

const struct flag pair_flags[] = {
    {"pair", "TEXT", "a second text, to pair with each", .text = &given_second},
    {0},
};

void check_text_usage(struct words operands) {
    if (as_json && as_json_lines) wrong_usage("--json and --jsonl exclude each other");
    if (operands.count > 2)
        wrong_usage("'%s' follows the TEXT; put a text of several words in quotes",
                    operands.items[2]);
}

/* ---- Results ---- */

/* The array of --json. Its latest element waits until it is known whether a comma follows. */
static bool array_is_open;
static char *waiting_element;

bool wants_json_results(void) {
    return as_json || as_json_lines;
}

void print_text_result(json_t *result) {
    char *line = format_json_line(result);
    if (!array_is_open) {
        print_line("%s", line);
        free(line);
        return;
    }
    if (waiting_element)
        print_line("  %s,", waiting_element);
    else
        print_line("[");
    free(waiting_element);
    waiting_element = line;
}

static void close_array(bool is_whole) {
    if (waiting_element) print_line("  %s", waiting_element);
    if (waiting_element || is_whole) print_line(waiting_element ? "]" : "[]");
    free(waiting_element);
}

/* ---- Batches ---- */

/* Each array has room for the job's most, and one more. */
struct batch {
    const struct text_job *job;
    int count;
    char **items, **seconds;
    size_t *lengths, *second_lengths;
    int64_t *lines; /* 0 for the argument */
};

static char *copy_bytes(const char *bytes, size_t length) {
    return memcpy(or_exit(calloc(length + 1, 1)), bytes, length);
}

static void add_text(struct batch *batch, int64_t line, const char *text, size_t length,
                     const json_t *second) {
    int i = batch->count++;
    const char *other = second ? json_string_value(second) : given_second;
    batch->lines[i] = line;
    batch->items[i] = copy_bytes(text, batch->lengths[i] = length);
    batch->second_lengths[i] = second ? json_string_length(second) : other ? strlen(other) : 0;
    batch->seconds[i] = other ? copy_bytes(other, batch->second_lengths[i]) : NULL;
}

static cm_status work_on(const struct batch *batch, int first, int count) {
    const char *alone[] = {batch->items[first], NULL};
    struct texts texts = {count, count == 1 ? alone : (const char *const *)batch->items, NULL,
                          batch->lengths + first, batch->second_lengths + first};
    for (int i = first; i < first + count; i++)
        if (batch->seconds[i]) texts.seconds = (const char *const *)batch->seconds + first;
    cm_scope scope = cm_scope_begin();
    batch->job->work(batch->job->context, &texts);
    return cm_scope_end(scope);
}

static cm_status work_on_each(const struct batch *batch) {
    for (int i = 0; i < batch->count; i++) {
        cm_status status = work_on(batch, i, 1);
        if (status && !batch->lines[i]) return FAIL(status, "%s", cm_last_error());
        if (status) return FAIL(status, "line %" PRId64 ": %s", batch->lines[i], cm_last_error());
    }
    return CM_OK;
}

static cm_status hand_over(struct batch *batch) {
    batch->items[batch->count] = NULL;
    bool is_done = batch->count > 1 && !work_on(batch, 0, batch->count);
    cm_status status = is_done ? CM_OK : work_on_each(batch);
    for (; batch->count; batch->count--) {
        free(batch->items[batch->count - 1]);
        free(batch->seconds[batch->count - 1]);
    }
    return status;
}

/* ---- Reading. A problem is text for the caller to free, or NULL. ---- */

static char *encoding_problem(const char *what, const char *text, size_t length) {
    size_t valid = valid_utf8_length(text, length);
    if (valid == length) return NULL;
    return format_text("%s is not valid UTF-8: byte %zu is 0x%02x", what, valid + 1,
                       (unsigned char)text[valid]);
}

static char *add_json_line(struct batch *batch, const struct line *line) {
    json_error_t error;
    json_t *value = json_loadb(line->chars, line->length, JSON_DECODE_ANY | JSON_ALLOW_NUL, &error);
    if (!value) return format_text("it is not a JSON string: %s", error.text);
    bool takes_pairs = batch->job->takes_pairs && !given_second;
    const json_t *second =
        takes_pairs && json_array_size(value) == 2 ? json_array_get(value, 1) : NULL;
    const json_t *first = json_is_string(second) ? json_array_get(value, 0) : value;
    bool is_text = json_is_string(first);
    if (is_text)
        add_text(batch, line->number, json_string_value(first), json_string_length(first), second);
    json_decref(value);
    return is_text
               ? NULL
               : format_text("it is not a JSON string%s", takes_pairs ? " or a pair of them" : "");
}

static char *add_line(struct batch *batch, const struct line *line) {
    if (line->number == 1 &&
        (!strncmp(line->chars, "\xff\xfe", 2) || !strncmp(line->chars, "\xfe\xff", 2)))
        return format_text("the text is UTF-16; save it as UTF-8");
    if (strspn(line->chars, " \t") == line->length) return NULL;
    char *problem = encoding_problem("the text", line->chars, line->length);
    if (problem) return problem;
    if (as_json_lines) return add_json_line(batch, line);
    add_text(batch, line->number, line->chars, line->length, NULL);
    return NULL;
}

static cm_status read_input(struct batch *batch, struct lines *lines) {
    for (struct line line; !printing_has_failed() && next_line(lines, &line);) {
        char *problem = add_line(batch, &line);
        bool is_due = problem || batch->count == batch->job->most || !line_is_ready(lines);
        cm_status status = is_due ? hand_over(batch) : CM_OK;
        if (problem && !status)
            status = FAIL(CM_ERROR_FORMAT, "line %" PRId64 ": %s", line.number, problem);
        free(problem);
        TRY(status);
    }
    TRY(hand_over(batch));
    if (!lines->failure) return CM_OK;
    return FAIL(CM_ERROR_FILE, "cannot read standard input: %s", strerror(lines->failure));
}

static cm_status check_argument(const char *what, const char *text) {
    char *problem = text ? encoding_problem(what, text, strlen(text)) : NULL;
    cm_status status = problem ? FAIL(CM_ERROR_FORMAT, "%s", problem) : CM_OK;
    free(problem);
    return status;
}

cm_status each_text(struct words operands, const struct text_job *job) {
    const char *argument = operands.count > 1 ? operands.items[1] : NULL;
    TRY(check_argument("the text", argument));
    TRY(check_argument("the text of --pair", given_second));
    size_t room = (size_t)job->most + 1;
    struct batch batch = {
        .job = job,
        .items = or_exit(calloc(room, sizeof *batch.items)),
        .seconds = or_exit(calloc(room, sizeof *batch.seconds)),
        .lengths = or_exit(calloc(room, sizeof *batch.lengths)),
        .second_lengths = or_exit(calloc(room, sizeof *batch.second_lengths)),
        .lines = or_exit(calloc(room, sizeof *batch.lines)),
    };
    struct lines lines = {0};
    array_is_open = as_json && !argument;
    if (argument) add_text(&batch, 0, argument, strlen(argument), NULL);
    cm_status status = argument ? hand_over(&batch) : read_input(&batch, &lines);
    if (array_is_open) close_array(!status);
    free(lines.buffer);
    free(batch.items);
    free(batch.seconds);
    free(batch.lengths);
    free(batch.second_lengths);
    free(batch.lines);
    return status;
}
