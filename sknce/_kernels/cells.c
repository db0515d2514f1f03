#include "cells.h"
#include "vector.h"

/* The limits of a bump's log-scale. Single precision cannot place a narrower bump. */
#define NARROWEST -8.0f
#define WIDEST 2.0f
#define EXP_OF_MINUS_NARROWEST 2980.958f
/* Beyond the warped value of any double; it stands for an open side of the bounds. */
#define FAR 1e4f

INLINE vec minimum(vec a, vec b) { return choose(a < b, a, b); }
INLINE vec clamp(vec x, real low, real high) { return minimum(maximum(x, splat(low)), splat(high)); }

/* log(x) for a normal positive x, from its exponent and its mantissa. */
INLINE vec logarithm(vec x) {
#if LANES == 1
    return logf(x);
#else
    vec exponent = (vec)(((uvec)x >> 23) | 0x4b000000u) - (8388608.0f + 127);
    vec mantissa = (vec)(((uvec)x & 0x007fffffu) | 0x3f800000u);
    return exponent * 0.693147181f + log1p_unit(mantissa - 1) + (x - x); /* NaN stays NaN. */
#endif
}

/* A standard logistic's mean density from a to b, which is exp(exponent) * factor. */
typedef struct {
    vec exponent, factor;
    vec d_shift;   /* The derivative of its log when a and b rise together. */
    vec d_stretch; /* The derivative of the log of its mass by the log of a factor on both. */
} Interval;

/* The mass is sigmoid(b) sigmoid(-a) (1 - exp(a - b)), which has no cancellation. */
INLINE Interval interval(vec a, vec b, vec length, int has_length) {
    vec decay_a = exp_minus_abs(a), decay_b = decay_a, ratio = splat(1), edge = splat(1);
    if (has_length) {
        decay_b = exp_minus_abs(b);
        vec decay = exp_nonpositive(-length);
        vec series = 1 - length * (0.5f - length * (1.0f / 6 - length * (1.0f / 24)));
        ratio = choose(length < 0.1f, series, (1 - decay) / maximum(length, splat(0.1f)));
        edge = decay / ratio;
    }
    vec over_a = 1 / (1 + decay_a), over_b = has_length ? 1 / (1 + decay_b) : over_a;
    vec below = choose(a > 0, splat(1), decay_a) * over_a;
    vec above = choose(b > 0, decay_b, splat(1)) * over_b;
    return (Interval){minimum(b, splat(0)) - maximum(a, splat(0)), ratio * over_a * over_b,
                      above - below, b * above - a * below + edge};
}

/* The distributions of one column in one vector of rows. */
typedef struct {
    const float *values;
    ptrdiff_t n;
    vec log_weight[MAX_BUMPS], location[MAX_BUMPS], precision[MAX_BUMPS];
    vec log_scale[MAX_BUMPS]; /* Before it is limited. */
    vec *masses;              /* Each term's share of Z. */
    vec log_partition;
} Mixture;

typedef struct {
    vec term, low, width;
} Point;

INLINE int is_bounded(Head head) { return head.low > -FAR || head.high < FAR; }

/* The bounds in the standard units of a bump. */
INLINE void standard_bounds(Head head, vec location, vec precision, vec *a, vec *b) {
    *a = ((head.low > -FAR ? head.low : -FAR) - location) * precision;
    *b = ((head.high < FAR ? head.high : FAR) - location) * precision;
}

static void prepare(Mixture *self, Head head, Outputs outputs, Cells cells, ptrdiff_t row,
                    vec *masses) {
    const ptrdiff_t n = cells.n;
    const int n_terms = head.n_values + head.n_bumps;
    self->values = outputs.values + row, self->n = n, self->masses = masses;
    for (int t = 0; t < head.n_values; t++) masses[t] = load(self->values + t * n);
    if (head.n_bumps) {
        const vec centre = load(cells.centre + row), spread = load(cells.spread + row);
        const vec log_spread = logarithm(spread);
        const ptrdiff_t stride = head.n_bumps * n;
        for (int m = 0; m < head.n_bumps; m++) {
            const float *bump = outputs.bumps + m * n + row;
            vec log_mass = self->log_weight[m] = load(bump);
            self->location[m] = centre + spread * load(bump + stride);
            self->log_scale[m] = log_spread + load(bump + 2 * stride);
            self->precision[m] = EXP_OF_MINUS_NARROWEST *
                exp_nonpositive(NARROWEST - clamp(self->log_scale[m], NARROWEST, WIDEST));
            if (is_bounded(head)) {
                vec a, b;
                standard_bounds(head, self->location[m], self->precision[m], &a, &b);
                vec length = maximum(b - a, splat(1e-20f));
                Interval inside = interval(a, b, length, 1);
                log_mass += inside.exponent + logarithm(inside.factor * length);
            }
            masses[head.n_values + m] = log_mass;
        }
    }
    vec top = masses[0], total = splat(0);
    for (int t = 1; t < n_terms; t++) top = maximum(masses[t], top);
    for (int t = 0; t < n_terms; t++) total += masses[t] = exp_nonpositive(masses[t] - top);
    const vec over_total = 1 / total;
    for (int t = 0; t < n_terms; t++) masses[t] *= over_total;
    self->log_partition = top + logarithm(total);
}

