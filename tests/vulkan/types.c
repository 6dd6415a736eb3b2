/* The table of op cases in the other types. Whatever the CPU computes in one, Vulkan must take with
 * no fallback. Compiling so many shaders would take minutes, so none is made or run here. */
#include "support/op_cases.h"
#include "vulkan/harness.h"

static VKAPI_ATTR VkResult VKAPI_CALL make_none(VkDevice device, VkPipelineCache cache,
                                                uint32_t count,
                                                const VkComputePipelineCreateInfo *info,
                                                const VkAllocationCallbacks *allocator,
                                                VkPipeline *pipeline) {
    (void)device, (void)cache, (void)count, (void)info, (void)allocator;
    *pipeline = VK_NULL_HANDLE;
    return VK_SUCCESS;
}

static VKAPI_ATTR void VKAPI_CALL bind_none(VkCommandBuffer commands, VkPipelineBindPoint point,
                                            VkPipeline pipeline) {
    (void)commands, (void)point, (void)pipeline;
}

static VKAPI_ATTR void VKAPI_CALL run_none(VkCommandBuffer commands, uint32_t x, uint32_t y,
                                           uint32_t z) {
    (void)commands, (void)x, (void)y, (void)z;
}

static cm_tensor *const *converted(cm_tensor *const given[], cm_dtype from, cm_dtype to) {
    cm_tensor **inputs = cm_temporary(CASE_MOST_INPUTS + 1, sizeof(cm_tensor *));
    for (int i = 0; given[i]; i++)
        inputs[i] = cm_dtype_of(given[i]) == from ? cm_cast(given[i], to) : given[i];
    return inputs;
}

/* Returns whether the CPU takes it. */
static bool check_taken(cm_device *vulkan, const op_case *which, cm_callback *callback,
                        cm_dtype dtype) {
    cm_scope scope = cm_scope_begin();
    cm_tensor *const *inputs = converted(case_inputs(which, 0), CM_F32, dtype);
    void *context = (void *)which;
    cm_scope trial = cm_scope_begin();
    cm_call(cm_compile(callback, context), inputs);
    bool is_defined = !cm_scope_end(trial);
    if (is_defined) {
        callback(context, all_to(inputs, vulkan));
        cm_call(cm_compile(callback, context, .no_fallback = true), all_to(inputs, vulkan));
    }
    ck_assert_msg(!cm_scope_end(scope), "%s in %s: %s", which->name, cm_dtype_name(dtype),
                  cm_last_error());
    return is_defined;
}

TEST(every_case_is_taken_in_halves_integers_and_bools) {
    static const cm_dtype dtypes[] = {CM_F16, CM_BOOL, CM_I8,  CM_U8,  CM_I16,
                                      CM_U16, CM_I32,  CM_U32, CM_I64, CM_U64};
    cm_device *vulkan = open_vulkan(AS_GPU);
    cm_vk_device *state = state_of(vulkan);
    state->vk.CreateComputePipelines = make_none;
    state->vk.CmdBindPipeline = bind_none;
    state->vk.CmdDispatch = run_none;
    for (size_t i = 0; i < COUNT(dtypes); i++) {
        int taken = 0;
        for (const op_case *which = op_cases; which < op_cases + op_case_count; which++) {
            if (strstr(which->name, "while")) continue; /* its end depends on results */
            taken += check_taken(vulkan, which, case_forward, dtypes[i]);
            if (dtypes[i] == CM_F16 && case_has_gradient(which))
                check_taken(vulkan, which, case_backward, dtypes[i]);
        }
        ck_assert_int_gt(taken, op_case_count / 2);
    }
}

/* On the CPU, which judges the device's halves. A case may round several times on the way. */
TEST(every_case_gives_in_halves_what_it_gives_in_f32) {
    int taken = 0;
    for (const op_case *which = op_cases; which < op_cases + op_case_count; which++) {
        cm_scope scope = cm_scope_begin();
        cm_tensor *const *halves = converted(case_inputs(which, 0), CM_F32, CM_F16);
        cm_seed(7);
        cm_tensor *expected = which->function(converted(halves, CM_F16, CM_F32));
        cm_seed(7);
        cm_tensor *actual = which->function(halves);
        if (!cm_scope_status())
            assert_close_in(which->name, cm_cast(actual, cm_dtype_of(expected)), expected, 1e-2);
        taken += !cm_scope_end(scope);
    }
    ck_assert_int_gt(taken, op_case_count / 2);
}
