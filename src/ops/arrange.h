/* Composites that copy or blank parts of one tensor. */
#ifndef CM_OPS_ARRANGE_H
#define CM_OPS_ARRANGE_H

#include "trace/apply.h"

/* There is a count for every axis. */
typedef struct cm_tile_attributes {
    cm_shape counts;
} cm_tile_attributes;
extern const cm_op cm_op_tile;

/* Likewise; the mode is a cm_edge_mode. */
typedef struct cm_pad_edges_attributes {
    cm_shape before, after;
    int64_t mode;
} cm_pad_edges_attributes;
extern const cm_op cm_op_pad_edges;

typedef struct cm_triangle_attributes {
    cm_dim diagonal;
    int64_t upper;
} cm_triangle_attributes;
extern const cm_op cm_op_triangle;

#endif
