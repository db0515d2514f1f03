/* NCE's gradient for one head: its cell against k draws of a noise.
 *
 * These are the objectives of losses.c. That file puts one observation's draws in a
 * vector, which is slow for a small k; here a vector holds several observations.
 */
#include "heads.h"

typedef struct {
    int objective;
    ptrdiff_t k;
    float log_partition; /* The learned log Z of this head. */
    Measure *whole, *cell, *point, *noise;
    float *gradient;
} Contrast;

/* The loss's derivative by the log-ratio s - log q of the cell, or of a draw. `log_sum`
 * is the log of the sum of the ratios that compete, which BINARY does not use. */
INLINE vec slope(Contrast c, vec ratio, vec log_sum, int is_draw) {
    if (c.objective == BINARY) {
        const vec logit = ratio - (c.log_partition + logf((float)c.k));
        return is_draw ? sigmoid(logit) : -sigmoid(-logit);
    }
    if (c.objective == IMPORTANCE && !is_draw) return splat(-1);
    return exp_nonpositive(minimum(ratio - log_sum, splat(0))) - (real)!is_draw;
}

/* The noise is the head itself, held fixed. Every log-ratio is then log Z, so the draws'
 * expected gradient is a multiple of log Z's own, and nothing needs to be drawn.
 * Like the next function, this returns the derivative by the learned log Z. */
static vec against_itself(const Head *head, Contrast c, vec weight) {
    const vec ratio = c.whole->log_total;
    const vec log_sum = ratio + logf((float)(c.k + (c.objective == RANKING)));
    const vec of_cell = weight * slope(c, ratio, log_sum, 0);
    const vec of_draws = weight * slope(c, ratio, log_sum, 1) * (real)c.k;
    add_slopes(c.gradient, head, c.cell, of_cell);
    add_slopes(c.gradient, head, c.whole, of_draws);
    return -(of_cell + of_draws);
}

/* A cell is a whole step, and may belong to several terms. One point of it, drawn from
 * the head, stands for it. The first pass only adds up the ratios. */
static vec against_noise(const Head *head, const Head *noise, Region cell, Contrast c, vec weight,
                         vec for_cell, vec for_draws) {
    const Region own = draw(head, c.cell, cell, for_cell);
    vec log_sum = splat(NEVER), total = splat(0);
    measure_whole(c.noise, noise);
    for (int is_last = c.objective == BINARY; is_last < 2; is_last++)
        for (ptrdiff_t i = !is_last && c.objective == IMPORTANCE; i <= c.k; i++) {
            const vec quantile = (for_draws + (real)(i - 1)) / (real)c.k;
            const Region at = i ? draw(noise, c.noise, noise->whole, quantile) : own;
            measure_point(c.point, noise, at);
            const vec log_q = c.point->log_total - c.noise->log_total;
            measure_point(c.point, head, at);
            const vec ratio = c.point->log_total - log_q;
            if (is_last) {
                const vec factor = weight * slope(c, ratio, log_sum, i > 0);
                add_slopes(c.gradient, head, c.point, factor);
                total += factor;
            } else {
                log_sum = maximum(log_sum, ratio) + log1p_unit(exp_minus_abs(log_sum - ratio));
            }
        }
    return -total;
}
