/* Every op, for whatever must cover them all. */
#ifndef CM_OPS_TABLE_H
#define CM_OPS_TABLE_H

#include "trace/op.h"

/* NULL past the last. */
const cm_op *cm_op_at(size_t index);

#endif
