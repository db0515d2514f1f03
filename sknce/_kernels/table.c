#include "activation.h"
#include "adamw_step.h"
#include "contrast.h"
#include "gaps.h"

/* The lines of a chunk. Its tape holds what later parts need, and the rest is scratch. */
typedef struct {
    const Net *net;
    float *cells, *flags, *values, *linear, *centre, *spread, *inputs, *activations;
    float *stream, *inner, *delta, *slopes, *turned_units, *turned_inputs, *d_inputs;
    float *outputs, *d_outputs, *noise_outputs;
    Measure whole, cell, point, noise;
    double *doubles;
} Chunk;

INLINE float *take(float **lines, ptrdiff_t n) { return (*lines += n * CHUNK) - n * CHUNK; }

static void open_chunk(Chunk *c, const Net *net, float *tape, float *room) {
    const ptrdiff_t units = padded(net->n_units), inputs = padded(net->n_inputs);
    const ptrdiff_t outputs = padded(net->n_outputs), all_units = (net->n_layers + 1) * units;
    c->net = net;
    c->cells = take(&tape, N_FIELDS * net->n_parts), c->flags = take(&tape, net->n_parts);
    c->values = take(&tape, net->n_bodies), c->linear = take(&tape, net->n_bodies);
    c->centre = take(&tape, net->n_bodies), c->spread = take(&tape, net->n_bodies);
    c->inputs = take(&tape, inputs), c->activations = take(&tape, all_units);
    c->stream = take(&room, units), c->inner = take(&room, units), c->delta = take(&room, units);
    c->slopes = take(&room, all_units), c->turned_units = take(&room, units);
    c->turned_inputs = take(&room, inputs), c->d_inputs = take(&room, inputs);
    c->outputs = take(&room, outputs), c->d_outputs = take(&room, outputs);
    c->noise_outputs = take(&room, outputs);
    Measure *measures[] = {&c->whole, &c->cell, &c->point, &c->noise};
    for (int i = 0; i < 4; i++) measures[i]->shares = (vec *)take(&room, outputs);
    c->doubles = (double *)room;
}

/* A matrix within the weights, or within an array of their layout. */
INLINE Ragged matrix(const Net *net, float *array, ptrdiff_t number) {
    const Matrix m = net->matrices[number];
    return (Ragged){array + m.start, m.n_rows, m.stride, net->counts + m.counts};
}
INLINE Ragged of_part(const Net *net, float *array, ptrdiff_t part, int kind) {
    return matrix(net, array, N_SHARED + net->n_layers + N_PER_PART * part + kind);
}
INLINE float *field(const Chunk *c, ptrdiff_t part, int kind) {
    return LINE(c->cells, N_FIELDS * part + kind);
}
INLINE float *layer(const Chunk *c, float *lines, ptrdiff_t i) {
    return LINE(lines, i * padded(c->net->n_units));
}
INLINE ptrdiff_t n_outputs(Part part) { return part.n_values + part.n_copies + 3 * part.n_bumps; }
INLINE ptrdiff_t first_slot(const Net *net, Part part) {
    return part.first_input + (part.body < 0 ? 0 : 2 + 2 * net->n_waves);
}
/* A last chunk repeats its last row. */
INLINE ptrdiff_t row_of(Rows rows, ptrdiff_t row) { return row < rows.n ? row : rows.n - 1; }

/* ---------------------------------------------------------------- From cells to units */

static void read_cells(Chunk *c, Rows rows, ptrdiff_t first_row, ptrdiff_t p) {
    const Net *net = c->net;
    const Part part = net->parts[p];
    float *position = field(c, p, POSITION), *level = field(c, p, LEVEL);
    for (int r = 0; r < CHUNK; r++) {
        const ptrdiff_t at = row_of(rows, first_row + r) * rows.width + part.cell;
        const int32_t flags = rows.flags[at] | (int32_t)part.flags;
        for (int f = 0; f < N_FIELDS; f++) field(c, p, f)[r] = rows.cells[at * N_FIELDS + f];
        memcpy(LINE(c->flags, p) + r, &flags, sizeof flags);
        if (flags & HIDDEN) position[r] = NAN;
        if (flags & HIDDEN || !(level[r] >= 0 && level[r] < part.n_levels))
            level[r] = (float)(part.n_levels - 1);
    }
    if (part.body >= 0) EACH_VECTOR(v) {
        const vec x = load(position + v), centred = within(x, net->limit) - (real)net->means[part.body];
        store(LINE(c->values, part.body) + v, choose(x == x, centred, splat(0)));
    }
}

