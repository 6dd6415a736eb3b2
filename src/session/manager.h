/* What lets a later layer keep its own objects in a manager. */
#ifndef CM_SESSION_MANAGER_H
#define CM_SESSION_MANAGER_H

#include "base/object.h"

#include <cameo/manager.h>

/* The start of an object that is built around a session, and that knows what inputs suit it. */
typedef struct cm_service {
    cm_object object;
    const cm_benchmark *(*benchmark)(struct cm_service *self, const cm_benchmark_options *options);
} cm_service;

/* Before a model is opened: checks that its name is free, and completes its options. */
cm_status cm_manager_prepare(cm_manager *manager, const char *name, cm_session_options *options,
                             const char *function);

/* `service` may be NULL. */
cm_status cm_manager_put(cm_manager *manager, const char *name, cm_session *session,
                         cm_service *service, const char *function);

/* In the current scope. NULL if the model of that name has none. */
cm_service *cm_manager_service(cm_manager *manager, const char *name, const char *function);

#endif
