/* Reading the bits of one type as another. */
#ifndef CM_OPS_BITS_H
#define CM_OPS_BITS_H

#include "trace/apply.h"

/* A view (cm_cast_attributes), between types whose elements take the same room in memory. */
extern const cm_op cm_op_bit_cast;

#endif