/* Set the centres and the spreads of the parts from `start` to before `stop`. */
static void regress(Chunk *c, ptrdiff_t start, ptrdiff_t stop) {
    const Net *net = c->net;
    ptrdiff_t first = 0, d = 0;
    uint8_t has_gap[CHUNK] = {0};
    for (ptrdiff_t p = 0; p < stop; p++) {
        if (net->parts[p].body < 0) continue;
        first += p < start, d++;
        for (int r = 0; r < CHUNK; r++) has_gap[r] |= field(c, p, POSITION)[r] != field(c, p, POSITION)[r];
    }
    if (first == d) return;
    /* The counts begin with 0, 1, 2 and so on, for this matrix. */
    const Ragged slopes = {(float *)net->single_slopes, net->n_bodies, net->n_bodies, net->counts};
    clear(LINE(c->linear, first), d - first);
    add_forward(c->linear, slopes, c->values, first, d);
    for (ptrdiff_t b = first; b < d; b++) EACH_VECTOR(v) {
        store(LINE(c->centre, b) + v, load(LINE(c->linear, b) + v) + (real)net->means[b]);
        store(LINE(c->spread, b) + v, splat((real)net->deviations[b]));
    }
    double *values = c->doubles, *centre = values + d, *spread = centre + d;
    for (int r = 0; r < CHUNK; r++) {
        if (!has_gap[r]) continue;
        for (ptrdiff_t p = 0; p < stop; p++) {
            const ptrdiff_t b = net->parts[p].body;
            if (b < 0) continue;
            values[b] = isnan(field(c, p, POSITION)[r]) ? NAN : LINE(c->values, b)[r];
            centre[b] = LINE(c->linear, b)[r];
        }
        allow_for_gaps(d, net->slopes, net->n_bodies, net->deviations, values, centre, spread,
                       net->is_two_way, spread + d);
        for (ptrdiff_t b = first; b < d; b++) {
            LINE(c->centre, b)[r] = (float)centre[b] + (float)net->means[b];
            LINE(c->spread, b)[r] = (float)spread[b];
        }
    }
}

/* From the series for half of the angle, after taking out whole turns. */
INLINE void sine_cosine(vec angle, vec *sine, vec *cosine) {
#if LANES == 1
    *sine = sinf(angle), *cosine = cosf(angle);
#else
    const vec turns = (angle * 0.159154943f + 12582912.0f) - 12582912.0f;
    const vec half = 0.5f * (angle - turns * 6.28125f - turns * 1.93530717e-3f), square = half * half;
    vec s = splat(1), k = splat(1);
    for (int n = 12; n > 0; n -= 2) {
        s = 1 - s * square * (1.0f / (real)(n * (n + 1)));
        k = 1 - k * square * (1.0f / (real)(n * (n - 1)));
    }
    s *= half;
    *sine = 2 * s * k, *cosine = (k - s) * (k + s);
#endif
}

/* A part's inputs: its position, its residual, waves of its position, its embedding, and
 * whether it is a copy of each source. */
static void make_inputs(Chunk *c, ptrdiff_t p) {
    const Net *net = c->net;
    const Part part = net->parts[p];
    float *lines = LINE(c->inputs, part.first_input), *slots = LINE(c->inputs, first_slot(net, part));
    const float *table = of_part(net, net->weights, p, EMBEDDING).values;
    for (int r = 0; r < CHUNK; r++) {
        const float *row = table + (ptrdiff_t)field(c, p, LEVEL)[r] * part.n_slots;
        for (ptrdiff_t s = 0; s < part.n_slots; s++) LINE(slots, s)[r] = row[s];
    }
    for (int n = 0; n < part.n_copies; n++) EACH_VECTOR(v) {
        ivec flags;
        memcpy(&flags, LINE(c->flags, p) + v, sizeof flags);
        flags &= HIDDEN | (COPIED | UNCOPIABLE) << n;
        store(LINE(slots, part.n_slots + n) + v, choose(flags == COPIED << n, splat(1), splat(0)));
    }
    if (part.body < 0) return;
    const float *frequencies = matrix(net, net->weights, FREQUENCIES).values + part.body * net->n_waves;
    EACH_VECTOR(v) {
        const vec given = load(field(c, p, POSITION) + v), centre = load(LINE(c->centre, part.body) + v);
        const vec x = choose(given == given, within(given, net->limit), centre);
        store(lines + v, x);
        store(LINE(lines, 1) + v, within((x - centre) / load(LINE(c->spread, part.body) + v), net->limit));
        for (ptrdiff_t w = 0; w < net->n_waves; w++) {
            const vec amplitude = choose(given == given, splat(net->amplitudes[w]), splat(0));
            vec sine, cosine;
            sine_cosine(x * frequencies[w], &sine, &cosine);
            store(LINE(lines, 2 + w) + v, amplitude * sine);
            store(LINE(lines, 2 + net->n_waves + w) + v, amplitude * cosine);
        }
    }
}

