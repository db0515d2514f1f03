/* The per-point arithmetic of fitting a Gaussian mixture in few dimensions.
 *
 * Points come in tiles of TILE, as arrays of shape (n_tiles, n_features, TILE), so
 * that each lane of a vector holds one point. Shares have shape (n_tiles, size, TILE).
 */
#include "levels.h"

/* MAX_FEATURES bounds the scratch arrays, which are on the stack. */
enum { TILE = 64, MAX_FEATURES = 40 };

typedef struct {
    ptrdiff_t size, n_features;
    const float *means;     /* (size, n_features) */
    const float *whiteners; /* (size, n_features, n_features), lower triangular */
} Components;

DECLARE_KERNEL(double, share_points,
               (Components mixture, const float *log_peaks, const float *tiles,
                const float *weights, ptrdiff_t n_tiles, float *shares));
DECLARE_KERNEL(void, sum_products,
               (Components mixture, const float *tiles, const float *shares,
                ptrdiff_t n_tiles, double *sums));
DECLARE_KERNEL(void, pull_points,
               (Components mixture, const float *tiles, const float *shares,
                ptrdiff_t n_tiles, float *gradient));
