/* A matrix as tiles.h reads it. */
#ifndef SKNCE_STRIPS_H
#define SKNCE_STRIPS_H

#include <stddef.h>

enum { STRIP = 16, PANEL = 4 * STRIP };

/* The columns are padded to a multiple of PANEL, and cut into strips of STRIP. The
 * values are stored strip by strip, and within a strip row by row. */
typedef struct {
    const float *values;
    ptrdiff_t n_rows, n_columns; /* Without the padding. */
} Strips;

#endif