/* Apply layer i's bias and SiLU to some units. In training, also keep the derivatives. */
static void activate(Chunk *c, ptrdiff_t i, const float *lines, ptrdiff_t start, ptrdiff_t stop,
                     const Lesson *lesson) {
    const Ragged biases = matrix(c->net, c->net->weights, BIASES);
    float *out = layer(c, c->activations, i), *slopes = layer(c, c->slopes, i);
    const float dropout = lesson && i % 2 ? lesson->dropout : 0;
    const uvec counters = lane_numbers() + (lesson ? lesson->seed : 0) + (uint32_t)(out - c->activations);
    for (ptrdiff_t u = start; u < stop; u++) EACH_VECTOR(v) {
        const ptrdiff_t at = u * CHUNK + v;
        vec slope, x = silu(load(lines + at) + biases.values[i * biases.stride + u], &slope);
        if (dropout) {
            const vec factors = dropout_factors(counters + (uint32_t)at, dropout);
            x *= factors, slope *= factors;
        }
        store(out + at, x);
        if (lesson) store(slopes + at, slope);
    }
}

/* Take in the parts from `start` to before `stop`, and get ready to predict part `stop`. */
static void advance(Chunk *c, Rows rows, ptrdiff_t first_row, ptrdiff_t start, ptrdiff_t stop,
                    const Lesson *lesson) {
    const Net *net = c->net;
    const int is_end = stop == net->n_parts;
    for (ptrdiff_t p = start; p < stop + !is_end; p++) read_cells(c, rows, first_row, p);
    regress(c, start, stop + !is_end);
    for (ptrdiff_t p = start; p < stop; p++) make_inputs(c, p);
    const ptrdiff_t from = start ? net->parts[start].n_units : 0;
    const ptrdiff_t to = net->parts[stop - is_end].n_units;
    if (from >= to) return;
    clear(LINE(c->stream, from), to - from);
    add_forward(c->stream, matrix(net, net->weights, FIRST), c->inputs, from, to);
    for (ptrdiff_t i = 0; i < net->n_layers; i++) {
        activate(c, i, i % 2 ? c->inner : c->stream, from, to, lesson);
        if (i % 2 == 0) clear(LINE(c->inner, from), to - from);
        add_forward(i % 2 ? c->stream : c->inner, matrix(net, net->weights, N_SHARED + i),
                    layer(c, c->activations, i), from, to);
    }
    activate(c, net->n_layers, c->stream, from, to, lesson);
}

/* ---------------------------------------------------------------- From units to heads */

static void predict(Chunk *c, ptrdiff_t p) {
    const Net *net = c->net;
    const Ragged last = of_part(net, net->weights, p, LAST), links = of_part(net, net->weights, p, LINKS);
    spread_out(c->outputs, of_part(net, net->weights, p, OUTPUT_BIAS).values, 0, last.n_rows);
    add_forward(c->outputs, last, layer(c, c->activations, net->n_layers), 0, last.n_rows);
    add_forward(c->outputs, links, c->inputs, 0, links.n_rows);
}

/* Measure the predicted head of one vector of rows, whole and at its cell; return that. */
static Region open_head(Head *head, Chunk *c, ptrdiff_t p, int v) {
    const Part part = c->net->parts[p];
    const float low = fmaxf(c->net->edges[2 * p], -FAR), high = fminf(c->net->edges[2 * p + 1], FAR);
    Region cell;
    cell.term = load(field(c, p, TERM) + v), cell.width = load(field(c, p, WIDTH) + v);
    cell.low = load(field(c, p, LOW) + v), cell.high = cell.low + cell.width;
    memcpy(&cell.flags, LINE(c->flags, p) + v, sizeof cell.flags);
    head->n_values = (int)part.n_values, head->n_copies = (int)part.n_copies;
    head->n_bumps = (int)part.n_bumps, head->is_bounded = low > -FAR || high < FAR;
    head->outputs = c->outputs + v;
    head->whole = (Region){splat(-1), cell.flags, splat(low), splat(high), splat(fmaxf(high - low, 1e-15f))};
    if (part.n_bumps)
        place_bumps(head, load(LINE(c->centre, part.body) + v), load(LINE(c->spread, part.body) + v),
                    c->net->is_tied);
    measure_whole(&c->whole, head);
    measure_cell(&c->cell, head, cell);
    return cell;
}

