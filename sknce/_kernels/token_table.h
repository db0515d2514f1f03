/* A hash table that numbers and counts byte strings, in order of first appearance. */
#ifndef SKNCE_TOKEN_TABLE_H
#define SKNCE_TOKEN_TABLE_H

#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#if defined(__GNUC__)
#define PREFETCH_SLOT(slot) __builtin_prefetch(slot)
#else
#define PREFETCH_SLOT(slot) ((void)0)
#endif

enum { TABLE_NO_MEMORY = -1, TABLE_TOKEN_TOO_LONG = -2, TABLE_FULL = -3 };

#define SHORT_TOKEN 11

/* The key of a short token is its bytes and its length, so most look-ups touch one
   cache line. That of a longer one is a hash, and a match is confirmed by its bytes. */
typedef struct {
    uint64_t head;
    uint32_t tail; /* never 0, except in an empty slot */
    int32_t id;
} Slot;

typedef struct {
    int64_t count;
    size_t start; /* where the token's bytes begin in Table.text */
} Entry;

typedef struct {
    Slot *slots;
    int shift; /* there are 2 ** (64 - shift) slots */
    Entry *entries;
    size_t n_entries, entries_capacity;
    uint8_t *text;
    size_t text_size, text_capacity;
    size_t max_token_length, max_entries;
    uint64_t seed; /* random, so that no fixed text makes all tokens collide */
} Table;

static inline uint64_t mix(uint64_t x)
{
    x *= 0x9E3779B97F4A7C15u;
    return (x ^ (x >> 32)) * 0xD6E8FEB86659FD93u;
}

/* Compilers turn this into one load on a little-endian machine. */
static inline uint64_t load_word(const uint8_t *p)
{
    return (uint64_t)p[0] | (uint64_t)p[1] << 8 | (uint64_t)p[2] << 16 |
           (uint64_t)p[3] << 24 | (uint64_t)p[4] << 32 | (uint64_t)p[5] << 40 |
           (uint64_t)p[6] << 48 | (uint64_t)p[7] << 56;
}

/* Return a slot that holds the token's key. It is safe to read `readable` bytes from
   `token`, which may be more than its length. */
static inline Slot token_key(const Table *table, const uint8_t *token, size_t length,
                             size_t readable)
{
    static const uint8_t ones[2 * SHORT_TOKEN] = {255, 255, 255, 255, 255, 255,
                                                      255, 255, 255, 255, 255};
    Slot key = {table->seed, UINT32_MAX, 0};
    if (length > SHORT_TOKEN) {
        for (size_t i = 0; i + 8 < length; i += 8) {
            key.head = mix(key.head ^ load_word(token + i));
            key.head ^= key.head >> 29;
        }
        key.head ^= load_word(token + length - 8);
        return key;
    }
    uint8_t padded[SHORT_TOKEN];
    if (readable < SHORT_TOKEN) {
        memset(padded, 0, SHORT_TOKEN);
        token = (const uint8_t *)memcpy(padded, token, length);
    }
    const uint8_t *mask = ones + SHORT_TOKEN - length;
    uint64_t last_three = (load_word(token + 3) & load_word(mask + 3)) >> 40;
    key.head = load_word(token) & load_word(mask);
    key.tail = (uint32_t)(last_three | (length + 1) << 24);
    return key;
}

static inline size_t home_slot(const Table *table, Slot key)
{
    return (size_t)(mix(key.head ^ (key.tail * table->seed)) >> table->shift);
}

static inline size_t slot_count(const Table *table)
{
    return (size_t)1 << (64 - table->shift);
}

static inline size_t entry_length(const Table *table, size_t id)
{
    int is_last = id + 1 == table->n_entries;
    size_t end = is_last ? table->text_size : table->entries[id + 1].start;
    return end - table->entries[id].start;
}

static void place_slot(Table *table, Slot slot)
{
    size_t i = home_slot(table, slot);
    while (table->slots[i].tail)
        i = (i + 1) & (slot_count(table) - 1);
    table->slots[i] = slot;
}

static int double_slots(Table *table)
{
    size_t n_old = slot_count(table);
    Slot *old = table->slots, *slots = (Slot *)calloc(2 * n_old, sizeof(Slot));
    if (!slots)
        return TABLE_NO_MEMORY;
    table->slots = slots;
    table->shift--;
    for (size_t i = 0; i < n_old; i++)
        if (old[i].tail)
            place_slot(table, old[i]);
    free(old);
    return 0;
}

/* Return `array` with room for `needed` items, or NULL, leaving it as it was. */
static void *reserve(void *array, size_t *capacity, size_t needed, size_t item_size)
{
    if (array && needed <= *capacity)
        return array;
    size_t larger = needed + needed / 4 + 64;
    array = realloc(array, larger * item_size);
    if (array)
        *capacity = larger;
    return array;
}

static int32_t insert_token(Table *table, const uint8_t *token, size_t length, Slot slot)
{
    size_t id = table->n_entries;
    if (length > table->max_token_length)
        return TABLE_TOKEN_TOO_LONG;
    if (id >= table->max_entries)
        return TABLE_FULL;
    if (id >= slot_count(table) / 8 * 5 && double_slots(table))
        return TABLE_NO_MEMORY;

    void *grown =
        reserve(table->entries, &table->entries_capacity, id + 1, sizeof(Entry));
    if (!grown)
        return TABLE_NO_MEMORY;
    table->entries = (Entry *)grown;
    grown = reserve(table->text, &table->text_capacity, table->text_size + length, 1);
    if (!grown)
        return TABLE_NO_MEMORY;
    table->text = (uint8_t *)grown;

    Entry entry = {1, table->text_size};
    slot.id = (int32_t)id;
    table->entries[table->n_entries++] = entry;
    memcpy(table->text + table->text_size, token, length);
    table->text_size += length;
    place_slot(table, slot);
    return slot.id;
}

/* Count one occurrence. Return the token's id, or a negative TABLE_ code. */
static inline int32_t count_token(Table *table, const uint8_t *token, size_t length,
                                  Slot key)
{
    for (size_t i = home_slot(table, key);; i = (i + 1) & (slot_count(table) - 1)) {
        Slot slot = table->slots[i];
        if (slot.head == key.head && slot.tail == key.tail) {
            Entry *entry = table->entries + slot.id;
            if (length <= SHORT_TOKEN ||
                (entry_length(table, slot.id) == length &&
                 !memcmp(table->text + entry->start, token, length))) {
                entry->count++;
                return slot.id;
            }
        } else if (!slot.tail) {
            return insert_token(table, token, length, key);
        }
    }
}

/* Both limits must be below 2 ** 31. */
static int open_table(Table *table, size_t max_token_length, size_t max_entries,
                      uint64_t seed)
{
    memset(table, 0, sizeof(Table));
    table->shift = 64 - 8;
    table->max_token_length = max_token_length;
    table->max_entries = max_entries;
    table->seed = seed | 1;
    table->slots = (Slot *)calloc(slot_count(table), sizeof(Slot));
    return table->slots ? 0 : TABLE_NO_MEMORY;
}

static void close_table(Table *table)
{
    free(table->slots);
    free(table->entries);
    free(table->text);
}

#endif
