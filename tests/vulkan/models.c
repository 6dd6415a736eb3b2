/* The benchmark's workloads, whole on the device. */
#include "../../bench/workloads.h"
#include "base/folder.h"
#include "vulkan/harness.h"

/* One process runs them all, so that they share their pipelines. A GPU's paths are left to the
 * further configurations, each of which chooses those that it bears on. */
TEST(every_workload_agrees_with_the_cpu) {
    cm_device *vulkan = open_vulkan(MODES - 1);
    const char *chosen = getenv("CAMEO_TEST_WORKLOADS");
    int count = 0;
    for (const workload_recipe *recipe = workload_recipes; recipe->name; recipe++) {
        if (chosen && !strstr(chosen, cm_format("[%s]", recipe->name))) continue;
        count++;
        cm_scope scope = cm_scope_begin();
        workload on_cpu, on_device;
        start_workload(&on_cpu, recipe, cm_cpu(), true);
        start_workload(&on_device, recipe, vulkan, true);
        assert_close_in(recipe->name, sample_workload(&on_device), sample_workload(&on_cpu),
                        recipe->dtype == CM_F16 ? 2e-3 : 2e-5);
        ck_assert_ptr_eq(cm_device_of(run_workload(&on_device)), vulkan);
        ck_assert_msg(!cm_scope_end(scope), "%s: %s", recipe->name, cm_last_error());
    }
    ck_assert_int_gt(count, 0);
}
