/* Each allocation fails in turn. The work must then either succeed all the same, or say that memory
 * ran out and succeed when it is tried again. Under ./dev sanitize a leak fails the test too. */
#include "faults/shortage.h"
#include "faults/works.h"

#include <string.h>

/* Returns the result, or NULL on failure. */
static cm_tensor *attempt(const struct work *work, struct world *world, const shortage *kind,
                          cm_status *status) {
    cm_scope scope = cm_scope_begin();
    if (kind) begin_shortage(*kind);
    cm_tensor *result = cm_retain(work->run(world));
    end_shortage();
    *status = cm_scope_end(scope);
    cm_tensor *kept = NULL;
    if (!*status)
        kept = result ? cm_scope_return(cm_scope_begin(), result) : weights_of(world->net);
    cm_release(result);
    return kept;
}

/* First one allocation fails, and then every one from that on. */
TEST_EACH(any_allocation_may_fail, 2 * work_count) {
    const struct work *work = &works[_i / 2];
    shortage kind = {.lasts = _i % 2, .is_universal = true};
    struct world first = new_world(1);
    cm_export(first.net, "net.onnx", IMAGES, .external_data = true);
    if (work->prepare) work->prepare();
    cm_status status;
    cm_tensor *expected = attempt(work, &first, NULL, &status);
    ck_assert_msg(!status, "%s", cm_last_error());
    int descriptors = entry_count("/proc/self/fd", "");
    long failure = 0, refusals = 0;
    do {
        cm_scope scope = cm_scope_begin();
        struct world world = new_world(1);
        char label[64];
        snprintf(label, sizeof label, "%s, failure %ld", work->name, ++failure);
        cm_tensor *result = attempt(work, &world, &kind, &status);
        ck_assert_int_eq(entry_count(".", ".part"), 0);
        if (!strcmp(work->name, "export")) ck_assert(!cm_status_of(cm_model_open("net.onnx")));
        if (status) {
            ck_assert_msg(status == CM_ERROR_MEMORY, "%s: %s", label, cm_last_error());
            result = attempt(work, &world, NULL, &status);
            ck_assert_msg(!status, "after %s: %s", label, cm_last_error());
            refusals++;
        }
        assert_close_in(label, result, expected, 0);
        ck_assert_int_eq(entry_count("/proc/self/fd", ""), descriptors);
        ck_assert(!cm_scope_end(scope));
    } while (end_shortage());
    ck_assert_int_gt(refusals, failure / 2);
}
