"""The character n-grams of words, as 64-bit keys."""

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from sknce._utils.memory import check_memory
from sknce._utils.typing import Indices

# Saved models hold keys, so nothing that makes a key may change. The marks of a word's
# start and end lie beyond Unicode, where no character can be mistaken for them.
_START, _END = 0x110000, 0x110001
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_BYTES_PER_NGRAM = 64  # For the keys, and for sorting and counting them afterwards.


def find_ngrams(
    words: Collection[str], shortest: int, longest: int
) -> tuple[Indices, NDArray[np.uint64]]:
    """Return, for every n-gram of every word, the word's position and the n-gram's key.

    A word has a mark at either end, so the 3-grams of "cat" are "<ca", "cat", "at>".
    """
    lengths = np.fromiter(map(len, words), np.int64, len(words)) + 2
    n_sizes = np.clip(
        np.minimum(lengths, min(longest, 2**62)) - shortest + 1.0, 0, None
    )
    check_memory(
        _BYTES_PER_NGRAM * float((n_sizes * lengths).sum()),
        f"The subwords of {len(words):,} tokens",
        "Use a narrower range of subwords, or fewer or shorter tokens.",
    )
    text = "".join(f"<{word}>" for word in words).encode("utf-32-le", "surrogatepass")
    codes = np.frombuffer(text, "<u4").copy()
    ends = np.cumsum(lengths)
    codes[ends - lengths], codes[ends - 1] = _START, _END

    # Each round adds a character to the n-grams that have not reached their word's end.
    owners = np.repeat(np.arange(len(words), dtype=np.int32), lengths)
    at, keys = np.arange(len(codes)), np.ones(len(codes), np.uint64)
    found = [(owners[:0], keys[:0])]
    for size in range(1, min(longest, int(lengths[n_sizes > 0].max(initial=0))) + 1):
        keys = (keys * _MULTIPLIER + codes[at]) * _MULTIPLIER
        keys ^= keys >> np.uint64(29)
        if size >= shortest:
            is_ngram = slice(None) if size > 1 else codes < _START
            found.append((owners[is_ngram], keys[is_ngram]))
        goes_on = codes[at] != _END
        owners, at, keys = owners[goes_on], at[goes_on] + 1, keys[goes_on]
    all_owners, all_keys = map(np.concatenate, zip(*found, strict=True))
    return all_owners, all_keys
