/* Jointly Gaussian values, of which some are unknown. */
#ifndef SKNCE_GAPS_H
#define SKNCE_GAPS_H

#include <math.h>
#include <stddef.h>

/* Value j is the sum of slopes[j][i] times value i over all i < j, plus a normal error
 * of deviations[j]. `centre` comes in as that sum over the values that are not NaN.
 *
 * `centre` and `spread` become each value's mean and deviation given the known values
 * before it or, for an unknown value if `is_two_way`, given all known values. This is a
 * Kalman filter whose state is the unknown values so far. `room` holds d * (d + 4).
 */
static inline void allow_for_gaps(ptrdiff_t d, const double *slopes, ptrdiff_t stride,
                                  const double *deviations, const double *values,
                                  double *centre, double *spread, int is_two_way, double *room) {
    ptrdiff_t size = 0, n = 0;
    for (ptrdiff_t j = 0; j < d; j++) size += isnan(values[j]) != 0;
    double *places = room, *mean = places + size, *slope = mean + size, *shared = slope + size;
    double *covariance = shared + size;
    for (ptrdiff_t j = 0; j < d; j++) {
        double added = 0;
        for (ptrdiff_t a = 0; a < n; a++)
            slope[a] = slopes[j * stride + (ptrdiff_t)places[a]], shared[a] = 0;
        for (ptrdiff_t a = 0; a < n; a++) {
            centre[j] += slope[a] * mean[a];
            for (ptrdiff_t b = 0; b < n; b++) shared[b] += covariance[a * size + b] * slope[a];
        }
        for (ptrdiff_t a = 0; a < n; a++) added += shared[a] * slope[a];
        const double variance = deviations[j] * deviations[j] + (added > 0 ? added : 0);
        spread[j] = sqrt(variance);
        if (isnan(values[j])) {
            for (ptrdiff_t a = 0; a < n; a++)
                covariance[a * size + n] = covariance[n * size + a] = shared[a];
            covariance[n * size + n] = variance, mean[n] = centre[j], places[n++] = (double)j;
            continue;
        }
        const double precision = 1 / variance;
        for (ptrdiff_t a = 0; a < n; a++) {
            const double gain = shared[a] * precision;
            mean[a] += gain * (values[j] - centre[j]);
            for (ptrdiff_t b = 0; b < n; b++) covariance[a * size + b] -= gain * shared[b];
        }
    }
    for (ptrdiff_t a = 0; is_two_way && a < n; a++) {
        centre[(ptrdiff_t)places[a]] = mean[a];
        spread[(ptrdiff_t)places[a]] = sqrt(fmax(covariance[a * size + a], 1e-12));
    }
}

#endif
