/* The fused window kernel.
 *
 * Up to three neighbouring windows make a group, which draws one reach and one set
 * of noise words. A context word then has the same noise scores in each of its
 * windows, so they are computed once and weighted. All work comes in small blocks
 * of input rows by output rows. A block takes three passes over rows that stay in
 * the first-level cache: every dot product, every sigmoid, and both updates.
 */
#include "window.h"

#include "alias.h"
#include "vector.h"

#define MAX_BLOCK (MAX_BLOCK_INPUTS * MAX_BLOCK_OUTPUTS)
#define TILE 12 /* dot products in registers at once */
#define NOISE_BATCH 256 /* noise words drawn at a time */
#define NOISE_AHEAD 6  /* how many draws before its use a row is prefetched */
#define FLOATS_PER_LINE 16

#ifdef __GNUC__
#define UNROLLED _Pragma("GCC unroll 16")
#else
#define UNROLLED
#endif

/* Stops the compiler from loading a vector again for each use. */
#if defined(__AVX__) && LANES == 8
#define KEEP_IN_REGISTER(x) __asm__("" : "+x"(x))
#elif defined(__AVX512F__) && LANES == 16
#define KEEP_IN_REGISTER(x) __asm__("" : "+v"(x))
#else
#define KEEP_IN_REGISTER(x) ((void)0)
#endif

INLINE int64_t at_most(int64_t a, int64_t b) { return a < b ? a : b; }

INLINE void add_to(float *to, vec x) { store(to, load(to) + x); }

INLINE float *row(const row_table *table, ptrdiff_t index) {
    float *matrix = index < table->n_private ? table->private_rows : table->shared;
    return matrix + index * table->width;
}

INLINE void prefetch_row(const float *values, ptrdiff_t width) {
    for (ptrdiff_t c = 0; c < width; c += FLOATS_PER_LINE) PREFETCH(values + c);
}

/* ---- Horizontal sums ---- */

#if LANES == 1

INLINE void store_four_sums(float *sums, const vec *x) { memcpy(sums, x, 4 * sizeof *x); }

#else

#define PICK4(at) at, at + 2, LANES + at, LANES + at + 2
#if LANES == 4
#define PICK(at) PICK4(at)
#elif LANES == 8
#define PICK(at) PICK4(at), PICK4(at + 4)
#else
#define PICK(at) PICK4(at), PICK4(at + 4), PICK4(at + 8), PICK4(at + 12)
#endif

#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (ivec){__VA_ARGS__})
#endif

/* In each group of four lanes: a0 + a1, a2 + a3, b0 + b1, b2 + b3. */
INLINE vec add_pairs(vec a, vec b) { return SHUFFLE(a, b, PICK(0)) + SHUFFLE(a, b, PICK(1)); }

/* sums[i] is the sum of the lanes of x[i], for a third of the cost of four sums. */
INLINE void store_four_sums(float *sums, const vec *x) {
    typedef float quad __attribute__((vector_size(16)));
    union {
        vec whole;
        quad groups[LANES / 4];
    } partial = {add_pairs(add_pairs(x[0], x[1]), add_pairs(x[2], x[3]))};
    quad total = partial.groups[0];
    UNROLLED for (int i = 1; i < LANES / 4; i++) total += partial.groups[i];
    memcpy(sums, &total, sizeof total);
}

#endif

/* ---- The state of one call ---- */

typedef struct {
    window_model model;
    float learning_rate;

    /* The noise words to come; `next_noise` indexes the first unused one. */
    int32_t noise[NOISE_BATCH + NOISE_AHEAD];
    int next_noise;
    uint64_t noise_state;

    window_loss total;
} trainer;

static void draw_noise(trainer *t, int from) {
    const window_model *model = &t->model;
    for (int i = from; i < NOISE_BATCH + NOISE_AHEAD; i++) {
        uint64_t bits = next_random(&t->noise_state);
        t->noise[i] = alias_draw(model->threshold, model->alias, model->n_tokens, bits);
    }
    t->next_noise = 0;
}

