/* Random bits, and one draw from an alias table. */
#ifndef SKNCE_ALIAS_H
#define SKNCE_ALIAS_H

#include <stdint.h>

/* SplitMix64 (Steele, Lea and Flood 2014). */
static inline uint64_t next_random(uint64_t *state) {
    uint64_t z = (*state += 0x9e3779b97f4a7c15ULL);
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9ULL;
    z = (z ^ (z >> 27)) * 0x94d049bb133111ebULL;
    return z ^ (z >> 31);
}

/* The high half of `bits` picks one of n cells; the low half picks between the cell
 * and its alias (Walker 1977). */
static inline int32_t alias_draw(const uint32_t *threshold, const int32_t *alias,
                                 uint32_t n, uint64_t bits) {
    uint32_t cell = (uint32_t)(((bits >> 32) * n) >> 32);
    /* A mask, since a branch here would be mispredicted half the time. */
    int32_t own = -((uint32_t)bits < threshold[cell]);
    return ((int32_t)cell & own) | (alias[cell] & ~own);
}

#endif