/* `x` in the rows whose cell is present and lacks all of `flags`, and else 0. */
INLINE vec unless(Region cell, int flags, vec x) {
    return choose((cell.term >= 0) & ((cell.flags & flags) == 0), x, splat(0));
}
INLINE vec log_likelihood(const Chunk *c) { return c->cell.log_total - c->whole.log_total; }

void KERNEL(advance_rows)(const Net *net, Rows rows, float *tapes, int share_tape, float *room,
                          ptrdiff_t start, ptrdiff_t stop, double *sums) {
    Chunk c;
    Head head;
    for (ptrdiff_t first = 0; first < rows.n; first += CHUNK) {
        double totals[2][CHUNK] = {{0}};
        open_chunk(&c, net, tapes + (share_tape ? 0 : first * tape_lines(net)), room);
        advance(&c, rows, first, start, stop, NULL);
        for (ptrdiff_t p = start; sums && p < stop; p++) {
            if (!n_outputs(net->parts[p])) continue;
            float lines[2][CHUNK];
            predict(&c, p);
            EACH_VECTOR(v) {
                const Region cell = open_head(&head, &c, p, v);
                store(lines[0] + v, unless(cell, UNCOUNTED, log_likelihood(&c)));
                store(lines[1] + v, c.whole.log_total);
            }
            for (int r = 0; r < CHUNK; r++) totals[0][r] += lines[0][r], totals[1][r] += lines[1][r];
        }
        for (ptrdiff_t r = 0; sums && r < CHUNK && first + r < rows.n; r++)
            sums[2 * (first + r)] = totals[0][r], sums[2 * (first + r) + 1] = totals[1][r];
    }
}

void KERNEL(draw_part)(const Net *net, ptrdiff_t p, float *tapes, float *room, ptrdiff_t n,
                       const float *uniforms, float *out) {
    Chunk c;
    Head head;
    for (ptrdiff_t first = 0; first < n; first += CHUNK) {
        int is_wanted = 0;
        for (int r = 0; r < CHUNK; r++) is_wanted |= uniforms[first + r] >= 0;
        if (!is_wanted) continue;
        open_chunk(&c, net, tapes + first * tape_lines(net), room);
        predict(&c, p);
        EACH_VECTOR(v) {
            const Region cell = open_head(&head, &c, p, v);
            const Region point = draw(&head, &c.whole, head.whole, load(uniforms + first + v));
            store(out + first + v, point.term);
            store(out + n + first + v, point.low);
            store(out + 2 * n + first + v, unless(cell, 0, log_likelihood(&c)));
        }
    }
}

void KERNEL(describe_part)(const Net *net, ptrdiff_t p, float *tapes, float *room, ptrdiff_t n,
                           float *out) {
    const ptrdiff_t n_bumps = net->parts[p].n_bumps, n_terms = n_outputs(net->parts[p]) - 2 * n_bumps;
    Chunk c;
    Head head;
    for (ptrdiff_t first = 0; first < n; first += CHUNK) {
        open_chunk(&c, net, tapes + first * tape_lines(net), room);
        predict(&c, p);
        EACH_VECTOR(v) {
            open_head(&head, &c, p, v);
            for (ptrdiff_t t = 0; t < n_terms; t++) store(out + t * n + first + v, c.whole.shares[t]);
            for (ptrdiff_t m = 0; m < n_bumps; m++) {
                store(out + (n_terms + m) * n + first + v, head.location[m]);
                store(out + (n_terms + n_bumps + m) * n + first + v, 1 / head.precision[m]);
            }
        }
    }
}

/* ---------------------------------------------------------------- Training */

/* The middle of one of 2^23 equal parts of the unit interval, chosen by each counter. */
INLINE vec uniform(uvec counters) {
    const ivec bits = (hash(counters) >> 8) | 0x3f800000;
    vec x;
    memcpy(&x, &bits, sizeof x);
    return x - (1 - 0x1p-24f);
}

