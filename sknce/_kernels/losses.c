#include "losses.h"
#include "vector.h"

/* A long sum in single precision loses digits. So scores are summed in runs of this
 * many, and the sums of the runs are added in double precision. */
#define RUN 512
#define FOR_RUNS(start, stop, n) \
    for (ptrdiff_t start = 0, stop; stop = n - start < RUN ? n : start + RUN, start < n; start = stop)

/* scores[i:] + bias[i:], padded with -inf, which adds nothing to a loss. */
INLINE vec load_scores(const real *scores, const real *bias, ptrdiff_t i, ptrdiff_t n) {
    vec x = load_some(scores + i, n - i, -INFINITY);
    return bias ? x + load_some(bias + i, n - i, 0) : x;
}

INLINE real largest(const real *scores, const real *bias, ptrdiff_t n, real at_least) {
    vec best = splat(at_least);
    for (ptrdiff_t i = 0; i < n; i += LANES)
        best = maximum(load_scores(scores, bias, i, n), best);
    for (int i = 0; i < LANES; i++)
        if (lane(best, i) > at_least) at_least = lane(best, i);
    return at_least;
}

/* The sum of exp(scores + bias - shift); the terms go to `terms` if it is given. */
INLINE double sum_exp(const real *scores, const real *bias, ptrdiff_t n, real shift, real *terms) {
    double total = 0;
    FOR_RUNS(start, stop, n) {
        vec sum = splat(0);
        for (ptrdiff_t i = start; i < stop; i += LANES) {
            vec term = exp_nonpositive(load_scores(scores, bias, i, n) - shift);
            if (terms) store_some(terms + i, n - i, term);
            sum += term;
        }
        total += sum_lanes(sum);
    }
    return total;
}

/* Overwrite scores with weight * softmax(scores) and return their log-sum-exp. One more
 * score, `extra`, joins the normalizing sum but is not written; -inf means none. */
static double softmax(real *scores, ptrdiff_t n, real extra, real weight) {
    real shift = largest(scores, NULL, n, extra);
    double total = sum_exp(scores, NULL, n, shift, scores) + exp((double)extra - shift);
    real scale = (real)(weight / total);
    for (ptrdiff_t i = 0; i < n; i++) scores[i] *= scale;
    return shift + log(total);
}

/* Overwrite scores with weight * sigmoid(scores); return the sum of their softplus.
 * If `counts` is given, each score counts that many times in both. */
static double logistic(real *scores, const real *counts, ptrdiff_t n, real weight) {
    double total = 0;
    FOR_RUNS(start, stop, n) {
        vec sum = splat(0);
        for (ptrdiff_t i = start; i < stop; i += LANES) {
            vec x = load_scores(scores, NULL, i, n), decay = exp_minus_abs(x);
            vec count = counts ? load_some(counts + i, n - i, 0) : splat(1);
            store_some(scores + i, n - i, sigmoid_given(x, decay) * count * weight);
            sum += softplus_given(x, decay) * count;
        }
        total += sum_lanes(sum);
    }
    return total;
}

/* softplus(-data) + sum_j softplus(noise_j): Gutmann and Hyvarinen (2012). */
double KERNEL(counted_binary_loss)(real *data, real *noise, const real *counts, ptrdiff_t k,
                                   real weight) {
    *data = -*data;
    return logistic(data, NULL, 1, -weight) + logistic(noise, counts, k, weight);
}

double KERNEL(binary_loss)(real *data, real *noise, ptrdiff_t k, real weight) {
    return KERNEL(counted_binary_loss)(data, noise, NULL, k, weight);
}

/* logsumexp(data, noise_1..k) - data: Ma and Collins (2018). */
double KERNEL(ranking_loss)(real *data, real *noise, ptrdiff_t k, real weight) {
    double loss = softmax(noise, k, *data, weight) - *data;
    *data = (real)(weight * expm1(-loss));
    return loss;
}

/* log mean_j exp(noise_j) - data: Bengio and Senecal (2003). */
double KERNEL(importance_loss)(real *data, real *noise, ptrdiff_t k, real weight) {
    double loss = softmax(noise, k, -INFINITY, weight) - log((double)k) - *data;
    *data = -weight;
    return loss;
}

/* logsumexp(scores) - scores[target]. */
double KERNEL(softmax_loss)(real *scores, ptrdiff_t n, ptrdiff_t target, real weight) {
    real data = scores[target];
    double loss = softmax(scores, n, -INFINITY, weight) - data;
    scores[target] -= weight;
    return loss;
}

double KERNEL(log_sum_exp)(const real *scores, const real *bias, ptrdiff_t n) {
    real shift = largest(scores, bias, n, -INFINITY);
    return shift + log(sum_exp(scores, bias, n, shift, NULL));
}
