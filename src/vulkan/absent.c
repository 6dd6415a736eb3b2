/* The provider in a build without the vulkan option. It is listed, and says why it is unusable. */
#include "vulkan/provider.h"

#include "base/error.h"

static cm_status refuse(void) {
    return cm_raise(CM_ERROR_DEVICE, "this Cameo was built without its vulkan option");
}

static bool describe(int index, cm_device_properties *properties) {
    (void)index, (void)properties;
    return !refuse();
}

static cm_status open_device(cm_device *device, int index) {
    (void)device, (void)index;
    return refuse();
}

const cm_provider cm_vulkan_provider = {
    .version = CM_PROVIDER_VERSION,
    .name = "vulkan",
    .describe = describe,
    .open = open_device,
};
