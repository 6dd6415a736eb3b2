/* The gates of recurrent layers, from cell_kernels.c. */
#ifndef CM_CPU_CELL_KERNELS_H
#define CM_CPU_CELL_KERNELS_H

#include <cameo/base.h>

/* Some units of one sequence, at one step. Gates are `hidden` floats apart. */
typedef struct cm_cells {
    int64_t count, hidden;
    const float *from_input, *from_state; /* the two shares of each gate */
    const float *before;                  /* h */
    float *h, *c;
    bool resets_first;
} cm_cells;

typedef struct cm_cell_kernels {
    void (*lstm)(const cm_cells *cells);
    void (*gru)(const cm_cells *cells);
    /* Sets h to the reset gate times `before`. */
    void (*reset)(const cm_cells *cells);
} cm_cell_kernels;

#endif
