/* One vector type and its arithmetic, at the width of the level being compiled.
 *
 * The operators + - * / work on `vec`, between vectors or with a `real`. Without
 * GNU vector types (MSVC), and in the float64 build, a vector is a single number.
 */
#ifndef SKNCE_VECTOR_H
#define SKNCE_VECTOR_H

#include <math.h>
#include <string.h>

#include "levels.h"

#ifdef SKNCE_LEVEL_FLOAT64
typedef double real;
#else
typedef float real;
#endif

#if defined(SKNCE_LEVEL_FLOAT64) || defined(SKNCE_SCALAR) || !defined(__GNUC__)
#define LANES 1
#elif defined(SKNCE_LEVEL_AVX512)
#define LANES 16
#elif defined(SKNCE_LEVEL_AVX2)
#define LANES 8
#else
#define LANES 4
#endif

#ifdef __GNUC__
#define INLINE static inline __attribute__((always_inline))
#define PREFETCH(address) __builtin_prefetch(address)
#else
#define INLINE static __forceinline
#define PREFETCH(address) ((void)(address))
#endif

#if LANES == 1

typedef real vec;
typedef int32_t ivec;
typedef uint32_t uvec;

INLINE vec splat(real x) { return x; }
INLINE vec choose(ivec mask, vec yes, vec no) { return mask ? yes : no; }
INLINE real lane(vec x, int i) { return x; }
INLINE uvec lane_numbers(void) { return 0; }
INLINE vec exp_nonpositive(vec x) { return (real)exp(x); }
INLINE vec log1p_unit(vec x) { return (real)log1p(x); }

#else

typedef float vec __attribute__((vector_size(4 * LANES)));
typedef int32_t ivec __attribute__((vector_size(4 * LANES)));
typedef uint32_t uvec __attribute__((vector_size(4 * LANES)));

INLINE vec splat(real x) { return x - (vec){0}; }

/* `mask` is the result of a comparison. */
INLINE vec choose(ivec mask, vec yes, vec no) {
    return (vec)((mask & (ivec)yes) | (~mask & (ivec)no));
}

INLINE real lane(vec x, int i) { return x[i]; }

INLINE uvec lane_numbers(void) {
    uvec numbers;
    for (int i = 0; i < LANES; i++) numbers[i] = i;
    return numbers;
}

/* exp(x) for x <= 0, to float32 rounding; NaN stays NaN. Results under exp(-60)
 * are 0, which keeps subnormal numbers, and their slow arithmetic, out of the
 * products that follow. */
INLINE vec exp_nonpositive(vec x) {
    const float round_to_integer = 12582912.0f; /* 1.5 * 2^23 */
    vec shifted = x * 1.44269504f + round_to_integer;
    vec n = shifted - round_to_integer;
    vec r = x - n * 0.693359375f + n * 2.12194440e-4f; /* x - n log 2 */
    vec series = r * (1.0f / 720) + 1.0f / 120;
    series = series * r + 1.0f / 24;
    series = series * r + 1.0f / 6;
    series = series * r + 0.5f;
    series = series * r + 1.0f;
    series = series * r + 1.0f;
    vec two_to_n = (vec)(((uvec)shifted + 127) << 23);
    return choose(x < -60.0f, splat(0), series * two_to_n);
}

/* log(1 + x) for x in [0, 1], as the series of 2 atanh(x / (2 + x)). */
INLINE vec log1p_unit(vec x) {
    vec z = x / (x + 2.0f);
    vec square = choose(z < 1e-9f, splat(0), z);
    square *= square;
    vec series = square * (2.0f / 11) + 2.0f / 9;
    series = series * square + 2.0f / 7;
    series = series * square + 2.0f / 5;
    series = series * square + 2.0f / 3;
    return (series * square + 2.0f) * z;
}

#endif

INLINE vec load(const real *from) {
    vec x;
    memcpy(&x, from, sizeof x);
    return x;
}

INLINE void store(real *to, vec x) { memcpy(to, &x, sizeof x); }

/* The first min(n, LANES) values, and `fill` in the other lanes. */
INLINE vec load_some(const real *from, ptrdiff_t n, real fill) {
    if (n >= LANES) return load(from);
    real padded[LANES];
    for (int i = 0; i < LANES; i++) padded[i] = i < n ? from[i] : fill;
    return load(padded);
}

INLINE void store_some(real *to, ptrdiff_t n, vec x) {
    if (n >= LANES) {
        store(to, x);
    } else {
        real padded[LANES];
        store(padded, x);
        for (int i = 0; i < n; i++) to[i] = padded[i];
    }
}

INLINE real sum_lanes(vec x) {
    real total = 0;
    for (int i = 0; i < LANES; i++) total += lane(x, i);
    return total;
}

INLINE vec maximum(vec a, vec b) { return choose(a > b, a, b); }

/* max(x, 0); NaN stays NaN. */
INLINE vec positive_part(vec x) { return maximum(splat(0), x); }

/* exp(-|x|): the one exponential from which sigmoid and softplus are both made. */
INLINE vec exp_minus_abs(vec x) { return exp_nonpositive(choose(x > 0, -x, x)); }

INLINE vec sigmoid_given(vec x, vec decay) {
    return choose(x > 0, splat(1), decay) / (decay + 1);
}

INLINE vec softplus_given(vec x, vec decay) { return positive_part(x) + log1p_unit(decay); }

INLINE vec sigmoid(vec x) { return sigmoid_given(x, exp_minus_abs(x)); }

#endif
