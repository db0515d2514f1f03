/* Runs every vector kernel on seeded input and prints the arrays, for check_neon.py. */
#include <math.h>
#include <stdio.h>

#include "adamw.h"
#include "alias.h"
#include "cells.h"
#include "gaussians.h"
#include "layers.h"
#include "losses.h"
#include "recurrent.h"
#include "sentence.h"
#include "window.h"

enum { N = 37, WORDS = 30, WIDTH = 32, LENGTH = 90 };

static uint64_t state;

static void fill(float *x, int n, float low, float high) {
    for (int i = 0; i < n; i++) x[i] = low + (high - low) * (next_random(&state) >> 52) / 4096;
}

static void show(const char *name, int run, const float *x, int n) {
    printf("%s/%d", name, run);
    for (int i = 0; i < n; i++) printf(" %.9g", x[i]);
    printf("\n");
}

static void run_losses(void) {
    double (*sampled[])(float *, float *, ptrdiff_t, float) = {
        KERNEL(binary_loss), KERNEL(ranking_loss), KERNEL(importance_loss)};
    float x[N + 2], bias[N];
    for (int run = 0; run < 6; run++) {
        fill(x, N + 1, -30, 30);
        fill(bias, N, -1, 1);
        if (run < 3) x[N + 1] = sampled[run](x + N, x, N, 0.5f);
        if (run == 3) x[N + 1] = KERNEL(softmax_loss)(x, N, 3, 0.5f);
        if (run == 4) x[N + 1] = KERNEL(log_sum_exp)(x, bias, N);
        if (run == 5) x[N + 1] = KERNEL(counted_binary_loss)(x + N, x, bias, N, 0.5f);
        show("losses", run, x, N + 2);
    }
}

static void run_layers(void) {
    float x[3 * N], slopes[3 * N] = {0}, bias[N], out[N] = {0};
    for (int activation = IDENTITY; activation <= SILU; activation++) {
        fill(x, 3 * N, -5, 5);
        fill(bias, N, -1, 1);
        KERNEL(activate_rows)(x, bias, slopes, 3, N, activation, (Dropout){0.25, 7});
        show("activations", activation, x, 3 * N);
        show("slopes", activation, slopes, 3 * N);
    }
    KERNEL(combine_row)(out, x, (int32_t[]){2, 0, 2}, bias, 3, N);
    KERNEL(add_scaled)(out, bias, 0.3f, N);
    show("combinations", 0, out, N);
}

static void run_lstm(void) {
    enum { CELLS = 21, ROWS = 11, STARTS = 7, GATES = 4 * CELLS };
    float weights[2 * PANEL * GATES], gates[ROWS * GATES], bias[GATES];
    float cells[(STARTS + ROWS) * CELLS], outputs[(STARTS + ROWS) * CELLS];
    float d_cells[STARTS * CELLS] = {0};
    fill(weights, 2 * PANEL * GATES, -0.3f, 0.3f);
    fill(gates, ROWS * GATES, -3, 3);
    fill(bias, GATES, -1, 1);
    fill(cells, STARTS * CELLS, -1, 1);
    fill(outputs, STARTS * CELLS, -1, 1);
    Sequences run = {(int64_t[]){STARTS, 3, 1}, 3, CELLS, gates, cells};
    KERNEL(lstm_forward)(run, outputs, bias, (Strips){weights, CELLS, GATES});
    show("lstm", 0, outputs, (STARTS + ROWS) * CELLS);
    KERNEL(lstm_backward)(run, outputs, d_cells, (Strips){weights, GATES, CELLS});
    show("lstm", 1, gates, ROWS * GATES);
}

static void run_sentence(void) {
    float vectors[3 * N], bias[N], weights[PANEL * 3 * N], inputs[4 * 3 * N], contexts[4 * N];
    const int32_t words[] = {2, 0, 2, 1};
    double scores[4];
    fill(vectors, 3 * N, -1, 1);
    fill(bias, N, -1, 1);
    fill(weights, PANEL * 3 * N, -0.1f, 0.1f);
    WindowModel model = {vectors, bias, (float[]){0.8f, 0.6f}, N, 2, 2, 1};
    KERNEL(window_inputs)(inputs, model, words, 4);
    KERNEL(dense_layer)(contexts, inputs, 4, (Strips){weights, 3 * N, N}, bias, 1);
    KERNEL(word_scores)(scores, model, contexts, words, 4);
    show("sentence", 0, (float[]){scores[0], scores[1], scores[2], scores[3]}, 4);
}

static void run_adamw(void) {
    float x[4 * N];
    fill(x, 4 * N, -1, 1);
    fill(x + 2 * N, N, 0, 1);
    AdamStep step = {0.5f, 0.1f, 0.9f, 0.99f, 0.98f, 0.95f, 1e-8f};
    KERNEL(adamw_update)(x, x + N, x + 2 * N, x + 3 * N, N, step);
    show("adamw", 0, x, 3 * N);
}

