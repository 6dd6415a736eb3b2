/* A model manager: sessions by name, for a program that serves several. Any thread may call any of
 * these at any time.
 *
 *     cm_manager *models = cm_manager_new(.threads = 2);
 *     cm_manager_load(models, "digits", "digits.onnx");
 *     cm_tensor *scores = cm_session_run(cm_manager_find(models, "digits"), CM_TENSORS(image));
 */
#ifndef CAMEO_MANAGER_H
#define CAMEO_MANAGER_H

#include <cameo/measure.h>

typedef struct cm_manager cm_manager;

/* It copies the options, as the defaults of what it loads. */
#define cm_manager_new(...) cm_manager_new_with(CM_SESSION_OPTIONS(__VA_ARGS__))
CM_API cm_manager *cm_manager_new_with(const cm_session_options *defaults);

/* Opens a file. Options that are left at zero take the manager's, and unless a log id is given, it
 * is the name. Here and below, a name that is taken is an error. */
#define cm_manager_load(...) CM_MANAGER_LOAD_(__VA_ARGS__, CM_SIZED_(cm_session_options))
#define CM_MANAGER_LOAD_(manager, name, path, ...) \
    cm_manager_load_with(manager, name, path, CM_OPTIONS_(cm_session_options, __VA_ARGS__))
CM_API cm_status cm_manager_load_with(cm_manager *manager, const char *name, const char *path,
                                      const cm_session_options *options);

/* Registers a session that is open already. */
CM_API cm_status cm_manager_add(cm_manager *manager, const char *name, cm_session *session);

/* The session belongs to the current scope too, so it outlasts being unloaded by another thread. */
CM_API cm_session *cm_manager_find(cm_manager *manager, const char *name);
CM_API cm_status cm_manager_unload(cm_manager *manager, const char *name);

/* Later releases may add fields at the end. */
typedef struct cm_managed {
    const char *name;
    cm_session *session;
    const cm_memory_use *memory;
    const cm_benchmark *benchmark; /* NULL unless it has been timed */
    const char *problem;           /* why it could not be timed, or "" */
} cm_managed;

/* In the order they came, ending in NULL. All of it lasts as long as the current scope. NULL on
 * failure. */
CM_API const cm_managed *const *cm_manager_list(cm_manager *manager);

/* The same, having timed each in turn on inputs that are made up. */
#define cm_manager_benchmark(...) \
    CM_MANAGER_BENCHMARK_(__VA_ARGS__, CM_SIZED_(cm_benchmark_options))
#define CM_MANAGER_BENCHMARK_(manager, ...) \
    cm_manager_benchmark_with(manager, CM_OPTIONS_(cm_benchmark_options, __VA_ARGS__))
CM_API const cm_managed *const *cm_manager_benchmark_with(cm_manager *manager,
                                                          const cm_benchmark_options *options);

#endif
