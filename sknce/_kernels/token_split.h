/* Split valid UTF-8 where str.split() splits the decoded text, and count the tokens. */
#ifndef SKNCE_TOKEN_SPLIT_H
#define SKNCE_TOKEN_SPLIT_H

#include "token_table.h"

/* Tokens are found this many at a time, so that their slots load meanwhile. */
#define SPLIT_BATCH 32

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

static inline const uint8_t *token_end(const uint8_t *p, const uint8_t *end)
{
#if defined(__GNUC__)
    /* Skip printable ASCII 8 bytes at a time: flag bytes below 0x21 or above 0x7F. */
    for (; end - p >= 8; p += 8) {
        uint64_t word = load_word(p);
        uint64_t flags = ((word - 0x2121212121212121u) | word) & 0x8080808080808080u;
        if (flags) {
            p += __builtin_ctzll(flags) / 8;
            break;
        }
    }
#endif
    while (p < end && *p != ' ' && !space_length(p, end))
        p++;
    return p;
}

/* Append the ids of the tokens from *text to `end` at ids[*n_ids], advancing *text
   and *n_ids, until the text is used up or `capacity` ids are there. Return 0, or a
   negative TABLE_ code. */
static int split_text(Table *table, const uint8_t **text, const uint8_t *end,
                      int32_t *ids, size_t *n_ids, size_t capacity)
{
    const uint8_t *p = *text, *starts[SPLIT_BATCH];
    size_t lengths[SPLIT_BATCH], filled = *n_ids;
    uint64_t keys[SPLIT_BATCH];

    while (p < end && filled < capacity) {
        size_t n = 0, room = capacity - filled;
        if (room > SPLIT_BATCH)
            room = SPLIT_BATCH;
        while (p < end && n < room) {
            const uint8_t *stop = token_end(p, end);
            if (stop > p) {
                starts[n] = p;
                lengths[n] = (size_t)(stop - p);
                keys[n] = token_key(table, p, lengths[n], (size_t)(end - p));
                PREFETCH_SLOT(table->slots + home_slot(table, keys[n]));
                n++;
            }
            p = stop == end ? end : stop + (*stop == ' ' ? 1 : space_length(stop, end));
        }
        for (size_t i = 0; i < n; i++) {
            int32_t id = count_token(table, starts[i], lengths[i], keys[i]);
            if (id < 0)
                return id;
            ids[filled++] = id;
        }
    }
    *text = p;
    *n_ids = filled;
    return 0;
}

/* The start of the last token if it reaches `end`, and so may go on; else `end`. */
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