/* The log of the bumps' mean density over a cell. If `slopes` is given, it gets the
 * derivatives by each bump's log-weight, location and log-scale. */
INLINE vec body_score(const Mixture *self, int n_bumps, Point at, vec *slopes, int has_width) {
    vec exponents[MAX_BUMPS], shares[MAX_BUMPS], top = splat(-INFINITY), total = splat(0);
    for (int m = 0; m < n_bumps; m++) {
        const vec precision = self->precision[m], length = at.width * precision;
        const vec a = (at.low - self->location[m]) * precision;
        const Interval cell = interval(a, has_width ? a + length : a, length, has_width);
        exponents[m] = self->log_weight[m] + cell.exponent;
        shares[m] = cell.factor * precision;
        top = maximum(exponents[m], top);
        if (slopes) {
            slopes[n_bumps + m] = -cell.d_shift * precision;
            slopes[2 * n_bumps + m] = -cell.d_stretch;
        }
    }
    for (int m = 0; m < n_bumps; m++) total += shares[m] *= exp_nonpositive(exponents[m] - top);
    const vec over_total = 1 / total;
    for (int m = 0; slopes && m < n_bumps; m++) {
        slopes[m] = shares[m] * over_total;
        slopes[n_bumps + m] *= slopes[m];
        slopes[2 * n_bumps + m] *= slopes[m];
    }
    return top + logarithm(total);
}

/* The unnormalized log-score s of a point. */
static vec log_score(const Mixture *self, Head head, Point at, vec *slopes) {
    vec score = splat(0);
    if (head.n_bumps)
        score = head.is_integer ? body_score(self, head.n_bumps, at, slopes, 1)
                                : body_score(self, head.n_bumps, at, slopes, 0);
    for (int t = 0; t < head.n_values; t++)
        score = choose(at.term == (real)t, load(self->values + t * self->n), score);
    return score;
}

/* `quantile` picks a term by the cumulative masses, and what is left over places the
 * point within a bump. Evenly spaced quantiles therefore give stratified draws. */
static Point draw(const Mixture *self, Head head, vec quantile) {
    vec term = splat(0), within = splat(0.5f), mass = splat(1), start = splat(0);
    vec location = splat(0), precision = splat(1);
    for (int t = 0; t < head.n_values + head.n_bumps; t++) {
        /* Rounding can leave the masses' sum below the quantile. An empty last term
         * must not be chosen then. */
        const ivec is_reached = (quantile >= start) & (self->masses[t] > 1e-12f);
        term = choose(is_reached, splat((real)(t < head.n_values ? t : head.n_values)), term);
        if (t >= head.n_values) {
            within = choose(is_reached, quantile - start, within);
            mass = choose(is_reached, self->masses[t], mass);
            location = choose(is_reached, self->location[t - head.n_values], location);
            precision = choose(is_reached, self->precision[t - head.n_values], precision);
        }
        start += self->masses[t];
    }
    if (!head.n_bumps) return (Point){term, splat(0), splat(0)};
    vec below = clamp(within / mass, 1e-6f, 1 - 1e-6f), above = 1 - below;
    if (is_bounded(head)) {
        vec a, b;
        standard_bounds(head, location, precision, &a, &b);
        const vec mixed = above * sigmoid(a) + below * sigmoid(b);
        above = above * sigmoid(-a) + below * sigmoid(-b) + 1e-30f;
        below = mixed + 1e-30f;
    }
    const vec position = location + logarithm(below / above) / precision;
    return (Point){term, clamp(position, head.low, head.high), splat(0)};
}

/* Replace each point that lies in one of the listed steps by that whole step. */
static Point snap(Head head, Point at) {
    if (!head.n_steps) return at;
    real low[LANES], width[LANES];
    int32_t found[LANES] = {0};
    store(low, at.low);
    for (ptrdiff_t left = head.n_steps, half; (half = left / 2) > 0; left -= half)
        for (int i = 0; i < LANES; i++)
            found[i] += (head.step_lows[found[i] + half] <= low[i]) * (int32_t)half;
    for (int i = 0; i < LANES; i++)
        low[i] = head.step_lows[found[i]], width[i] = head.step_widths[found[i]];
    const ivec is_inside = (at.low >= load(low)) & (at.low <= load(low) + load(width));
    return (Point){at.term, choose(is_inside, load(low), at.low),
                   choose(is_inside, load(width), splat(0))};
}

INLINE vec *aligned(float *scratch) {
    return (vec *)(((uintptr_t)scratch + sizeof(vec) - 1) / sizeof(vec) * sizeof(vec));
}

