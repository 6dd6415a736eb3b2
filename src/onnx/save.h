/* Replacing a model, and its external data, so that a failure or a kill leaves the earlier one.
 *
 * Two files cannot be renamed at once. So the data file's name holds a hash of its contents, and it
 * goes into place beside the earlier data. Renaming the model then switches both. */
#ifndef CM_ONNX_SAVE_H
#define CM_ONNX_SAVE_H

#include "base/file.h"
#include "onnx/arena.h"
#include "onnx/schema.h"

/* New files that are not yet in place. They are removed when the current scope ends. */
typedef struct cm_model_draft {
    cm_writer *model, *data; /* `data` may be NULL */
} cm_model_draft;

/* Large tensors go to a data file if `external`, or if the model would pass the format's limit.
 * Their messages are changed to say so. */
cm_status cm_draft_model(cm_model_proto *model, cm_arena *arena, const char *path, bool external,
                         cm_model_draft *draft);

/* Also removes the earlier model's data, and what killed saves have left. */
cm_status cm_commit_model(const cm_model_draft *draft);

#endif
