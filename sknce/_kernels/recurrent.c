#include "recurrent.h"

#include "tiles.h"
#include "vector.h"

enum { INPUT, FORGET, CANDIDATE, OUTPUT, N_GATES };

INLINE vec hyperbolic_tangent(vec x) { return sigmoid(x * 2) * 2 - 1; }

/* Activate one row's gates in place, and write its new cell and output. */
INLINE void step_forward(float *gates, const float *bias, const float *old_cell, float *cell,
                         float *output, ptrdiff_t width) {
    for (ptrdiff_t at = 0; at < width; at += LANES) {
        const ptrdiff_t n = width - at;
        vec gate[N_GATES];
        for (int g = 0; g < N_GATES; g++) {
            vec x = load_some(gates + g * width + at, n, 0) + load_some(bias + g * width + at, n, 0);
            gate[g] = g == CANDIDATE ? hyperbolic_tangent(x) : sigmoid(x);
            store_some(gates + g * width + at, n, gate[g]);
        }
        vec c = gate[FORGET] * load_some(old_cell + at, n, 0) + gate[INPUT] * gate[CANDIDATE];
        store_some(cell + at, n, c);
        store_some(output + at, n, gate[OUTPUT] * hyperbolic_tangent(c));
    }
}

/* Overwrite one row's gates with the derivatives by their inputs, and turn `d_cell`
 * into the derivative by the old cell. */
INLINE void step_backward(float *gates, const float *old_cell, const float *cell,
                          const float *d_output, float *d_cell, ptrdiff_t width) {
    for (ptrdiff_t at = 0; at < width; at += LANES) {
        const ptrdiff_t n = width - at;
        vec gate[N_GATES], d_gate[N_GATES];
        for (int g = 0; g < N_GATES; g++) gate[g] = load_some(gates + g * width + at, n, 0);
        vec squashed = hyperbolic_tangent(load_some(cell + at, n, 0));
        vec d_h = load_some(d_output + at, n, 0);
        vec d_c = load_some(d_cell + at, n, 0) + d_h * gate[OUTPUT] * (1 - squashed * squashed);
        d_gate[INPUT] = d_c * gate[CANDIDATE];
        d_gate[FORGET] = d_c * load_some(old_cell + at, n, 0);
        d_gate[CANDIDATE] = d_c * gate[INPUT];
        d_gate[OUTPUT] = d_h * squashed;
        for (int g = 0; g < N_GATES; g++) {
            vec slope = (1 - gate[g]) * (g == CANDIDATE ? gate[g] + 1 : gate[g]);
            store_some(gates + g * width + at, n, d_gate[g] * slope);
        }
        store_some(d_cell + at, n, d_c * gate[FORGET]);
    }
}

/* On entry the gates hold the inputs' share of their sums. `outputs` is laid out like
 * the cells, and starts with the sequences' previous outputs. */
void KERNEL(lstm_forward)(Sequences run, float *outputs, const float *bias, Strips weights) {
    const ptrdiff_t width = run.width, n_starts = run.sizes[0];
    for (ptrdiff_t t = 0, before = 0, now = n_starts; t < run.n_steps; t++) {
        float *gates = run.gates + (now - n_starts) * N_GATES * width;
        add_product(gates, outputs + before * width, run.sizes[t], weights);
        for (ptrdiff_t i = 0; i < run.sizes[t]; i++)
            step_forward(gates + i * N_GATES * width, bias, run.cells + (before + i) * width,
                         run.cells + (now + i) * width, outputs + (now + i) * width, width);
        before = now;
        now += run.sizes[t];
    }
}

/* `d_outputs` has one row for each row of the gates, and is overwritten. `d_cells` is
 * scratch for each sequence, and must start at zero. */
void KERNEL(lstm_backward)(Sequences run, float *d_outputs, float *d_cells, Strips transposed) {
    const ptrdiff_t width = run.width;
    const float *cells = run.cells + run.sizes[0] * width;
    ptrdiff_t now = 0;
    for (ptrdiff_t t = 0; t < run.n_steps; t++) now += run.sizes[t];
    for (ptrdiff_t t = run.n_steps - 1; t >= 0; t--) {
        now -= run.sizes[t];
        const ptrdiff_t before = now - run.sizes[t ? t - 1 : 0];
        float *gates = run.gates + now * N_GATES * width;
        for (ptrdiff_t i = 0; i < run.sizes[t]; i++)
            step_backward(gates + i * N_GATES * width, cells + (before + i) * width,
                          cells + (now + i) * width, d_outputs + (now + i) * width,
                          d_cells + i * width, width);
        if (t) add_product(d_outputs + before * width, gates, run.sizes[t], transposed);
    }
}
