/* Split valid UTF-8 where str.split() splits the decoded text, and count the tokens. */
#ifndef SKNCE_TOKEN_SPLIT_H
#define SKNCE_TOKEN_SPLIT_H

#include "token_table.h"

#if defined(_MSC_VER)
#include <intrin.h>
static inline int lowest_bit(uint64_t bits)
{
    unsigned long position;
    _BitScanForward64(&position, bits);
    return (int)position;
}
#else
#define lowest_bit __builtin_ctzll
#endif

/* The white space of each WINDOW bytes is found as a bit mask, to avoid a mispredicted
   branch for each token. Tokens are looked up a batch at a time, after their slots
   have been prefetched. A window adds at most WINDOW / 2 + 1 tokens to a batch. */
enum { WINDOW = 64, SPLIT_BATCH = 96 };

/* The number of bytes in the white space character at p, or 0 if there is none. */
static inline int space_length(const uint8_t *p, const uint8_t *end)
{
    if (p[0] < 0xC2)
        return (p[0] >= 0x1C && p[0] <= 0x20) || (p[0] >= 0x09 && p[0] <= 0x0D);
    if (p[0] == 0xC2)
        return end - p >= 2 && (p[1] == 0x85 || p[1] == 0xA0) ? 2 : 0;
    if (p[0] < 0xE1 || p[0] > 0xE3 || end - p < 3)
        return 0;
    unsigned code = (p[0] & 0x0Fu) << 12 | (p[1] & 0x3Fu) << 6 | (p[2] & 0x3Fu);
    return 3 * (code == 0x1680 || (code >= 0x2000 && code <= 0x200A) ||
                code == 0x2028 || code == 0x2029 || code == 0x202F || code == 0x205F ||
                code == 0x3000);
}

/* Bit i is set if white space could start at p[i], for the first `size` bytes. */
static inline uint64_t possible_spaces(const uint8_t *p, size_t size)
{
    uint8_t flags[WINDOW], padded[WINDOW];
    if (size < WINDOW) {
        memset(padded, 'x', WINDOW);
        p = (const uint8_t *)memcpy(padded, p, size);
    }
    for (int i = 0; i < WINDOW; i++)
        flags[i] = (p[i] <= ' ') | (p[i] == 0xC2) | ((uint8_t)(p[i] - 0xE1) < 3);
    uint64_t bits = 0;
    for (int i = 0; i < WINDOW; i += 8)
        bits |= (load_word(flags + i) * 0x0102040810204080u) >> 56 << i;
    return bits;
}

/* Append the ids of the tokens from *text to `end` at ids[*n_ids], advancing *text
   and *n_ids, until the text is used up or there is no room for SPLIT_BATCH more.
   Return 0, or a negative TABLE_ code. */
static int split_text(Table *table, const uint8_t **text, const uint8_t *end,
                      int32_t *ids, size_t *n_ids, size_t capacity)
{
    const uint8_t *window = *text, *start = *text, *starts[SPLIT_BATCH];
    size_t lengths[SPLIT_BATCH], filled = *n_ids;
    Slot keys[SPLIT_BATCH];

    while (window < end && filled + SPLIT_BATCH <= capacity) {
        size_t n = 0;
        while (window < end && n + WINDOW / 2 + 1 < SPLIT_BATCH) {
            size_t size = end - window < WINDOW ? (size_t)(end - window) : WINDOW;
            for (uint64_t bits = possible_spaces(window, size); bits; bits &= bits - 1) {
                const uint8_t *stop = window + lowest_bit(bits);
                int gap = *stop == ' ' ? 1 : space_length(stop, end);
                if (gap) {
                    starts[n] = start;
                    lengths[n] = (size_t)(stop - start);
                    n += stop > start;
                    start = stop + gap;
                }
            }
            window += size;
        }
        if (window == end && start < end) {
            starts[n] = start;
            lengths[n++] = (size_t)(end - start);
            start = end;
        }
        for (size_t i = 0; i < n; i++) {
            keys[i] = token_key(table, starts[i], lengths[i], (size_t)(end - starts[i]));
            PREFETCH_SLOT(table->slots + home_slot(table, keys[i]));
        }
        for (size_t i = 0; i < n; i++) {
            int32_t id = count_token(table, starts[i], lengths[i], keys[i]);
            if (id < 0)
                return id;
            ids[filled++] = id;
        }
    }
    *text = start;
    *n_ids = filled;
    return 0;
}

/* Return the start of a last token that runs up to `end`, since it may continue in
   the next block of text. Return `end` if the text ends in white space. */
static const uint8_t *unfinished_token(const uint8_t *text, const uint8_t *end)
{
    for (const uint8_t *p = end; p > text;) {
        int length = space_length(--p, end);
        if (length)
            return p + length;
    }
    return text;
}

#endif
