#include "support/test.h"

#include <pty.h>
#include <string.h>
#include <unistd.h>

static int occurrences(const char *text, char wanted) {
    int count = 0;
    for (; *text; text++) count += *text == wanted;
    return count;
}

static void show(FILE *stream, int64_t total, int steps, const char *note) {
    cm_scope scope = cm_scope_begin();
    cm_progress *bar = cm_progress_new(stream, total, "epoch %d", 3);
    for (int step = 1; step <= steps; step++) cm_progress_step(bar, "%s %d", note, step);
    ck_assert(!cm_scope_end(scope));
    ck_assert(!fclose(stream));
}

static const char *in_a_file(int64_t total, int steps) {
    static char text[4096];
    *text = '\0';
    show(fmemopen(text, sizeof text, "w"), total, steps, "step");
    return text;
}

/* What a terminal of that width is sent, with each newline as it was written. */
static const char *on_a_terminal(unsigned short columns, int steps, const char *note) {
    static char text[4096];
    int reader, writer;
    ck_assert(!openpty(&reader, &writer, NULL, &(struct termios){0},
                       &(struct winsize){.ws_row = 24, .ws_col = columns}));
    show(fdopen(writer, "w"), 20, steps, note);
    size_t length = 0;
    for (ssize_t got; (got = read(reader, text + length, sizeof text - 1 - length)) > 0;)
        length += (size_t)got;
    text[length] = '\0';
    close(reader);
    return text;
}

TEST(a_file_gets_a_line_at_each_tenth) {
    const char *text = in_a_file(1000, 1000);
    ck_assert_int_eq(occurrences(text, '\n'), 10);
    ck_assert_int_eq(occurrences(text, '\r'), 0);
    ck_assert_ptr_eq(strstr(text, "epoch 3  10%  100/1000  "), text);
    ck_assert_ptr_nonnull(strstr(text, " left  step 900\nepoch 3 100% 1000/1000  took "));
}

TEST(few_steps_get_a_line_each_and_spare_ones_none) {
    ck_assert_int_eq(occurrences(in_a_file(3, 5), '\n'), 3);
    ck_assert_str_eq(in_a_file(0, 2), "");
    ck_assert_str_eq(in_a_file(INT64_MAX, 2), "");
}

TEST(a_terminal_gets_one_line) {
    const char *text = on_a_terminal(100, 20, "two\nlines");
    ck_assert_int_eq(occurrences(text, '\n'), 1);
    ck_assert_ptr_eq(strstr(text, "\repoch 3   0% [>   "), text);
    const char *last = strrchr(text, '\r');
    ck_assert_ptr_nonnull(strstr(last, "100% [==============================] 20/20  took "));
    ck_assert_ptr_nonnull(strstr(last, "  two lines 20\n"));
}

TEST(releasing_a_bar_finishes_its_line) {
    const char *last = strrchr(on_a_terminal(100, 5, "step"), '\r');
    ck_assert_ptr_nonnull(strstr(last, " 25% [=======>   "));
    ck_assert_ptr_nonnull(strstr(last, "step 5\n"));
}

TEST(a_line_never_wraps_or_splits_a_character) {
    for (unsigned short columns = 1; columns < 70; columns++) {
        const char *text = on_a_terminal(columns, 20, "\xc3\xa9\xc3\xa9\xc3\xa9");
        ck_assert_int_eq(occurrences(text, '\xc3'), occurrences(text, '\xa9'));
        for (const char *at = text; (at = strchr(at, '\r')); at++)
            ck_assert_uint_lt(strcspn(at + 1, "\r\n"), columns);
    }
}

TEST(a_bar_needs_a_stream_and_a_total) {
    assert_fails(cm_progress_new(NULL, 1, "a"), CM_ERROR_ARGUMENT, "stream");
    assert_fails(cm_progress_step(cm_progress_new(stderr, -1, "a"), "b"), CM_ERROR_ARGUMENT, "-1");
}
