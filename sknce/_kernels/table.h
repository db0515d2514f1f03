/* A network of the table model: scoring, drawing and training, one call for many rows.
 *
 * A *part* is one variable of a row. It gives the network inputs, and may have a *head*:
 * outputs that describe its distribution (see heads.h). Parts and hidden units are
 * sorted so that each row of a weight matrix uses only a first stretch of its inputs.
 *
 * Rows are worked on in chunks. A *line* holds one number for each row of a chunk, so a
 * row has a lane of the vectors to itself, and its result depends on no other row.
 */
#ifndef SKNCE_TABLE_H
#define SKNCE_TABLE_H

#include "adamw.h"

enum { CHUNK = 32, PAD = 16, MAX_BUMPS = 32, MAX_COPIES = 3, NOISE_BUMPS = 4 };
enum objective { BINARY, RANKING, IMPORTANCE };
/* The fields and the flags of a cell, which _table_model/margin.py explains. */
enum field { TERM, LOW, WIDTH, POSITION, LEVEL, N_FIELDS };
enum flag {
    HIDDEN = 1, UNTRAINED = 2, UNCOUNTED = 4, OWN_NOISE = 8,
    COPIED = 16, UNCOPIABLE = COPIED << MAX_COPIES
};

/* Row i starts at weight start + i * stride, and uses Net.counts[counts + i] inputs.
 * Those counts never fall. All other weights are zero. */
typedef struct {
    int64_t start, n_rows, stride, counts;
    int64_t decay, shrink; /* Factors on the weight decay and on the l1 penalty. */
} Matrix;

/* The order of the matrices: these, the hidden layers, and then those of each part. */
enum { FIRST, BIASES, FREQUENCIES, LOG_PARTITIONS, N_SHARED };
enum { EMBEDDING, LAST, LINKS, OUTPUT_BIAS, N_PER_PART };

typedef struct {
    int64_t cell;        /* Its place in a row. */
    int64_t body;        /* Its number among the parts that have a position, or -1. */
    int64_t first_input; /* Of its position, then of its embedding, then one for each copy. */
    int64_t n_slots;     /* The width of its embedding, whose last row stands for a gap. */
    int64_t n_levels;
    int64_t n_values, n_copies, n_bumps; /* Its head's terms. */
    int64_t n_units;                     /* The number of units that its head sees. */
    int64_t flags;                       /* Set in all of its cells. */
} Part;

typedef struct {
    ptrdiff_t n_parts, n_bodies, n_inputs, n_units, n_layers, n_waves;
    ptrdiff_t n_outputs; /* Of the largest head, or of the noise in its place. */
    int is_two_way;      /* Whether a gap's regression also uses the later parts. */
    int is_tied;         /* Whether the first bump moves and scales all others. */
    const Part *parts;
    const Matrix *matrices;
    const int64_t *counts;
    const float *edges; /* (n_parts, 2): where each body ends, possibly at infinity. */
    const float *amplitudes;
    float limit; /* Of positions and residuals, as inputs. */
    /* The regression of each position on the earlier ones; see gaps.h. */
    const double *means, *slopes, *deviations;
    const float *single_slopes;
    float *weights;
} Net;

typedef struct {
    const float *cells;    /* (n, width, N_FIELDS) */
    const uint16_t *flags; /* (n, width) */
    ptrdiff_t n, width;
} Rows;

/* How to train on some rows. Without `noise`, each head is its own noise. */
typedef struct {
    int objective;
    ptrdiff_t k;
    float dropout;
    uint32_t seed;
    const float *weights; /* Of the rows. */
    /* (n_parts, n_outputs): the noise's log-weights, in the place of each head's. */
    const float *noise_terms;
    /* (n, n_bodies, 2, NOISE_BUMPS): its bumps' locations and log-scales. */
    const float *noise;
} Lesson;

static inline ptrdiff_t padded(ptrdiff_t n) { return (n + PAD - 1) / PAD * PAD; }

/* The number of lines in a chunk's tape, and in the room that all chunks share. */
static inline ptrdiff_t tape_lines(const Net *net) {
    return (N_FIELDS + 1) * net->n_parts + 4 * net->n_bodies + padded(net->n_inputs) +
           (net->n_layers + 1) * padded(net->n_units);
}
static inline ptrdiff_t room_lines(const Net *net) {
    return (net->n_layers + 5) * padded(net->n_units) + 2 * padded(net->n_inputs) +
           7 * padded(net->n_outputs) + 2 * net->n_bodies * (net->n_bodies + 7) / CHUNK + 1;
}

/* Take in the parts from `start` to before `stop`. Each chunk has its own tape, unless
 * `share_tape`. If `sums` (n, 2) is given, it gets each row's log-likelihood of those
 * parts' counted cells, and the sum of their log Z. */
DECLARE_KERNEL(void, advance_rows,
               (const Net *net, Rows rows, float *tapes, int share_tape, float *room,
                ptrdiff_t start, ptrdiff_t stop, double *sums));
/* The next two use tapes that have advanced to `part`. Their arrays have whole chunks.
 * out (3, n): a drawn term and position, and the log-likelihood of the present cell.
 * A row with a negative uniform is not wanted. */
DECLARE_KERNEL(void, draw_part,
               (const Net *net, ptrdiff_t part, float *tapes, float *room, ptrdiff_t n,
                const float *uniforms, float *out));
/* out (n_outputs, n): each term's probability, and each bump's location and scale. */
DECLARE_KERNEL(void, describe_part,
               (const Net *net, ptrdiff_t part, float *tapes, float *room, ptrdiff_t n,
                float *out));
/* Add NCE's gradient to `gradient`, and return the weighted log-likelihood. */
DECLARE_KERNEL(double, learn_rows,
               (const Net *net, Rows rows, Lesson lesson, float *tape, float *room,
                float *gradient));
/* Take a step of AdamW, move the weights `shrink` toward zero, and clear the gradient. */
DECLARE_KERNEL(void, update_weights,
               (const Net *net, float *mean, float *square, float *gradient, AdamStep step,
                float shrink));

#endif