INLINE int32_t take_noise(trainer *t) {
    if (t->next_noise == NOISE_BATCH) {
        memcpy(t->noise, t->noise + NOISE_BATCH, NOISE_AHEAD * sizeof *t->noise);
        draw_noise(t, NOISE_AHEAD);
    }
    int32_t later = t->noise[t->next_noise + NOISE_AHEAD];
    if (t->model.rates) PREFETCH(t->model.rates + later);
    prefetch_row(row(&t->model.outputs, later), t->model.outputs.width);
    return t->noise[t->next_noise++];
}

/* ---- One block of m inputs by n outputs ---- */

/* Run `statement` with N a constant equal to n, so that its tile fits in registers. */
#define WITH_CONSTANT(n, statement)                       \
    switch (n) {                                          \
        case 1: { enum { N = 1 }; statement; } break;     \
        case 2: { enum { N = 2 }; statement; } break;     \
        case 3: { enum { N = 3 }; statement; } break;     \
        case 4: { enum { N = 4 }; statement; } break;     \
        case 5: { enum { N = 5 }; statement; } break;     \
        default: { enum { N = 6 }; statement; }           \
    }

typedef struct {
    float *inputs[MAX_BLOCK_INPUTS], *outputs[MAX_BLOCK_OUTPUTS];
    float weights[MAX_BLOCK]; /* m by n: how many times each pair counts */
    float input_rates[MAX_BLOCK_INPUTS], output_rates[MAX_BLOCK_OUTPUTS];
    int m;
} block;

INLINE void set_input(const trainer *t, block *b, int i, int32_t word, int32_t input_row) {
    b->inputs[i] = row(&t->model.inputs, input_row);
    b->input_rates[i] = t->model.rates ? t->model.rates[word] : 1;
}

INLINE void set_output(const trainer *t, block *b, int j, int32_t word) {
    b->outputs[j] = row(&t->model.outputs, word);
    b->output_rates[j] = t->model.rates ? t->model.rates[word] : 1;
}

/* The dot products of a few inputs with the n outputs. */
INLINE void score_tile(float *scores, float *const *inputs, int m, float *const *outputs, int n,
                       ptrdiff_t width) {
    vec sums[TILE];
    UNROLLED for (int i = 0; i < TILE; i++) sums[i] = splat(0);
    ptrdiff_t c = 0;
    do {
        UNROLLED for (int j = 0; j < n; j++) {
            vec output = load(outputs[j] + c);
            KEEP_IN_REGISTER(output);
            UNROLLED for (int i = 0; i < m; i++) sums[i * n + j] += load(inputs[i] + c) * output;
        }
    } while ((c += LANES) < width);
    UNROLLED for (int i = 0; i < m * n; i += 4) store_four_sums(scores + i, sums + i);
}

/* Turn scores into steps, -learning_rate * d loss / d score, and add up the loss.
 * With D = score + offset, that is softplus(sign * D): the sign is -1 for observed
 * pairs and 1 for noise (Mikolov et al. 2013, eq. 4). */
INLINE void scores_to_steps(trainer *t, float *scores, const float *weights, int size,
                            float sign) {
    vec loss = splat(0), step_sum = splat(0);
    float offset = t->model.offset, rate = -t->learning_rate * sign;
    for (int i = 0; i < size; i += LANES) {
        ivec is_used = (ivec)lane_numbers() < size - i;
        vec weight = choose(is_used, load(weights + i), splat(0));
        vec x = choose(is_used, (load(scores + i) + offset) * sign, splat(0));
        vec decay = exp_minus_abs(x);
        vec step = sigmoid_given(x, decay) * (weight * rate);
        store(scores + i, step);
        step_sum += step;
        loss += weight * softplus_given(x, decay);
    }
    t->total.loss += sum_lanes(loss);
    if (t->model.offset_rate) t->model.offset += t->model.offset_rate * sum_lanes(step_sum);
}

/* inputs += steps @ outputs and outputs += steps' @ inputs, in one pass. Rows are
 * added to in memory, one by one, so a word may appear more than once. */
