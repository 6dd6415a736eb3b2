/* Where and how models run: the flags that every command that runs one shares. */
#ifndef CLI_RUNTIME_H
#define CLI_RUNTIME_H

#include "command.h"

extern const struct flag runtime_flags[];

/* Applies the flags and opens the device, so that a fault there is not blamed on a model. */
cm_status start_runtime(void);

/* The part of that which loads each --plugin. */
cm_status load_plugins(void);

/* The options that the flags come to, once the runtime has started. */
cm_session_options runtime_options(void);

/* The level of that name, or else CM_OPTIMIZE_DEFAULT; and the reverse. */
cm_optimization find_level(const char *name);
const char *level_name(cm_optimization level);

/* Lets --provider name an optimization level instead. */
void allow_level_as_provider(void);

/* Opens a chain's devices. A fault in its text is wrong usage. */
cm_status open_providers(const char *chain);

/* A session with what the file says of its inputs and outputs. It lasts as long as the scope. */
struct runner {
    cm_session *session;
    const cm_port *inputs, *outputs;
    int input_count, output_count;
    const cm_port *initializers; /* that may be overridden */
    int initializer_count;
    cm_model *model;
};

cm_status open_runner(const char *path, struct runner *runner);
/* The same, with no session. */
cm_status describe_runner(const char *path, struct runner *runner);

#endif
