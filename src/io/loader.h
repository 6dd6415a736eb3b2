/* A loader decides which rows make each batch, and a source reads them. */
#ifndef CM_IO_LOADER_H
#define CM_IO_LOADER_H

#include "base/threads.h"
#include "tensor/tensor.h"

#include <cameo/data.h>

/* The start of an object of any class. The two parts of a split share one. */
typedef struct cm_source {
    cm_object object;
    cm_rows_callback *read;
    void *context;
    int64_t rows;
    int prefetch; /* by default */
    bool may_draw;
    const char *const *classes; /* of its labels, or NULL */
    cm_mutex lock;              /* held while it reads */
} cm_source;

/* `source` may carry an error. */
cm_loader *cm_loader_over(cm_source *source, int64_t batch_size, const cm_loader_options *given,
                          const char *function);

/* Fails where cm_loader_restore would. */
cm_status cm_loader_check_state(const cm_loader *loader, cm_tensor *state);

/* As cm_loader_shard, but no row is repeated, so some ranks may have a batch fewer. */
cm_status cm_loader_shard_exactly(cm_loader *loader, int rank, int ranks);

#endif