INLINE void update_rows(const block *b, int n, const float *steps, ptrdiff_t width) {
    float *outputs[MAX_BLOCK_OUTPUTS];
    UNROLLED for (int j = 0; j < n; j++) outputs[j] = b->outputs[j];
    int m = b->m;
    for (ptrdiff_t c = 0; c < width; c += LANES) {
        vec output[MAX_BLOCK_OUTPUTS], change[MAX_BLOCK_OUTPUTS];
        UNROLLED for (int j = 0; j < n; j++) {
            output[j] = load(outputs[j] + c);
            change[j] = splat(0);
        }
        ptrdiff_t i = 0;
        do {
            float *at = b->inputs[i] + c;
            vec input = load(at), move = splat(0);
            UNROLLED for (int j = 0; j < n; j++) {
                vec step = splat(steps[i * n + j]);
                move = j ? move + step * output[j] : step * output[j];
                change[j] += step * input;
            }
            store(at, input + move * b->input_rates[i]);
        } while (++i < m);
        UNROLLED for (int j = 0; j < n; j++) add_to(outputs[j] + c, change[j] * b->output_rates[j]);
    }
}

INLINE void train_tiles(trainer *t, const block *b, int n, float sign) {
    ptrdiff_t width = t->model.inputs.width;
    float scores[MAX_BLOCK + 4];
    int i = 0;
    for (; i + 1 < b->m; i += 2) score_tile(scores + i * n, b->inputs + i, 2, b->outputs, n, width);
    if (i < b->m) score_tile(scores + i * n, b->inputs + i, 1, b->outputs, n, width);
    scores_to_steps(t, scores, b->weights, b->m * n, sign);
    update_rows(b, n, scores, width);
}

static void train_block(trainer *t, const block *b, int n, float sign) {
    WITH_CONSTANT(n, train_tiles(t, b, N, sign))
}

/* Lower the scores of the block's inputs with k fresh noise words. Input i stands
 * for counts[i] observations. */
static void train_noise(trainer *t, block *b, const float *counts) {
    int64_t k = t->model.k;
    for (int64_t tiles = (k - 1) / MAX_BLOCK_OUTPUTS + 1; tiles && !*t->model.cancelled; tiles--) {
        int n = (int)(tiles == 1 ? k : (k - 1) / tiles + 1);
        for (int j = 0; j < n; j++) set_output(t, b, j, take_noise(t));
        for (int i = 0; i < b->m; i++)
            for (int j = 0; j < MAX_BLOCK_OUTPUTS; j++) b->weights[i * n + j] = counts[i];
        train_block(t, b, n, 1);
        k -= n;
    }
}

/* ---- One group of neighbouring windows ---- */

typedef struct {
    const int32_t *centres; /* context is at positions `first` to `end` from here */
    const int32_t *input_rows; /* in step with `centres` */
    int n_centres;
    int64_t first, end, reach;
} group;

INLINE int64_t context_size(const group *g, int j) {
    return at_most(j - g->first, g->reach) + at_most(g->end - 1 - j, g->reach);
}

/* ---- Skip-gram ---- */

static void train_skipgram(trainer *t, const group *g) {
    block b;
    float counts[MAX_BLOCK_INPUTS];
    int n = g->n_centres;
    for (int64_t at = g->first; at < g->end && !*t->model.cancelled;) {
        b.m = (int)at_most(g->end - at, t->model.block_inputs);
        for (int i = 0; i < b.m; i++, at++) {
            set_input(t, &b, i, g->centres[at], g->input_rows[at]);
            int count = 0;
            UNROLLED for (int j = 0; j < MAX_GROUP; j++) { /* the next row overwrites j >= n */
                int is_near = (uint64_t)(at - j + g->reach) <= (uint64_t)(2 * g->reach);
                int is_context = is_near & (at != j) & (j < n);
                b.weights[i * n + j] = (float)is_context;
                count += is_context;
            }
            counts[i] = (float)count;
        }
        for (int j = 0; j < n; j++) set_output(t, &b, j, g->centres[j]);
        train_block(t, &b, n, -1);
        train_noise(t, &b, counts);
    }
    for (int j = 0; j < n; j++) t->total.count += context_size(g, j);
}

/* ---- CBOW ---- */

/* The rows of CBOW's scratch space. */
enum { COMMON, ABSENT, MEANS, OLD_MEANS = MEANS + MAX_GROUP };

