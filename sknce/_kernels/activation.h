/* What a layer does to a vector of its units, for other kernels to include. */
#include "vector.h"

/* Hash each lane to 31 random bits. The multipliers are Wellons's "lowbias32". */
INLINE ivec hash(uvec x) {
    x = (x ^ (x >> 16)) * 0x7feb352du;
    x = (x ^ (x >> 15)) * 0x846ca68bu;
    return (ivec)((x ^ (x >> 16)) >> 1);
}

INLINE vec silu(vec x, vec *slope) {
    const vec gate = sigmoid(x);
    *slope = gate + x * gate * (1 - gate);
    return x * gate;
}

/* Dropout's factors: 0 for the share `rate` of all counters, and else above 1. */
INLINE vec dropout_factors(uvec counters, double rate) {
    return choose(hash(counters) < (int32_t)(rate * 2147483648.0), splat(0),
                  splat((real)(1 / (1 - rate))));
}