/* Put the fixed noise's distribution for a part into the form of a head's outputs. */
static void read_noise(Chunk *c, Rows rows, ptrdiff_t first_row, ptrdiff_t p, const Lesson *lesson) {
    const Part part = c->net->parts[p];
    const ptrdiff_t n_terms = part.n_values + part.n_copies + (part.n_bumps ? NOISE_BUMPS : 0);
    spread_out(c->noise_outputs, lesson->noise_terms + p * c->net->n_outputs, 0, n_terms);
    for (int r = 0; part.n_bumps && r < CHUNK; r++) {
        const ptrdiff_t cell = row_of(rows, first_row + r) * c->net->n_bodies + part.body;
        for (int i = 0; i < 2 * NOISE_BUMPS; i++)
            LINE(c->noise_outputs, n_terms + i)[r] = lesson->noise[cell * 2 * NOISE_BUMPS + i];
    }
}

/* Set d_outputs to the gradient of a part's loss, and return its log-likelihood. */
static float contrast(Chunk *c, ptrdiff_t p, const float *weights, const Lesson *lesson,
                      float *gradient) {
    const Net *net = c->net;
    const float log_partition = matrix(net, net->weights, LOG_PARTITIONS).values[p];
    vec total = splat(0), d_log_partition = splat(0);
    Head head, noise;
    clear(c->d_outputs, n_outputs(net->parts[p]));
    EACH_VECTOR(v) {
        const Contrast terms = {lesson->objective, lesson->k, log_partition, &c->whole,
                                &c->cell, &c->point, &c->noise, c->d_outputs + v};
        const Region cell = open_head(&head, c, p, v);
        vec weight = unless(cell, UNTRAINED, load(weights + v));
        total += unless(cell, UNTRAINED | UNCOUNTED, weight * log_likelihood(c));
        if (lesson->noise) {
            const vec fixed = unless(cell, OWN_NOISE, weight);
            const uvec counters = lane_numbers() + ~lesson->seed + (uint32_t)(2 * p * CHUNK + v);
            memcpy(&noise, &head, offsetof(Head, location));
            noise.outputs = c->noise_outputs + v, noise.n_bumps = head.n_bumps ? NOISE_BUMPS : 0;
            place_bumps(&noise, splat(0), splat(1), 0);
            d_log_partition += against_noise(&head, &noise, cell, terms, fixed, uniform(counters),
                                             uniform(counters + CHUNK));
            weight -= fixed;
        }
        d_log_partition += against_itself(&head, terms, weight);
        finish_slopes(c->d_outputs + v, &head, net->is_tied);
    }
    if (lesson->objective == BINARY)
        matrix(net, gradient, LOG_PARTITIONS).values[p] += sum_lanes(d_log_partition);
    return sum_lanes(total);
}

/* Take `lines`, the gradient by layer i's activations, back to before its bias. */
static void deactivate(Chunk *c, ptrdiff_t i, float *lines, float *gradient) {
    const Ragged biases = matrix(c->net, gradient, BIASES);
    const float *slopes = layer(c, c->slopes, i);
    for (ptrdiff_t at = 0; at < c->net->n_units * CHUNK; at += LANES)
        store(lines + at, load(lines + at) * load(slopes + at));
    add_sums(biases.values + i * biases.stride, lines, c->net->n_units);
}

/* `stream` comes in as the gradient by the last activations. */
static void learn_layers(Chunk *c, float *gradient) {
    const Net *net = c->net;
    deactivate(c, net->n_layers, c->stream, gradient);
    for (ptrdiff_t i = net->n_layers - 1; i >= 0; i--) {
        float *above = i % 2 ? c->stream : c->inner, *below = i % 2 ? c->inner : c->delta;
        turn(c->turned_units, layer(c, c->activations, i), net->n_units);
        add_outer(matrix(net, gradient, N_SHARED + i), above, c->turned_units, net->n_units);
        clear(below, net->n_units);
        add_backward(below, matrix(net, net->weights, N_SHARED + i), above);
        deactivate(c, i, below, gradient);
        for (ptrdiff_t at = 0; i % 2 == 0 && at < net->n_units * CHUNK; at += LANES)
            store(c->stream + at, load(c->stream + at) + load(below + at));
    }
    add_outer(matrix(net, gradient, FIRST), c->stream, c->turned_inputs, net->n_inputs);
    add_backward(c->d_inputs, matrix(net, net->weights, FIRST), c->stream);
}