/* The three windows of a group overlap. Each is the words common to all, with some of
 * two words before them and two after, less its own centre. */
typedef struct {
    int64_t common_first, common_end;
    float *before[MAX_GROUP - 1], *after[MAX_GROUP - 1];
    float *centres[MAX_GROUP], *observed[MAX_GROUP];
    float weights[MAX_GROUP], shares[MAX_GROUP];
} overlap;

INLINE float *scratch_row(trainer *t, int index) {
    return t->model.scratch + index * t->model.inputs.width;
}

INLINE float *input_or_absent(trainer *t, const group *g, int64_t position) {
    if (position < g->first || position >= g->end) return scratch_row(t, ABSENT);
    return row(&t->model.inputs, g->input_rows[position]);
}

INLINE void find_overlap(trainer *t, const group *g, overlap *o) {
    o->common_first = -at_most(-g->first, g->reach - (MAX_GROUP - 1));
    o->common_end = at_most(g->end, g->reach + 1);
    UNROLLED for (int j = 0; j < MAX_GROUP - 1; j++) {
        o->before[j] = input_or_absent(t, g, j - g->reach);
        o->after[j] = input_or_absent(t, g, j + g->reach + 1);
    }
    UNROLLED for (int j = 0; j < MAX_GROUP; j++) {
        o->centres[j] = o->observed[j] = scratch_row(t, ABSENT);
        o->weights[j] = o->shares[j] = 0;
        if (j >= g->n_centres) continue;
        int64_t size = context_size(g, j);
        o->centres[j] = row(&t->model.inputs, g->input_rows[j]);
        o->observed[j] = row(&t->model.outputs, g->centres[j]);
        o->weights[j] = 1.0f / size;
        o->shares[j] = at_most(size, t->model.block_inputs) * o->weights[j];
    }
}

INLINE void add_row(float *to, const float *from, ptrdiff_t width) {
    for (ptrdiff_t c = 0; c < width; c += LANES) add_to(to + c, load(from + c));
}

/* Write each window's mean, twice, and its score with the observed word. */
INLINE void gather_means(trainer *t, const group *g, const overlap *o, float *scores) {
    ptrdiff_t width = t->model.inputs.width;
    float *common = scratch_row(t, COMMON);
    float *means = scratch_row(t, MEANS), *old_means = scratch_row(t, OLD_MEANS);
    memset(common, 0, 2 * width * sizeof *common); /* and the absent row */
    for (int64_t at = o->common_first; at < o->common_end && !*t->model.cancelled; at++)
        add_row(common, row(&t->model.inputs, g->input_rows[at]), width);

    vec products[4];
    UNROLLED for (int j = 0; j < 4; j++) products[j] = splat(0);
    for (ptrdiff_t c = 0; c < width; c += LANES) {
        vec sums[MAX_GROUP], later = splat(0);
        sums[MAX_GROUP - 1] = load(common + c);
        UNROLLED for (int j = MAX_GROUP - 2; j >= 0; j--)
            sums[j] = sums[j + 1] + load(o->before[j] + c);
        UNROLLED for (int j = 1; j < MAX_GROUP; j++) {
            later = j == 1 ? load(o->after[0] + c) : later + load(o->after[j - 1] + c);
            sums[j] += later;
        }
        UNROLLED for (int j = 0; j < MAX_GROUP; j++) {
            sums[j] = (sums[j] - load(o->centres[j] + c)) * o->weights[j];
            products[j] += sums[j] * load(o->observed[j] + c);
        }
        UNROLLED for (int j = 0; j < MAX_GROUP; j++) {
            store(means + j * width + c, sums[j]);
            store(old_means + j * width + c, sums[j]);
        }
    }
    store_four_sums(scores, products);
}

/* Take the observed words' steps, and hand the change of each mean to its window.
 * As in word2vec, every word moves by the whole change; but more than a block of
 * words share a block's worth, or repeated ones would overshoot. */