/* Print the settings and both matrices, before and after, for NumPy to repeat. */
static void run_windows(int run, int is_cbow, int k, int window) {
    float rows[2 * WORDS * WIDTH], scratch[SCRATCH_ROWS * WIDTH], words[LENGTH];
    int32_t tokens[LENGTH], alias[WORDS];
    uint32_t threshold[WORDS];
    uint8_t cancelled = 0;
    for (int i = 0; i < LENGTH; i++) words[i] = tokens[i] = next_random(&state) % WORDS;
    for (int i = 0; i < WORDS; i++) threshold[i] = 1u << 31, alias[i] = i / 2;
    fill(rows, 2 * WORDS * WIDTH, -0.5f, 0.5f);
    show("settings", run, (float[]){is_cbow, k, window, WORDS}, 4);
    show("tokens", run, words, LENGTH);
    show("before", run, rows, 2 * WORDS * WIDTH);
    window_model model = {
        .inputs = {rows, NULL, 0, WIDTH},
        .outputs = {rows + WORDS * WIDTH, NULL, 0, WIDTH},
        .scratch = scratch, .threshold = threshold, .alias = alias, .n_tokens = WORDS,
        .k = k, .window = window, .group_size = MAX_GROUP, .block_inputs = MAX_BLOCK_INPUTS,
        .is_cbow = is_cbow, .offset_rate = 0.125f, .cancelled = &cancelled,
    };
    window_span span = {tokens, (int64_t[]){0, 23, LENGTH}, 0, LENGTH};
    window_loss total = KERNEL(train_windows)(&model, span, 0.01f, 7);
    show("after", run, rows, 2 * WORDS * WIDTH);
    show("totals", run, (float[]){total.loss, total.count, model.offset}, 3);
}

static void run_merge(void) {
    float x[6 * WIDTH];
    fill(x, 6 * WIDTH, -1, 1);
    KERNEL(merge_rows)((row_table){x, x + 2 * WIDTH, 2, WIDTH}, x + 4 * WIDTH, 0.5f);
    show("merge", 0, x, 6 * WIDTH);
}

static void run_cells(void) {
    enum { ROWS = ROW_MULTIPLE, VALUES = 2, BUMPS = 3, LINES = VALUES + 3 * BUMPS, K = 3 };
    static float scratch[128 * ROWS];
    const float step_lows[] = {-1, 0.25f}, step_widths[] = {0.75f, 1};
    float outputs[LINES * ROWS], gradient[LINES * ROWS], scores[2 * ROWS];
    float centre[ROWS], spread[ROWS], term[ROWS], low[ROWS], width[ROWS], uniforms[ROWS];
    for (int run = 0; run < 3; run++) {
        const Head head = {VALUES, BUMPS, run > 0, run ? -2 : -INFINITY, INFINITY,
                           step_lows, step_widths, run ? 2 : 0};
        const Outputs model = {outputs, outputs + VALUES * ROWS};
        const Cells cells = {ROWS, centre, spread, term, low, width, scratch};
        fill(outputs, LINES * ROWS, -1, 1);
        fill(centre, ROWS, -1, 1);
        fill(spread, ROWS, 0.5f, 1);
        fill(width, ROWS, 0, run > 0);
        fill(uniforms, ROWS, 0.1f, 0.9f);
        for (int i = 0; i < ROWS; i++) term[i] = i % (VALUES + 1), low[i] = i / 5.0f - 1.45f;
        KERNEL(score_cells)(head, model, cells, scores, scores + ROWS);
        show("cell_scores", run, scores, 2 * ROWS);
        KERNEL(contrast_cells)(head, model, (Outputs){0}, cells,
                               (Contrast){run, K, 0.3f, spread, uniforms},
                               (Outputs){gradient, gradient + VALUES * ROWS});
        show("cell_gradient", run, gradient, LINES * ROWS);
    }
}

static void run_gaussians(void) {
    enum { SIZE = 3, D = 5, N_SUMS = SIZE * (D + 1) * (D + 1) };
    float means[SIZE * D], whiteners[SIZE * D * D], log_peaks[SIZE], weights[TILE];
    float tile[D * TILE], shares[SIZE * TILE + 1], gradient[D * TILE] = {0}, rounded[N_SUMS];
    double sums[N_SUMS];
    fill(means, SIZE * D, -1, 1);
    fill(whiteners, SIZE * D * D, -0.5f, 0.5f);
    fill(log_peaks, SIZE, -2, 0);
    fill(weights, TILE, 0, 1);
    fill(tile, D * TILE, -2, 2);
    const Components mixture = {SIZE, D, means, whiteners};
    shares[SIZE * TILE] = KERNEL(share_points)(mixture, log_peaks, tile, weights, 1, shares);
    KERNEL(sum_products)(mixture, tile, shares, 1, sums);
    KERNEL(pull_points)(mixture, tile, shares, 1, gradient);
    for (int i = 0; i < N_SUMS; i++) rounded[i] = sums[i];
    show("shares", 0, shares, SIZE * TILE + 1);
    show("sums", 0, rounded, N_SUMS);
    show("pulls", 0, gradient, D * TILE);
}

int main(void) {
    show("build", 0, (float[]){SKNCE_BASE_IS_NEON, KERNEL(vector_lanes)()}, 2);
    run_losses();
    run_layers();
    run_lstm();
    run_sentence();
    run_cells();
    run_gaussians();
    run_adamw();
    run_merge();
    for (int run = 0; run < 16; run++) run_windows(run, run % 2, 1 + run / 2, run % 3 * 3);
    return 0;
}