static void learn_inputs(Chunk *c, ptrdiff_t p, float *gradient) {
    const Net *net = c->net;
    const Part part = net->parts[p];
    const float *d_slots = LINE(c->d_inputs, first_slot(net, part));
    float *table = of_part(net, gradient, p, EMBEDDING).values;
    for (int r = 0; r < CHUNK; r++) {
        float *row = table + (ptrdiff_t)field(c, p, LEVEL)[r] * part.n_slots;
        for (ptrdiff_t s = 0; s < part.n_slots; s++) row[s] += LINE(d_slots, s)[r];
    }
    for (ptrdiff_t w = 0; part.body >= 0 && w < net->n_waves; w++) {
        const ptrdiff_t sine = (part.first_input + 2 + w) * CHUNK, cosine = sine + net->n_waves * CHUNK;
        vec sum = splat(0);
        EACH_VECTOR(v) sum += load(LINE(c->inputs, part.first_input) + v) *
                              (load(c->d_inputs + sine + v) * load(c->inputs + cosine + v) -
                               load(c->d_inputs + cosine + v) * load(c->inputs + sine + v));
        matrix(net, gradient, FREQUENCIES).values[part.body * net->n_waves + w] += sum_lanes(sum);
    }
}

double KERNEL(learn_rows)(const Net *net, Rows rows, Lesson lesson, float *tape, float *room,
                          float *gradient) {
    Chunk c;
    double total = 0;
    open_chunk(&c, net, tape, room);
    for (ptrdiff_t first = 0; first < rows.n; first += CHUNK) {
        float weights[CHUNK];
        for (int r = 0; r < CHUNK; r++) weights[r] = first + r < rows.n ? lesson.weights[first + r] : 0;
        advance(&c, rows, first, 0, net->n_parts, &lesson);
        turn(c.turned_units, layer(&c, c.activations, net->n_layers), net->n_units);
        turn(c.turned_inputs, c.inputs, net->n_inputs);
        clear(c.stream, net->n_units), clear(c.d_inputs, net->n_inputs);
        for (ptrdiff_t p = 0; p < net->n_parts; p++) {
            if (!n_outputs(net->parts[p])) continue;
            predict(&c, p);
            if (lesson.noise) read_noise(&c, rows, first, p, &lesson);
            total += contrast(&c, p, weights, &lesson, gradient);
            add_sums(of_part(net, gradient, p, OUTPUT_BIAS).values, c.d_outputs, n_outputs(net->parts[p]));
            add_outer(of_part(net, gradient, p, LAST), c.d_outputs, c.turned_units, net->n_units);
            add_outer(of_part(net, gradient, p, LINKS), c.d_outputs, c.turned_inputs, net->n_inputs);
            add_backward(c.stream, of_part(net, net->weights, p, LAST), c.d_outputs);
            add_backward(c.d_inputs, of_part(net, net->weights, p, LINKS), c.d_outputs);
        }
        learn_layers(&c, gradient);
        for (ptrdiff_t p = 0; p < net->n_parts; p++) learn_inputs(&c, p, gradient);
        lesson.seed += 0x9e3779b9u;
    }
    return total;
}

void KERNEL(update_weights)(const Net *net, float *mean, float *square, float *gradient,
                            AdamStep step, float shrink) {
    const float keep_value = step.keep_value;
    for (ptrdiff_t number = 0; number < N_SHARED + net->n_layers + N_PER_PART * net->n_parts; number++) {
        const Matrix m = net->matrices[number];
        step.keep_value = m.decay ? keep_value : 1;
        for (ptrdiff_t row = 0; row < m.n_rows; row++) {
            const ptrdiff_t count = net->counts[m.counts + row];
            for (ptrdiff_t i = 0, at = m.start + row * m.stride; i < count; i += LANES, at += LANES) {
                const ivec is_used = (ivec)lane_numbers() < (int32_t)(count - i);
                const vec g = choose(is_used, load(gradient + at), splat(0));
                vec first = load(mean + at), second = load(square + at);
                const vec value = adamw_step(load(net->weights + at), &first, &second, g, step);
                const vec shrunk = value - within(value, shrink * (real)m.shrink);
                store(net->weights + at, choose(is_used, shrunk, splat(0)));
                store(mean + at, first), store(square + at, second), store(gradient + at, splat(0));
            }
        }
    }
}
