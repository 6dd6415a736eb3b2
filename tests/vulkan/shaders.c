/* The shaders in the library, against the files that the shader compiler wrote. */
#include "support/test.h"

#include "base/file.h"
#include "base/folder.h"
#include "vulkan/shaders.h"

#include <stdlib.h>

static void check_build(const char *name, const char *build, const cm_vk_packed *packed) {
    if (!packed->data) return;
    cm_bytes file;
    cm_read_file(cm_format("%s/%s.%s.spv", getenv("COMPILED_SHADERS"), name, build), &file);
    assert_ok();
    cm_vk_code code = cm_vk_unpack(packed);
    ck_assert_uint_eq(code.bytes, file.size);
    ck_assert_msg(!memcmp(code.words, file.data, file.size), "%s.%s differs", name, build);
    free(code.words);
}

TEST(every_shader_unpacks_to_what_was_compiled) {
    int missing = 0;
    for (const cm_vk_builds *each = cm_vk_shaders; each < cm_vk_shaders + CM_VK_SHADER_COUNT;
         each++) {
        missing += !each->basic.data && !each->matrices.data;
        check_build(each->name, "basic", &each->basic);
        check_build(each->name, "full", &each->full);
        check_build(each->name, "matrices", &each->matrices);
    }
    /* Attention, convolution and the product have a shader for cooperative matrices alone. */
    ck_assert_int_eq(missing, CM_VK_HAS_MATRICES ? 0 : 3);
}
