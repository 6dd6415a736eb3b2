/* Where and how models run: the flags that every command that runs one shares. */
#ifndef CLI_RUNTIME_H
#define CLI_RUNTIME_H

#include "command.h"

extern const struct flag runtime_flags[];

/* Applies the flags and opens the device, so that a fault there is not blamed on a model. */
cm_status start_runtime(void);

/* A session with what the file says of its inputs and outputs. It lasts as long as the scope. */
struct runner {
    cm_session *session;
    const cm_port *inputs, *outputs;
    int input_count, output_count;
};

cm_status open_runner(const char *path, struct runner *runner);

#endif
