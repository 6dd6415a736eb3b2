/* The pipeline cache. Lavapipe puts nothing in its own, so a stand-in for the driver's keeps a
 * letter for each pipeline. Each run is a child process, which saves as it exits. */
#include "base/folder.h"
#include "vulkan/harness.h"

#include <stdio.h>
#include <unistd.h>

static char held[64], read_last[64];
static const char *expected, *added;
static PFN_vkCreatePipelineCache real_create;

static VKAPI_ATTR VkResult VKAPI_CALL create(VkDevice device, const VkPipelineCacheCreateInfo *info,
                                             const VkAllocationCallbacks *allocator,
                                             VkPipelineCache *cache) {
    snprintf(read_last, sizeof read_last, "%.*s", (int)info->initialDataSize,
             info->pInitialData ? (const char *)info->pInitialData : "");
    if (!*held) snprintf(held, sizeof held, "%s", *read_last ? read_last : "-");
    return real_create(device, &(VkPipelineCacheCreateInfo){info->sType}, allocator, cache);
}

static VKAPI_ATTR VkResult VKAPI_CALL get_data(VkDevice device, VkPipelineCache cache, size_t *size,
                                               void *data) {
    (void)device, (void)cache;
    *size = strlen(held);
    if (data) memcpy(data, held, *size);
    return VK_SUCCESS;
}

static void never(void *context, cm_status status, const char *message) {
    (void)context, (void)status;
    ck_abort_msg("%s", message);
}

static void run(void) {
    cm_device *vulkan = open_vulkan(AS_SOFTWARE);
    real_create = state_of(vulkan)->vk.CreatePipelineCache;
    state_of(vulkan)->vk.CreatePipelineCache = create;
    state_of(vulkan)->vk.GetPipelineCacheData = get_data;
    cm_on_error(never, NULL);
    assert_equal(cm_neg(cm_to(FLOATS(1, 2), vulkan)), FLOATS(-1, -2));
    ck_assert_str_eq(read_last, expected);
    ck_assert_str_eq(cm_last_error(), "");
    snprintf(held + strlen(held), sizeof held - strlen(held), "%s", added);
}

static void assert_run(const char *finds, const char *adds) {
    expected = finds;
    added = adds;
    ck_assert_int_eq(status_of_child(run), EXIT_SUCCESS);
}

TEST(pipelines_are_kept_between_runs_unless_the_file_is_damaged) {
    char here[4096];
    ck_assert(getcwd(here, sizeof here));
    setenv("XDG_CACHE_HOME", here, true);
    setenv("CAMEO_VULKAN_NO_CACHE", "0", true);
    assert_run("", "a");
    assert_run("-a", "b");
    setenv("CAMEO_VULKAN_NO_CACHE", "1", true);
    assert_run("", "c");
    setenv("CAMEO_VULKAN_NO_CACHE", "0", true);
    assert_run("-ab", "");

    const char *const *names = cm_list_folder("cameo");
    ck_assert(names[0] && !names[1]);
    FILE *file = fopen(cm_format("cameo/%s", names[0]), "r+");
    ck_assert(file && !fseek(file, -1, SEEK_END) && fputc('?', file) && !fclose(file));
    assert_run("", "d");
    assert_run("-d", "");
}

TEST(a_cache_that_cannot_be_written_is_no_error) {
    setenv("MESA_SHADER_CACHE_DISABLE", "true", true); /* it would complain */
    setenv("XDG_CACHE_HOME", "/dev/null/caches", true);
    setenv("CAMEO_VULKAN_NO_CACHE", "0", true);
    assert_run("", "a");
}