INLINE void scatter_changes(trainer *t, const group *g, const overlap *o, const float *steps) {
    ptrdiff_t width = t->model.inputs.width;
    float *common = scratch_row(t, COMMON);
    const float *means = scratch_row(t, MEANS), *old_means = scratch_row(t, OLD_MEANS);
    for (ptrdiff_t c = 0; c < width; c += LANES) {
        vec changes[MAX_GROUP], old[MAX_GROUP];
        UNROLLED for (int j = 0; j < MAX_GROUP; j++) {
            old[j] = load(old_means + j * width + c);
            changes[j] = load(means + j * width + c) - old[j] + steps[j] * load(o->observed[j] + c);
            changes[j] *= o->shares[j];
        }
        UNROLLED for (int j = 0; j < MAX_GROUP; j++) {
            add_to(o->observed[j] + c, steps[j] * old[j]);
            add_to(o->centres[j] + c, -changes[j]);
        }
        vec earlier = changes[0], later = changes[MAX_GROUP - 1];
        UNROLLED for (int j = 0; j < MAX_GROUP - 1; j++) {
            add_to(o->before[j] + c, earlier);
            add_to(o->after[MAX_GROUP - 2 - j] + c, later);
            earlier += changes[j + 1];
            later += changes[MAX_GROUP - 2 - j];
        }
        store(common + c, earlier);
    }
    for (int64_t at = o->common_first; at < o->common_end && !*t->model.cancelled; at++)
        add_row(row(&t->model.inputs, g->input_rows[at]), common, width);
}

static void train_cbow(trainer *t, const group *g) {
    static const float ones[MAX_BLOCK_INPUTS] = {1, 1, 1};
    overlap o;
    block means;
    float scores[MAX_BLOCK_INPUTS] = {0};
    find_overlap(t, g, &o);
    gather_means(t, g, &o, scores);
    scores_to_steps(t, scores, ones, g->n_centres, -1);
    means.m = g->n_centres;
    memcpy(means.input_rates, ones, sizeof ones);
    for (int j = 0; j < MAX_GROUP; j++) means.inputs[j] = scratch_row(t, MEANS + j);
    train_noise(t, &means, ones);
    scatter_changes(t, g, &o, scores);
    t->total.count += g->n_centres;
}

/* ---- Entry points ---- */

int KERNEL(vector_lanes)(void) { return LANES; }

static void prefetch_words(const row_table *table, const int32_t *rows, int64_t from, int n,
                           int64_t stop) {
    for (int64_t at = from; at < at_most(from + n, stop); at++)
        prefetch_row(row(table, rows[at]), table->width);
}

/* A word ends its group when it comes again. In a run of one word, the steps of
 * several windows would all fall on the same two rows, and overshoot. */
INLINE int count_until_repeat(const int32_t *words, int n) {
    for (int j = 1; j < n; j++)
        for (int i = 0; i < j; i++)
            if (words[i] == words[j]) return j;
    return n;
}

window_loss KERNEL(train_windows)(window_model *model, window_span span, float learning_rate,
                                  uint64_t seed) {
    trainer t = {.model = *model, .learning_rate = learning_rate, .noise_state = seed};
    draw_noise(&t, 0);
    uint64_t reach_state = ~seed;
    const int64_t *document = span.offsets;
    const int32_t *input_rows = span.input_rows ? span.input_rows : span.tokens;
    group g;
    for (int64_t at = span.start; at < span.stop && !*model->cancelled; at += g.n_centres) {
        while (document[1] <= at) document++;
        int64_t length = document[1] - document[0];
        g.centres = span.tokens + at;
        g.input_rows = input_rows + at;
        int64_t room = at_most(document[1], span.stop) - at;
        g.n_centres = count_until_repeat(g.centres, (int)at_most(room, model->group_size));
        if (length < 2) continue;
        g.reach = length;
        if (model->window) /* drawn from 1 to `window`, which favours near words */
            g.reach = 1 + (int64_t)(((next_random(&reach_state) >> 32) * model->window) >> 32);
        g.first = -at_most(at - document[0], g.reach);
        g.end = at_most(document[1] - at, g.n_centres + g.reach);

        int64_t ahead = at + MAX_GROUP;
        prefetch_words(&model->outputs, span.tokens, ahead, g.n_centres, span.stop);
        prefetch_words(&model->inputs, input_rows, ahead + model->window, g.n_centres, span.stop);
        if (model->is_cbow)
            train_cbow(&t, &g);
        else
            train_skipgram(&t, &g);
    }
    model->offset = t.model.offset;
    return t.total;
}

