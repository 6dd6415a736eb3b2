/* The main of every test program. It reports in TAP, and fails if no test ran. Check's variables
 * select tests: CK_RUN_CASE=name runs one, and CK_FORK=no keeps it in reach of a debugger.
 * With --list, it only lists the tests' names. */
#include "support/test.h"

#include "tensor/tensor.h"

#include <ftw.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Vulkan's validation layer leaves some of its own C++ objects behind. Cameo, being C, makes none.
 * What the dynamic loader keeps is passed over by itself, unless malloc has been replaced.
 * LeakSanitizer chooses the function's name. */
const char *leak_suppressions(void) __asm__("__lsan_default_suppressions");
const char *leak_suppressions(void) {
    return "leak:libstdc++\nleak:ld-linux";
}

enum { SECONDS_PER_TEST = 300 };

/* LeakSanitizer can misjudge where a loaded driver's thread-local storage ends, and then crashes
 * reading it. Without this hook it still finds that storage, among the loader's allocations. */
const char *sanitizer_options(void) __asm__("__asan_default_options");
const char *sanitizer_options(void) {
    return "intercept_tls_get_addr=0";
}

static Suite *suite;
static const char *names[1024];
static size_t name_count;
static cm_scope scope;
static char root[4096];

#define fail_at(file, line, ...) _ck_assert_failed(file, line, "", __VA_ARGS__)

static void set_up(void) {
    char folder[sizeof root + 16];
    snprintf(folder, sizeof folder, "%s/XXXXXX", root);
    ck_assert(mkdtemp(folder) && !chdir(folder));
    cm_seed(1);
    scope = cm_scope_begin();
}

static void tear_down(void) {
    ck_assert_msg(!cm_scope_end(scope), "an error was left unchecked: %s", cm_last_error());
}

void register_test(const TTest *test, int count) {
    if (!suite) suite = suite_create("cameo");
    if (name_count < COUNT(names)) names[name_count++] = test->name;
    TCase *own = tcase_create(test->name);
    tcase_add_checked_fixture(own, set_up, tear_down);
    tcase_set_timeout(own, SECONDS_PER_TEST);
    tcase_add_loop_test(own, test, 0, count);
    suite_add_tcase(suite, own);
}

void check_failure(cm_status status, cm_status code, const char *text, const char *file, int line) {
    if (!status) fail_at(file, line, "it succeeded, but should fail with '%s'", text);
    if (status != code || !strstr(cm_last_error(), text))
        fail_at(file, line, "expected error %d with '%s', got %d: %s", code, text, status,
                cm_last_error());
}

void check_type(cm_tensor *x, const char *text, const char *file, int line) {
    if (cm_check_tensor(x, "assert_type")) fail_at(file, line, "%s", cm_last_error());
    if (strcmp(cm_type_text(&x->type).chars, text) != 0)
        fail_at(file, line, "expected %s, got %s", text, cm_type_text(&x->type).chars);
}

static bool is_close(double actual, double expected, double tolerance) {
    if (actual == expected || (isnan(actual) && isnan(expected))) return true;
    return isfinite(expected) && fabs(actual - expected) <= tolerance * (1 + fabs(expected));
}

static void check_elements(cm_tensor *actual, cm_tensor *expected, double tolerance,
                           const char *label, const char *file, int line) {
    const char *got = cm_data(actual), *wanted = cm_data(expected);
    if (!got || !wanted) fail_at(file, line, "%s %s", label, cm_last_error());
    cm_dtype dtype = expected->type.dtype;
    if (actual->type.dtype != dtype || !cm_shape_same(&actual->type.shape, &expected->type.shape))
        fail_at(file, line, "%s expected %s, got %s", label, cm_type_text(&expected->type).chars,
                cm_type_text(&actual->type).chars);
    size_t size = cm_dtype_size(dtype), count = (size_t)cm_element_count(expected);
    for (size_t i = 0; i < count; i++, got += size, wanted += size) {
        double a = cm_element_load(dtype, got), b = cm_element_load(dtype, wanted);
        if (cm_dtype_is_float(dtype) ? !is_close(a, b, tolerance) : memcmp(got, wanted, size) != 0)
            fail_at(file, line, "%s element %zu of %s is %.9g, not %.9g", label, i,
                    cm_type_text(&expected->type).chars, a, b);
    }
}

void check_close(cm_tensor *actual, cm_tensor *expected, double tolerance, const char *label,
                 const char *file, int line) {
    int count = cm_tuple_size(expected);
    if (!count || cm_tuple_size(actual) != count)
        fail_at(file, line, "%s expected %d tensors: %s%s", label, count, cm_error_of(actual),
                cm_error_of(expected));
    for (int i = 0; i < count; i++)
        check_elements(cm_at(actual, i), cm_at(expected, i), tolerance, label, file, line);
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place) {
    (void)facts, (void)kind, (void)place;
    return remove(path);
}

int main(int count, char **arguments) {
    if (count == 2 && !strcmp(arguments[1], "--list")) {
        for (size_t i = 0; i < name_count; i++) puts(names[i]);
        return EXIT_SUCCESS;
    }
    const char *temporary = getenv("TMPDIR");
    snprintf(root, sizeof root, "%s/cameo-test-XXXXXX", temporary ? temporary : "/tmp");
    if (!suite || !mkdtemp(root)) return EXIT_FAILURE;
    SRunner *runner = srunner_create(suite);
    srunner_set_tap(runner, "-");
    srunner_run_all(runner, CK_SILENT);
    bool passed = srunner_ntests_run(runner) > 0 && !srunner_ntests_failed(runner);
    srunner_free(runner);
    nftw(root, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
