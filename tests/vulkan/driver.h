/* A stand-in between Cameo and the real driver, for what lavapipe never does. */
#ifndef TESTS_VULKAN_DRIVER_H
#define TESTS_VULKAN_DRIVER_H

#include "vulkan/harness.h"

/* Any of these may be left out. */
typedef struct driver_quirks {
    /* Asked before each call that Vulkan allows to run out of memory. */
    bool (*runs_out)(void);
    bool is_discrete;
    bool has_twin; /* the last device is listed twice */
    const char *hidden_extension;
    size_t largest_buffer;
} driver_quirks;

/* Comes before Vulkan is started. */
void stand_in_for_driver(driver_quirks given);

#endif
