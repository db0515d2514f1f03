/* One column's distribution given the earlier columns, for a batch of rows.
 *
 * The unnormalized score of a cell is a sum of terms. The first terms belong to single
 * values, such as levels or point masses. The others are logistic bumps on the warped
 * scale, which together form the column's body.
 *
 * Each array has one line of `n` numbers, one number for each row, and a vector holds
 * the same line of several rows. So `n` is a multiple of ROW_MULTIPLE.
 */
#include "levels.h"

enum { ROW_MULTIPLE = 16, MAX_BUMPS = 32 };
enum objective { BINARY, RANKING, IMPORTANCE };

/* What is fixed about a column. */
typedef struct {
    int n_values, n_bumps;
    int is_integer;
    float low, high; /* The bounds of the body on the warped scale, possibly infinite. */
    /* The rising edges and the widths of the steps that training does not jitter. */
    const float *step_lows, *step_widths;
    ptrdiff_t n_steps;
} Head;

/* What a network says about the column, or the gradient with respect to that. */
typedef struct {
    float *values; /* n_values lines of log-weights. */
    float *bumps;  /* n_bumps lines each of log-weights, locations and log-scales. */
} Outputs;

typedef struct {
    ptrdiff_t n;
    /* The bumps are placed and scaled relative to this linear regression. */
    const float *centre, *spread;
    /* The cell's term: a value's number, n_values for the body, or -1 for none. */
    float *term;
    /* A cell of the body is the interval from `low` to `low + width`, or a point. */
    float *low, *width;
    float *scratch; /* scratch_vectors(..) * ROW_MULTIPLE numbers. */
} Cells;

typedef struct {
    int objective;
    ptrdiff_t k;
    float log_partition;   /* The learned log Z of this column. */
    const float *weights;  /* Of the rows. */
    const float *uniforms; /* One for each row, from which its k draws are made. */
} Contrast;

typedef struct {
    double log_likelihood, d_log_partition;
} Totals;

static inline ptrdiff_t scratch_vectors(Head head, ptrdiff_t k) {
    return 1 + 2 * (head.n_values + head.n_bumps) + (k + 1) * (2 + 3 * head.n_bumps);
}

DECLARE_KERNEL(void, score_cells,
               (Head head, Outputs model, Cells cells, float *scores, float *log_partitions));
DECLARE_KERNEL(void, draw_cells, (Head head, Outputs model, Cells cells, const float *uniforms));
DECLARE_KERNEL(Totals, contrast_cells,
               (Head head, Outputs model, Outputs noise, Cells cells, Contrast contrast,
                Outputs gradient));