void KERNEL(score_cells)(Head head, Outputs model, Cells cells, float *scores,
                         float *log_partitions) {
    Mixture mixture;
    for (ptrdiff_t row = 0; row < cells.n; row += LANES) {
        prepare(&mixture, head, model, cells, row, aligned(cells.scratch));
        const Point at = {load(cells.term + row), load(cells.low + row), load(cells.width + row)};
        const vec score = log_score(&mixture, head, at, NULL) - mixture.log_partition;
        store(scores + row, choose(at.term < 0, splat(0), score));
        store(log_partitions + row, mixture.log_partition);
    }
}

void KERNEL(draw_cells)(Head head, Outputs model, Cells cells, const float *uniforms) {
    Mixture mixture;
    for (ptrdiff_t row = 0; row < cells.n; row += LANES) {
        prepare(&mixture, head, model, cells, row, aligned(cells.scratch));
        const Point at = draw(&mixture, head, load(uniforms + row));
        store(cells.term + row, at.term);
        store(cells.low + row, at.low);
    }
}

/* Overwrite the log-ratios s - log q, the cell's first, with the loss's derivatives.
 * These are the objectives of losses.c. That file puts one observation's draws in a
 * vector, which is slow for a small k; here a vector holds several observations. */
static void differentiate(vec *ratios, Contrast contrast, vec weight) {
    const ptrdiff_t k = contrast.k;
    if (contrast.objective == BINARY) {
        const real offset = contrast.log_partition + logf((float)k);
        ratios[0] = -weight * sigmoid(offset - ratios[0]);
        for (ptrdiff_t i = 1; i <= k; i++) ratios[i] = weight * sigmoid(ratios[i] - offset);
        return;
    }
    if (contrast.objective == IMPORTANCE) ratios[0] = splat(-INFINITY);
    vec top = ratios[0], total = splat(0);
    for (ptrdiff_t i = 1; i <= k; i++) top = maximum(ratios[i], top);
    for (ptrdiff_t i = 0; i <= k; i++) total += ratios[i] = exp_nonpositive(ratios[i] - top);
    for (ptrdiff_t i = 0; i <= k; i++) ratios[i] *= weight / total;
    ratios[0] -= weight;
}

/* Set each cell against k draws, from `noise` or, if that is NULL, from the model. */
Totals KERNEL(contrast_cells)(Head head, Outputs model, Outputs noise, Cells cells,
                              Contrast contrast, Outputs gradient) {
    const ptrdiff_t n = cells.n, k = contrast.k, n_slopes = 3 * head.n_bumps;
    const int n_terms = head.n_values + head.n_bumps;
    vec *masses = aligned(cells.scratch), *ratios = masses + 2 * n_terms;
    vec *terms = ratios + k + 1, *slopes = terms + k + 1;
    Mixture p, fixed;
    const Mixture *q = noise.values ? &fixed : &p;
    vec log_likelihood = splat(0), d_log_partition = splat(0);
    for (ptrdiff_t row = 0; row < n; row += LANES) {
        prepare(&p, head, model, cells, row, masses);
        if (q != &p) prepare(&fixed, head, noise, cells, row, masses + n_terms);
        Point at = {load(cells.term + row), load(cells.low + row), splat(0)};
        const vec weight = choose(at.term < 0, splat(0), load(contrast.weights + row));
        for (ptrdiff_t i = 0; i <= k; i++) {
            if (i) at = draw(q, head, (load(contrast.uniforms + row) + (real)(i - 1)) / (real)k);
            at = snap(head, at);
            const vec score = log_score(&p, head, at, slopes + i * n_slopes);
            ratios[i] = q->log_partition;
            if (q != &p) ratios[i] += score - log_score(q, head, at, NULL);
            if (!i) log_likelihood += weight * (score - p.log_partition);
            terms[i] = at.term;
        }
        differentiate(ratios, contrast, weight);

        for (int t = 0; t < head.n_values; t++) {
            vec sum = splat(0);
            for (ptrdiff_t i = 0; i <= k; i++) sum += choose(terms[i] == (real)t, ratios[i], splat(0));
            store(gradient.values + t * n + row, sum);
        }
        for (ptrdiff_t i = 0; i <= k; i++) {
            d_log_partition -= ratios[i];
            ratios[i] = choose(terms[i] == (real)head.n_values, ratios[i], splat(0));
        }
        for (ptrdiff_t line = 0; line < n_slopes; line++) {
            vec sum = splat(0);
            for (ptrdiff_t i = 0; i <= k; i++) sum += ratios[i] * slopes[i * n_slopes + line];
            if (line >= 2 * head.n_bumps) { /* At a limit, a scale may only move back. */
                const vec log_scale = p.log_scale[line - 2 * head.n_bumps];
                sum = choose(log_scale < NARROWEST, minimum(sum, splat(0)), sum);
                sum = choose(log_scale > WIDEST, maximum(sum, splat(0)), sum);
            } else if (line >= head.n_bumps) {
                sum *= load(cells.spread + row);
            }
            /* Tiny gradients would become slow subnormal numbers in later products. */
            store(gradient.bumps + line * n + row, choose(maximum(sum, -sum) < 1e-12f, splat(0), sum));
        }
    }
    return (Totals){sum_lanes(log_likelihood), sum_lanes(d_log_partition)};
}
