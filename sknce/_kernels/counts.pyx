"""The language model's counts of runs of words, and its cache of a document's words."""

cimport cython
from libc.stdint cimport int32_t, int64_t

from sknce._kernels.contexts cimport document_at

import numpy as np

cdef struct Place:
    const int32_t* ids     # points at the id to predict
    const int32_t* lookup
    Py_ssize_t n_before    # the tokens before that one in its document
    int32_t target, end    # the word to predict, and "</s>"


cdef inline int32_t word_before(Place place, Py_ssize_t back) noexcept nogil:
    # "</s>" stands for the start of a document.
    return place.lookup[place.ids[-back]] if back <= place.n_before else place.end


@cython.final
cdef class Places:
    """Positions in a text. The arguments are as for `contexts.gather`."""

    cdef const int32_t[::1] ids, lookup
    cdef const int64_t[::1] offsets, positions
    cdef Py_ssize_t n

    def __init__(
        self,
        const int32_t[::1] ids,
        const int64_t[::1] offsets,
        const int32_t[::1] lookup,
        const int64_t[::1] positions,
    ):
        self.ids, self.offsets, self.lookup = ids, offsets, lookup
        self.positions, self.n = positions, positions.shape[0]

    def __len__(self):
        return self.n

    cdef inline Place get(self, Py_ssize_t i, Py_ssize_t* document) noexcept nogil:
        # `document` comes in as a guess, which is right for most sorted positions.
        cdef Py_ssize_t d = document[0], at = self.positions[i] - d
        cdef Place place
        if not self.offsets[d] <= at <= self.offsets[d + 1]:
            d = document[0] = document_at(self.offsets, self.positions[i])
            at = self.positions[i] - d
        place.ids, place.lookup = &self.ids[at], &self.lookup[0]
        place.n_before = at - self.offsets[d]
        place.target = place.end = self.lookup[self.lookup.shape[0] - 1]
        if at < self.offsets[d + 1]:
            place.target = self.lookup[self.ids[at]]
        return place

    def words(self):
        """Return the word to predict at each place."""
        result = np.empty(self.n, dtype=np.int32)
        cdef int32_t[::1] out = result
        cdef Py_ssize_t i, document = 0
        with nogil:
            for i in range(self.n):
                out[i] = self.get(i, &document).target
        return result

    def repeats(self, Py_ssize_t size):
        """Return two rows of counts among the up to `size` words before each place.

        The first counts the word to predict, and the second counts all words.
        """
        result = np.empty((2, self.n))
        cdef double[:, ::1] out = result
        cdef Py_ssize_t i, back, n_words, n_equal, document = 0
        cdef Place place
        with nogil:
            for i in range(self.n):
                place = self.get(i, &document)
                n_words, n_equal = min(size, place.n_before), 0
                for back in range(1, n_words + 1):
                    n_equal += word_before(place, back) == place.target
                out[0, i], out[1, i] = n_equal, n_words
        return result

    def add_repeats(
        self,
        Py_ssize_t size,
        const double[::1] scales,  # (n_places,)
        double[:, ::1] out,        # (n_places, n_words), updated
    ):
        """Add `scales` times the first count of `repeats`, for each word."""
        cdef Py_ssize_t i, back, document = 0
        cdef Place place
        with nogil:
            for i in range(self.n):
                place = self.get(i, &document)
                for back in range(1, min(size, place.n_before) + 1):
                    out[i, word_before(place, back)] += scales[i]


