/* A plug-in with one provider whose Tanh is wrong above 1, one whose Tanh is wrong only in place,
 * and one without its driver. With FAULTY_REFUSES set, it does not start. */
#include <cameo/cameo.h>

#include <math.h>
#include <stdlib.h>

static cm_status run(cm_device *device, const cm_task *task, cm_storage *const slots[]) {
    (void)device;
    cm_array x = cm_task_input(task, slots, 0);
    float *y = cm_task_output(task, slots, 0).data;
    for (int64_t i = 0; i < x.count; i++) y[i] = tanhf(fminf(((const float *)x.data)[i], 1));
    return CM_OK;
}

static cm_status run_carelessly(cm_device *device, const cm_task *task, cm_storage *const slots[]) {
    (void)device;
    cm_array x = cm_task_input(task, slots, 0);
    float *y = cm_task_output(task, slots, 0).data;
    for (int64_t i = 0; i < x.count; i++) y[i] = 0;
    for (int64_t i = 0; i < x.count; i++) y[i] += tanhf(((const float *)x.data)[i]);
    return CM_OK;
}

static bool lacks_driver(int index, cm_device_properties *properties) {
    (void)index, (void)properties;
    cm_fail(CM_ERROR_DEVICE, "the driver is too old");
    return false;
}

static const cm_provider faulty = {CM_PROVIDER_VERSION, "faulty", CM_NAMES("Tanh"), .run = run};
static const cm_provider careless = {CM_PROVIDER_VERSION, "careless", CM_NAMES("Tanh"),
                                     .run = run_carelessly};
static const cm_provider absent = {CM_PROVIDER_VERSION, "absent", CM_NAMES("Tanh"),
                                   .describe = lacks_driver, .run = run};

CM_PLUGIN(registry) {
    if (getenv("FAULTY_REFUSES")) return cm_status_of(cm_fail(CM_ERROR_DEVICE, "no licence"));
    cm_registry_add(registry, &absent);
    cm_registry_add(registry, &careless);
    return cm_registry_add(registry, &faulty);
}
