#include "gaussians.h"
#include "vector.h"

/* Four vectors of points are worked on at once, to hide the latency of each sum. */
enum { GROUP = 4, STEP = GROUP * LANES };
#define EACH(g) for (int g = 0; g < GROUP; g++)

/* white = whitener (point - mean) under component k, for STEP points of a tile.
 * Centring first keeps single precision accurate for a narrow, far component. */
INLINE void whiten(Components mixture, ptrdiff_t k, const float *points, vec white[][GROUP]) {
    const ptrdiff_t d = mixture.n_features;
    const float *mean = mixture.means + k * d, *whitener = mixture.whiteners + k * d * d;
    for (ptrdiff_t i = 0; i < d; i++)
        EACH(g) white[i][g] = load(points + i * TILE + g * LANES) - mean[i];
    /* Row i reads only rows up to i, so going from the last row works in place. */
    for (ptrdiff_t i = d - 1; i >= 0; i--) {
        vec sum[GROUP];
        EACH(g) sum[g] = splat(0);
        for (ptrdiff_t j = 0; j <= i; j++) EACH(g) sum[g] += white[j][g] * whitener[i * d + j];
        EACH(g) white[i][g] = sum[g];
    }
}

/* Divides each point's weight among the components in proportion to their weighted
 * densities, and returns the weighted sum of the points' log-densities. */
double KERNEL(share_points)(Components mixture, const float *log_peaks, const float *tiles,
                            const float *weights, ptrdiff_t n_tiles, float *shares) {
    const ptrdiff_t d = mixture.n_features, size = mixture.size;
    vec white[MAX_FEATURES][GROUP];
    double log_likelihood = 0;
    for (ptrdiff_t first = 0; first < n_tiles * TILE; first += STEP) {
        const ptrdiff_t tile = first / TILE, offset = first % TILE;
        float *out = shares + tile * size * TILE + offset;
        for (ptrdiff_t k = 0; k < size; k++) {
            whiten(mixture, k, tiles + tile * d * TILE + offset, white);
            vec square[GROUP];
            EACH(g) square[g] = splat(0);
            for (ptrdiff_t i = 0; i < d; i++) EACH(g) square[g] += white[i][g] * white[i][g];
            EACH(g) store(out + k * TILE + g * LANES, log_peaks[k] - 0.5f * square[g]);
        }
        EACH(g) {
            float *column = out + g * LANES;
            vec top = load(column), total = splat(0);
            for (ptrdiff_t k = 1; k < size; k++) top = maximum(top, load(column + k * TILE));
            for (ptrdiff_t k = 0; k < size; k++) {
                const vec term = exp_nonpositive(load(column + k * TILE) - top);
                store(column + k * TILE, term);
                total += term;
            }
            const vec weight = load(weights + first + g * LANES), factor = weight / total;
            for (ptrdiff_t k = 0; k < size; k++)
                store(column + k * TILE, load(column + k * TILE) * factor);
            for (int i = 0; i < LANES; i++)
                log_likelihood += lane(weight, i) * ((double)lane(top, i) + logf(lane(total, i)));
        }
    }
    return log_likelihood;
}

/* sums[k] = the sum over points of share * v v', where v is 1 followed by the point
 * as component k whitens it. `sums` has shape (size, n_features + 1, n_features + 1). */
void KERNEL(sum_products)(Components mixture, const float *tiles, const float *shares,
                          ptrdiff_t n_tiles, double *sums) {
    const ptrdiff_t d = mixture.n_features, width = d + 1;
    vec v[MAX_FEATURES + 1][GROUP], triangle[(MAX_FEATURES + 1) * (MAX_FEATURES + 2) / 2];
    EACH(g) v[0][g] = splat(1);
    for (ptrdiff_t k = 0; k < mixture.size; k++) {
        for (ptrdiff_t at = 0; at < width * (width + 1) / 2; at++) triangle[at] = splat(0);
        for (ptrdiff_t first = 0; first < n_tiles * TILE; first += STEP) {
            const ptrdiff_t tile = first / TILE, offset = first % TILE;
            const float *share = shares + (tile * mixture.size + k) * TILE + offset;
            whiten(mixture, k, tiles + tile * d * TILE + offset, v + 1);
            for (ptrdiff_t i = 0, at = 0; i < width; i++) {
                vec weighted[GROUP];
                EACH(g) weighted[g] = v[i][g] * load(share + g * LANES);
                for (ptrdiff_t j = 0; j <= i; j++, at++) {
                    vec sum = triangle[at];
                    EACH(g) sum += weighted[g] * v[j][g];
                    triangle[at] = sum;
                }
            }
        }
        double *out = sums + k * width * width;
        for (ptrdiff_t i = 0, at = 0; i < width; i++)
            for (ptrdiff_t j = 0; j <= i; j++, at++)
                out[i * width + j] = out[j * width + i] = sum_lanes(triangle[at]);
    }
}

/* gradient -= the sum over components of share * precision (point - mean). It has the
 * shape of `tiles`. */
void KERNEL(pull_points)(Components mixture, const float *tiles, const float *shares,
                         ptrdiff_t n_tiles, float *gradient) {
    const ptrdiff_t d = mixture.n_features;
    vec white[MAX_FEATURES][GROUP];
    for (ptrdiff_t first = 0; first < n_tiles * TILE; first += STEP) {
        const ptrdiff_t tile = first / TILE, offset = first % TILE;
        for (ptrdiff_t k = 0; k < mixture.size; k++) {
            const float *share = shares + (tile * mixture.size + k) * TILE + offset;
            const float *whitener = mixture.whiteners + k * d * d;
            whiten(mixture, k, tiles + tile * d * TILE + offset, white);
            for (ptrdiff_t j = 0; j < d; j++) {
                float *out = gradient + (tile * d + j) * TILE + offset;
                vec sum[GROUP];
                EACH(g) sum[g] = splat(0);
                for (ptrdiff_t i = j; i < d; i++)
                    EACH(g) sum[g] += white[i][g] * whitener[i * d + j];
                EACH(g) {
                    const vec pull = sum[g] * load(share + g * LANES);
                    store(out + g * LANES, load(out + g * LANES) - pull);
                }
            }
        }
    }
}