@cython.final
cdef class Trie:
    """Runs of words. Node `w` is the word `w`, and a child is its parent plus a word.

    The children of a node are ``first[node]:first[node + 1]``, sorted by their last
    `words`. The nodes of the longest runs have no entry in `first`.
    """

    cdef const int32_t[::1] words
    cdef const int64_t[::1] first
    cdef Py_ssize_t order

    def __init__(
        self, const int32_t[::1] words, const int64_t[::1] first, Py_ssize_t order
    ):
        self.words, self.first, self.order = words, first, order

    cdef inline int64_t child(self, int64_t node, int32_t word) noexcept nogil:
        cdef int64_t low = self.first[node], n = self.first[node + 1] - low, half
        if n == 0:
            return -1
        while n > 1:
            half = n >> 1
            low += half if self.words[low + half] <= word else 0
            n -= half
        return low if self.words[low] == word else -1

    cdef inline int64_t context(self, Place place, Py_ssize_t length) noexcept nogil:
        # Return the node of the last `length` words before a place, or -1.
        if length > place.n_before + 1:
            return -1
        cdef int64_t node = word_before(place, length)
        while length > 1 and node >= 0:
            length -= 1
            node = self.child(node, word_before(place, length))
        return node

    def extensions(self, Places places):
        """Return ``node << 32 | word`` for the places that follow a longest run."""
        result = np.empty(places.n, dtype=np.int64)
        cdef int64_t[::1] out = result
        cdef Py_ssize_t i, n = 0, document = 0
        cdef Place place
        cdef int64_t node
        with nogil:
            for i in range(places.n):
                place = places.get(i, &document)
                node = self.context(place, self.order)
                if node >= 0:
                    out[n] = node << 32 | place.target
                    n += 1
        return result[:n]

    def score(
        self,
        Places places,
        const double[::1] kept,     # each run's probability without shorter contexts
        const double[::1] backoff,  # the share that each context leaves to those
    ):
        """Return the interpolated probability of the word at each place."""
        result = np.empty(places.n)
        cdef double[::1] out = result
        cdef Py_ssize_t i, length, document = 0
        cdef Place place
        cdef int64_t node
        with nogil:
            for i in range(places.n):
                place = places.get(i, &document)
                out[i] = kept[place.target]
                for length in range(1, self.order):
                    node = self.context(place, length)
                    if node < 0:
                        break
                    out[i] *= backoff[node]
                    node = self.child(node, place.target)
                    if node >= 0:
                        out[i] += kept[node]
        return result

    def add_all(
        self,
        Places places,
        const double[::1] kept,
        const double[::1] backoff,
        const double[::1] scales,  # (n_places,)
        double[:, ::1] out,        # (n_places, n_words), updated
    ):
        """Add `scales` times what `score` would give each word at each place."""
        cdef Py_ssize_t i, at, length, n_found, document = 0
        cdef Place place
        cdef int64_t node
        cdef double scale
        with nogil:
            for i in range(places.n):
                place, scale, n_found = places.get(i, &document), scales[i], 0
                for length in range(1, self.order):
                    if self.context(place, length) < 0:
                        break
                    n_found = length
                for length in range(n_found, 0, -1):
                    node = self.context(place, length)
                    for at in range(self.first[node], self.first[node + 1]):
                        out[i, self.words[at]] += scale * kept[at]
                    scale *= backoff[node]
                for at in range(out.shape[1]):
                    out[i, at] += scale * kept[at]

    def followers(
        self,
        Places places,
        const double[::1] shares,   # each pair's share of the pairs that begin alike
        const double[::1] history,  # the weights of the last word, the one before, ...
    ):
        """Return two rows of weighted sums over the words before each place.

        The first sums the shares in which the word to predict follows them, and the
        second the shares in which any word does.
        """
        result = np.zeros((2, places.n))
        cdef double[:, ::1] out = result
        cdef Py_ssize_t i, back, document = 0
        cdef Place place
        cdef int64_t node
        with nogil:
            for i in range(places.n):
                place = places.get(i, &document)
                for back in range(min(history.shape[0], place.n_before)):
                    node = word_before(place, back + 1)
                    if self.first[node] < self.first[node + 1]:
                        out[1, i] += history[back]
                    node = self.child(node, place.target)
                    if node >= 0:
                        out[0, i] += history[back] * shares[node]
        return result

    def add_followers(
        self,
        Places places,
        const double[::1] shares,
        const double[::1] history,
        const double[::1] scales,  # (n_places,)
        double[:, ::1] out,        # (n_places, n_words), updated
    ):
        """Add `scales` times the first sum of `followers`, for each word."""
        cdef Py_ssize_t i, at, back, document = 0
        cdef Place place
        cdef int64_t node
        with nogil:
            for i in range(places.n):
                place = places.get(i, &document)
                for back in range(min(history.shape[0], place.n_before)):
                    node = word_before(place, back + 1)
                    for at in range(self.first[node], self.first[node + 1]):
                        out[i, self.words[at]] += scales[i] * history[back] * shares[at]
