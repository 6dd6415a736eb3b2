/* Stands in for what the Arm build of the tests cannot link: Check's runner, ONNX, Vulkan and
 * plug-ins. The tests share one process, so that the emulator translates the code only once. */
#include "trace/provider.h"

#include <cameo/onnx.h>

#include <check.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

extern const cm_provider cm_vulkan_provider;
const cm_provider cm_vulkan_provider = {.version = CM_PROVIDER_VERSION, .name = "vulkan"};

struct TCase {
    const TTest *test;
    int start, end;
    SFun set_up, tear_down;
    TCase *next;
};

struct Suite {
    TCase *first, **end;
};

struct SRunner {
    Suite *suite;
    int run, failed;
};

static jmp_buf stop;
enum outcome { PASSED, FAILED, SKIPPED };

/* A test that gets as far as a file is skipped. */
cm_status cm_export_function_with(cm_callback *callback, void *context, const char *path,
                                  const cm_port inputs[], const cm_export_options *options) {
    (void)callback, (void)context, (void)path, (void)inputs, (void)options;
    longjmp(stop, SKIPPED);
}

cm_module *cm_import_with(const char *path, const cm_import_options *options) {
    (void)path, (void)options;
    longjmp(stop, SKIPPED);
}

Suite *suite_create(const char *name) {
    (void)name;
    static Suite suite = {.end = &suite.first};
    return &suite;
}

void suite_add_tcase(Suite *s, TCase *tc) {
    *s->end = tc;
    s->end = &tc->next;
}

TCase *tcase_create(const char *name) {
    (void)name;
    return calloc(1, sizeof(TCase));
}

void tcase_add_checked_fixture(TCase *tc, SFun setup, SFun teardown) {
    tc->set_up = setup;
    tc->tear_down = teardown;
}

void tcase_set_timeout(TCase *tc, double timeout) {
    (void)tc, (void)timeout;
}

SRunner *srunner_create(Suite *s) {
    static SRunner runner;
    runner.suite = s;
    return &runner;
}

void srunner_set_tap(SRunner *sr, const char *fname) {
    (void)sr, (void)fname;
}

static enum outcome run_test(const TCase *own, int turn) {
    switch (setjmp(stop)) {
    case FAILED:
        return FAILED;
    case SKIPPED:
        return SKIPPED;
    default:
        break;
    }
    own->set_up();
    own->test->fn(turn);
    own->tear_down();
    return PASSED;
}

void srunner_run_all(SRunner *sr, enum print_output print_mode) {
    (void)print_mode;
    const char *only = getenv("CK_RUN_CASE");
    for (const TCase *own = sr->suite->first; own; own = own->next) {
        /* How work is shared out does not depend on the instruction set, and needs large sizes. */
        const char *name = own->test->name;
        if (only ? strcmp(only, name) != 0 : strstr(name, "thread_count") != NULL) continue;
        for (int turn = own->start; turn < own->end; turn++) {
            enum outcome outcome = run_test(own, turn);
            sr->failed += outcome == FAILED;
            printf("%s %d - %s:%d%s\n", outcome == FAILED ? "not ok" : "ok", ++sr->run, name, turn,
                   outcome == SKIPPED ? " # SKIP it needs ONNX files" : "");
            fflush(stdout);
        }
    }
    printf("1..%d\n", sr->run);
}

int srunner_ntests_run(SRunner *sr) {
    return sr->run;
}

int srunner_ntests_failed(SRunner *sr) {
    return sr->failed;
}

void srunner_free(SRunner *sr) {
    (void)sr;
}

// NOLINTBEGIN(bugprone-reserved-identifier): these names are Check's and the linker's.
void _tcase_add_test(TCase *tc, const TTest *ttest, int _signal, int allowed_exit_value, int start,
                     int end) {
    (void)_signal, (void)allowed_exit_value;
    tc->test = ttest;
    tc->start = start;
    tc->end = end;
}

void _mark_point(const char *file, int line) {
    (void)file, (void)line;
}

void _ck_assert_failed(const char *file, int line, const char *expr, const char *msg, ...) {
    printf("# %s:%d: %s ", file, line, expr);
    va_list arguments;
    va_start(arguments, msg);
    if (msg) vprintf(msg, arguments);
    va_end(arguments);
    putchar('\n');
    longjmp(stop, FAILED);
}

void *__wrap_dlopen(const char *path, int flags);
void *__wrap_dlopen(const char *path, int flags) {
    (void)path, (void)flags;
    return NULL;
}
// NOLINTEND(bugprone-reserved-identifier)
