/* What fuzzing has found, in findings/TARGET/. Each file once crashed, leaked or did not end. */
#include "fuzz/targets.h"
#include "support/test.h"

#include "base/folder.h"

#include <stdlib.h>

TEST(what_was_found_stays_mended) {
    const char *root = getenv("FINDINGS");
    ck_assert_msg(root, "FINDINGS must name tests/fuzz/findings");
    int count = 0;
    for (const fuzz_target *target = fuzz_targets; target->name; target++) {
        const char *folder = cm_format("%s/%s", root, target->name);
        for (const char *const *name = cm_list_folder(folder); *name; name++, count++) {
            fprintf(stderr, "%s/%s\n", target->name, *name);
            ck_assert_int_ne(try_file(target, cm_format("%s/%s", folder, *name)), CM_ERROR_FILE);
        }
    }
    ck_assert_int_gt(count, 0);
}
