/* An LSTM layer (Hochreiter and Schmidhuber 1997), run over sequences side by side. */
#include "levels.h"
#include "strips.h"

/* The sequences are sorted by falling length, and step t has a row for each of the first
 * sizes[t]. The rows of all steps follow one another. */
typedef struct {
    const int64_t *sizes;
    ptrdiff_t n_steps, width;
    float *gates; /* For each row, `width` each of input, forget, candidate and output. */
    float *cells; /* The sequences' starting cells, followed by one for each row. */
} Sequences;

DECLARE_KERNEL(void, lstm_forward,
               (Sequences run, float *outputs, const float *bias, Strips weights));
DECLARE_KERNEL(void, lstm_backward,
               (Sequences run, float *d_outputs, float *d_cells, Strips transposed));
