/* A head: one part's distribution given the earlier parts, for a vector of rows.
 *
 * A head is a sum of terms. Its outputs are lines: the log-weights of the terms of single
 * values, and of the terms that copy another cell; and then the log-weights, locations and
 * log-scales of logistic bumps on the warped scale, which together form the body.
 *
 * A cell's TERM is a value's number, n_values for the body, or -1 for none. In a draw,
 * the copies follow the body's number.
 */
#include "lines.h"

/* The limits of a bump's log-scale. Single precision cannot place a narrower bump. */
#define NARROWEST -8.0f
#define WIDEST 2.0f
#define EXP_OF_MINUS_NARROWEST 2980.958f
/* Beyond the warped value of any double; it stands for an open side of the bounds. */
#define FAR 1e4f
/* The log-weight of a term that does not apply. */
#define NEVER -1e30f

INLINE vec minimum(vec a, vec b) { return choose(a < b, a, b); }
INLINE vec clamp(vec x, vec low, vec high) { return minimum(maximum(x, low), high); }
INLINE vec within(vec x, real limit) { return clamp(x, splat(-limit), splat(limit)); }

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

/* A standard logistic's mean density from a to a + length: exp(exponent) * factor. */
typedef struct {
    vec exponent, factor;
    vec d_shift;   /* The derivative of its log when both ends rise together. */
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

/* A set of outcomes: some of the terms, and the body from `low` to `high`. */
typedef struct {
    vec term;
    ivec flags;
    vec low, high, width;
} Region;

/* WHOLE is everything within the bounds. A CELL of some width has the body's mass and
 * that of its own terms, over that width. A POINT has one term, or the body's density. */
enum extent { WHOLE, CELL, POINT };

typedef struct {
    int n_values, n_copies, n_bumps, is_bounded;
    const float *outputs;
    Region whole;
    vec spread;
    vec location[MAX_BUMPS], precision[MAX_BUMPS];
    vec log_scale[MAX_BUMPS]; /* Before it is limited. */
} Head;

/* The log of a region's unnormalized probability, and what its gradient needs. */
typedef struct {
    vec log_total;
    vec *shares; /* Of each term, which are the derivatives by the log-weights. */
    vec d_location[MAX_BUMPS], d_log_scale[MAX_BUMPS]; /* Of the log of each bump's own. */
} Measure;

/* The bumps are placed and scaled relative to a regression's centre and spread. */
static void place_bumps(Head *head, vec centre, vec spread, int is_tied) {
    const int n = head->n_bumps;
    const float *locations = LINE(head->outputs, head->n_values + head->n_copies + n);
    vec log_spread = logarithm(spread);
    head->spread = spread;
    for (int m = 0; m < n; m++) {
        head->location[m] = centre + spread * load(LINE(locations, m));
        head->log_scale[m] = log_spread + load(LINE(locations, n + m));
        const vec limited = clamp(head->log_scale[m], splat(NARROWEST), splat(WIDEST));
        head->precision[m] = EXP_OF_MINUS_NARROWEST * exp_nonpositive(NARROWEST - limited);
        if (is_tied && !m) centre = head->location[0], log_spread = head->log_scale[0];
    }
}

INLINE void measure(Measure *out, const Head *head, Region at, enum extent extent) {
    const int n_single = head->n_values + head->n_copies, n_terms = n_single + head->n_bumps;
    const ivec is_wide = at.width > 0;
    const ivec has_body = is_wide | (at.term == (real)head->n_values);
    vec *shares = out->shares, factors[MAX_BUMPS], log_width = splat(0);
    if (extent == CELL && n_single && head->n_bumps)
        log_width = logarithm(choose(is_wide, at.width, splat(1)));
    for (int t = 0; t < n_single; t++) {
        const int c = t - head->n_values;
        const ivec is_own = c < 0 ? at.term == (real)t
                                  : (at.term == (real)(t + 1)) | ((at.flags & (COPIED << c)) != 0);
        shares[t] = load(LINE(head->outputs, t)) - log_width;
        if (extent != WHOLE) shares[t] = choose(is_own, shares[t], splat(NEVER));
        if (c >= 0)
            shares[t] = choose((head->whole.flags & (UNCOPIABLE << c)) != 0, splat(NEVER), shares[t]);
    }
    for (int m = 0; m < head->n_bumps; m++) {
        vec exponent = load(LINE(head->outputs, n_single + m));
        factors[m] = splat(1), out->d_location[m] = out->d_log_scale[m] = splat(0);
        if (extent != WHOLE || head->is_bounded) {
            const vec precision = head->precision[m], length = at.width * precision;
            const vec a = (at.low - head->location[m]) * precision;
            const vec b = extent == WHOLE ? (at.high - head->location[m]) * precision : a + length;
            const Interval part = interval(a, b, length, extent != POINT);
            exponent += part.exponent;
            factors[m] = part.factor * (extent == WHOLE ? length : precision);
            out->d_location[m] = -part.d_shift * precision;
            out->d_log_scale[m] = -part.d_stretch;
        }
        shares[n_single + m] = extent == WHOLE ? exponent : choose(has_body, exponent, splat(NEVER));
    }
    vec top = shares[0], total = splat(0);
    for (int t = 1; t < n_terms; t++) top = maximum(shares[t], top);
    for (int t = 0; t < n_terms; t++) {
        shares[t] = exp_nonpositive(shares[t] - top);
        total += shares[t] *= t < n_single ? splat(1) : factors[t - n_single];
    }
    const vec over_total = 1 / total;
    for (int t = 0; t < n_terms; t++) shares[t] *= over_total;
    out->log_total = top + logarithm(total);
}

static void measure_whole(Measure *out, const Head *head) { measure(out, head, head->whole, WHOLE); }
static void measure_cell(Measure *out, const Head *head, Region at) { measure(out, head, at, CELL); }
static void measure_point(Measure *out, const Head *head, Region at) { measure(out, head, at, POINT); }

/* Return a point of a measured region. `quantile` picks a term by the cumulative shares,
 * and what is left over places the point within a bump. Evenly spaced quantiles therefore
 * give stratified draws. */
static Region draw(const Head *head, const Measure *region, Region at, vec quantile) {
    const int n_single = head->n_values + head->n_copies;
    vec term = splat(0), rest = splat(0.5f), share = splat(1), start = splat(0);
    vec location = splat(0), precision = splat(1);
    for (int t = 0; t < n_single + head->n_bumps; t++) {
        /* Rounding can leave the shares' sum below the quantile. An empty last term must
         * not be chosen then. */
        const ivec is_reached = (quantile >= start) & (region->shares[t] > 1e-12f);
        const int number = t < head->n_values ? t : t < n_single ? t + 1 : head->n_values;
        term = choose(is_reached, splat((real)number), term);
        if (t >= n_single) {
            rest = choose(is_reached, quantile - start, rest);
            share = choose(is_reached, region->shares[t], share);
            location = choose(is_reached, head->location[t - n_single], location);
            precision = choose(is_reached, head->precision[t - n_single], precision);
        }
        start += region->shares[t];
    }
    Region point = {term, at.flags & 0, splat(0), splat(0), splat(0)};
    if (!head->n_bumps) return point;
    const vec up = clamp(rest / share, splat(1e-6f), splat(1 - 1e-6f)), down = 1 - up;
    const vec a = (at.low - location) * precision, b = (at.high - location) * precision;
    const vec decay_a = exp_minus_abs(a), decay_b = exp_minus_abs(b);
    const vec below = down * sigmoid_given(a, decay_a) + up * sigmoid_given(b, decay_b);
    const vec above = down * sigmoid_given(-a, decay_a) + up * sigmoid_given(-b, decay_b);
    const vec offset = logarithm((below + 1e-30f) / (above + 1e-30f)) / precision;
    point.low = point.high = clamp(location + offset, at.low, at.high);
    return point;
}

/* Add `factor` times the derivatives of a measure's log_total to the lines `gradient`. */
static void add_slopes(float *gradient, const Head *head, const Measure *of, vec factor) {
    const int n_single = head->n_values + head->n_copies, n = head->n_bumps;
    for (int t = 0; t < n_single + n; t++) {
        const vec share = factor * of->shares[t];
        store(LINE(gradient, t), load(LINE(gradient, t)) + share);
        if (t < n_single) continue;
        float *location = LINE(gradient, t + n), *log_scale = LINE(gradient, t + 2 * n);
        store(location, load(location) + share * of->d_location[t - n_single]);
        store(log_scale, load(log_scale) + share * of->d_log_scale[t - n_single]);
    }
}

/* Take what add_slopes has summed back through place_bumps. */
static void finish_slopes(float *gradient, const Head *head, int is_tied) {
    const int n = head->n_bumps, n_terms = head->n_values + head->n_copies + n;
    vec moved = splat(0), scaled = splat(0);
    for (int m = n - 1; m >= 0; m--) {
        float *location = LINE(gradient, n_terms + m), *log_scale = LINE(location, n);
        vec move = load(location) * head->spread, scale = load(log_scale);
        /* At a limit, a scale may only move back. */
        scale = choose(head->log_scale[m] < NARROWEST, minimum(scale, splat(0)), scale);
        scale = choose(head->log_scale[m] > WIDEST, maximum(scale, splat(0)), scale);
        moved += move, scaled += scale;
        store(location, is_tied && !m ? moved : move);
        store(log_scale, is_tied && !m ? scaled : scale);
    }
    /* Tiny gradients would become slow subnormal numbers in later products. */
    for (int t = 0; t < n_terms + 2 * n; t++) {
        const vec x = load(LINE(gradient, t));
        store(LINE(gradient, t), choose(maximum(x, -x) < 1e-12f, splat(0), x));
    }
}
