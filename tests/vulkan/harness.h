/* What the Vulkan tests share. They run on the software device, under the validation layer,
 * unless CAMEO_TEST_DEVICE names another, or CAMEO_TEST_WITHOUT_VALIDATION is set. */
#ifndef TESTS_VULKAN_HARNESS_H
#define TESTS_VULKAN_HARNESS_H

#include "support/built.h"
#include "support/test.h"
#include "trace/provider.h"

#if HAS_VULKAN
#include "vulkan/device.h"

static inline cm_vk_device *state_of(cm_device *device) {
    return device->state;
}
#endif

#include <stdlib.h>

/* A message from the layer ends the test's process with this status. */
enum { EXIT_INVALID = 86 };

/* The first takes the paths of a discrete GPU: staging, kernels that use workgroup memory, and
 * wider subgroups. The further configurations in meson.build set CAMEO_TEST_AS_GPU, to run only
 * that. */
enum { AS_GPU, AS_SOFTWARE };
#define MODES (getenv("CAMEO_TEST_AS_GPU") ? 1 : 2)

/* Sets the switches, for a test that opens a device itself. */
void prepare_vulkan(int mode);
/* The test fails if the device or the layer is missing. */
cm_device *open_vulkan(int mode);
bool is_validated(void);

/* F32 from -1 to 1, and I64 from 0 to limit - 1, on the host. */
cm_tensor *noise(cm_shape shape);
cm_tensor *indices(cm_shape shape, int64_t limit);

/* Copies of a list of host tensors. */
cm_tensor *const *all_to(cm_tensor *const tensors[], cm_device *device);

/* Checks that an expression gives on `vulkan` what it gives on the CPU. In it, ON(x) is the host
 * tensor x on the device in question. */
#define assert_agrees(expression, tolerance)                                             \
    do {                                                                                 \
        cm_scope agreement_ = cm_scope_begin();                                          \
        cm_device *on_ = cm_cpu();                                                       \
        cm_tensor *expected_ = (expression);                                             \
        on_ = vulkan;                                                                    \
        check_agreement(vulkan, expression, expected_, tolerance, #expression, __FILE__, \
                        __LINE__);                                                       \
        ck_assert_msg(!cm_scope_end(agreement_), "%s", cm_last_error());                 \
    } while (0)
#define ON(x) cm_to(x, on_)

void check_agreement(cm_device *vulkan, cm_tensor *actual, cm_tensor *expected, double tolerance,
                     const char *label, const char *file, int line);

/* The exit status of a child process that runs `body`, or -1 if a signal ended it. */
int status_of_child(void (*body)(void));

#endif
