/* What is read of the machine, from a folder that stands for the root. */
#include "base/system.h"
#include "base/folder.h"
#include "base/quota.h"
#include "support/test.h"

#include <math.h>

static void put(const char *path, const char *text) {
    ck_assert(!cm_make_folder(cm_folder_of(path)));
    FILE *file = fopen(path, "we");
    ck_assert(file && fputs(text, file) >= 0 && !fclose(file));
}

TEST(a_quota_is_the_least_of_a_group_and_its_ancestors) {
    ck_assert(isinf(cm_cpu_quota(".")));
    put("proc/self/cgroup", "0::/pods/one\n");
    put("proc/self/mountinfo",
        "20 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
        "30 20 0:26 / /groups rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n");
    put("groups/pods/one/cpu.max", "max 100000\n");
    ck_assert(isinf(cm_cpu_quota(".")));
    put("groups/pods/one/cpu.max", "150000 50000\n");
    ck_assert_double_eq(cm_cpu_quota("."), 3);
    put("groups/pods/cpu.max", "250000 100000\n");
    ck_assert_double_eq(cm_cpu_quota("."), 2.5);

    put("proc/self/cgroup", "0::/\n");
    put("groups/cpu.max", "50000 100000\n");
    ck_assert_double_eq(cm_cpu_quota("."), 0.5);
}

TEST(a_quota_of_the_first_version_is_found_where_a_container_mounts_it) {
    put("proc/self/cgroup", "5:cpuset:/elsewhere\n4:cpu,cpuacct:/docker/abc\n0::/\n");
    put("proc/self/mountinfo", "31 20 0:27 /docker/abc /sets ro - cgroup cgroup rw,cpuset\n"
                               "32 20 0:28 /docker/abc /time ro - cgroup cgroup rw,cpu,cpuacct\n");
    put("time/cpu.cfs_period_us", "100000\n");
    put("time/cpu.cfs_quota_us", "-1\n");
    ck_assert(isinf(cm_cpu_quota(".")));
    put("time/cpu.cfs_quota_us", "200000\n");
    ck_assert_double_eq(cm_cpu_quota("."), 2);
    put("time/cpu.cfs_period_us", "nonsense");
    ck_assert(isinf(cm_cpu_quota(".")));
}

TEST(a_gpu_is_ruled_out_only_by_a_folder_without_its_file) {
    ck_assert(cm_shows_gpu("dev"));
    put("dev/null", "");
    ck_assert(!cm_shows_gpu("dev"));
    put("dev/nvidiactl", "");
    ck_assert(cm_shows_gpu("dev"));
}