/* ---- Rows that are trained in a copy ---- */

/* A copy of a row was trained from `before` to `after`, while other updates moved the
 * row itself to `now`. Turn `after` into the change that is still to be made.
 *
 * Both have corrected the same error in part, and adding the two corrections would
 * overshoot, the more so the more copies there are. So the copy's change loses the share
 * `damping` of its projection on the other change, as far as that one goes. Unrelated
 * changes still add up in full. */
INLINE void remaining_change(float *after, const float *before, const float *now,
                             ptrdiff_t width, float damping) {
    vec products = splat(0), squares = splat(0);
    for (ptrdiff_t c = 0; c < width; c += LANES) {
        vec other = load(now + c) - load(before + c);
        products += other * (load(after + c) - load(before + c));
        squares += other * other;
    }
    float product = sum_lanes(products), square = sum_lanes(squares);
    float repeated = damping * (product <= 0 ? 0 : product >= square ? 1 : product / square);
    for (ptrdiff_t c = 0; c < width; c += LANES) {
        vec old = load(before + c);
        store(after + c, load(after + c) - old - (load(now + c) - old) * repeated);
    }
}

/* Add each private row's change since `previous` to the shared row, and start again
 * from the result. */
void KERNEL(merge_rows)(row_table table, float *previous, float damping) {
    ptrdiff_t width = table.width;
    for (ptrdiff_t at = 0; at < table.n_private * width; at += width) {
        float *own = table.private_rows + at, *shared = table.shared + at;
        if (memcmp(own, previous + at, width * sizeof *own)) {
            remaining_change(own, previous + at, shared, width, damping);
            add_row(shared, own, width);
        }
        memcpy(own, shared, width * sizeof *own);
        memcpy(previous + at, own, width * sizeof *own);
    }
}

INLINE float *part_row(const composition *parts, int64_t j) {
    return parts->table + parts->rows[j] * parts->width;
}

/* Write the vector of words[i], and meanwhile prefetch the rows of the next word. */
INLINE void compose_word(const composition *parts, const int32_t *words, ptrdiff_t i, ptrdiff_t n,
                         float *out) {
    ptrdiff_t width = parts->width;
    int32_t word = words[i], next = words[at_most(i + 1, n - 1)];
    int64_t ahead = parts->starts[next], ahead_end = parts->starts[next + 1];
    memset(out, 0, width * sizeof *out);
    for (int64_t j = parts->starts[word]; j < parts->starts[word + 1]; j++) {
        if (ahead < ahead_end) prefetch_row(part_row(parts, ahead++), width);
        const float *part = part_row(parts, j);
        float weight = parts->weights[j];
        for (ptrdiff_t c = 0; c < width; c += LANES) add_to(out + c, load(part + c) * weight);
    }
    while (ahead < ahead_end) prefetch_row(part_row(parts, ahead++), width);
}

void KERNEL(compose_rows)(composition parts, const int32_t *words, ptrdiff_t n, float *out) {
    for (ptrdiff_t i = 0; i < n; i++) compose_word(&parts, words, i, n, out + i * parts.width);
}

/* Add each word's change from `before` to `after` to all of its rows, so that its
 * vector moves by that much (Bojanowski et al. 2017). Words that share rows move each
 * other, so each is composed again to see what remains of its change. */
void KERNEL(scatter_rows)(composition parts, const int32_t *words, ptrdiff_t n,
                          const float *before, float *after, float *scratch, float damping) {
    ptrdiff_t width = parts.width;
    for (ptrdiff_t i = 0; i < n; i++, before += width, after += width) {
        compose_word(&parts, words, i, n, scratch);
        remaining_change(after, before, scratch, width, damping);
        for (int64_t j = parts.starts[words[i]]; j < parts.starts[words[i] + 1]; j++)
            add_row(part_row(&parts, j), after, width);
    }
}
