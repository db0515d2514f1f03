"""Passes over encoded documents: choosing their tokens, and adding up their vectors."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t

import numpy as np


cdef extern from "alias.h":
    uint64_t next_random(uint64_t *state) noexcept nogil


cdef class Sieve:
    """Maps a corpus's ids to a model's rows, and drops some tokens at random.

    Id i becomes ``rows[i]`` and is kept with probability ``keep[i]``; a negative row
    is never kept. A token's fate depends only on the seed and its position, so
    spans that overlap agree. `documents` may mark the only documents to keep.
    """

    cdef const int32_t[::1] ids
    cdef const int64_t[::1] offsets
    cdef const int64_t[::1] entries  # Keep's threshold in the high half, the row low.
    cdef const uint8_t[::1] documents
    cdef object offset_array

    def __init__(self, ids, offsets, rows, keep, documents=True):
        self.ids, self.offsets = ids, offsets
        self.offset_array = offsets = np.asarray(offsets)
        if offsets[0] or offsets[len(offsets) - 1] != len(ids):
            raise ValueError("The offsets do not cover the tokens.")
        if np.any(offsets[1:] < offsets[:len(offsets) - 1]):
            raise ValueError("The offsets must not fall.")
        self.documents = np.full(len(offsets) - 1, documents, np.uint8)
        thresholds = np.where(rows < 0, 0, np.ceil(keep * 2.0**30)).astype(np.int64)
        self.entries = thresholds << 32 | np.maximum(rows, 0)

    cdef inline bint is_kept(
        self, int64_t at, uint64_t seed, int32_t *row
    ) except -1 nogil:
        if <uint32_t>self.ids[at] >= self.entries.shape[0]:
            raise ValueError("The encoded corpus holds an id that is out of range.")
        cdef int64_t entry = self.entries[self.ids[at]]
        cdef uint64_t state = seed + at
        row[0] = <int32_t>entry
        return <int64_t>(next_random(&state) >> 34) < entry >> 32

    def select(self, int64_t start, int64_t stop, int64_t reach, uint64_t seed):
        """Return the kept tokens of ``ids[start:stop]``, with their context.

        That is up to `reach` more kept tokens on either side, within the document.
        The result is ``(tokens, offsets, first, last)``, where ``tokens[first:last]``
        come from the range itself.
        """
        if not (0 <= start < stop <= self.ids.shape[0] and reach >= 0):
            raise ValueError("The span is empty or out of range.")
        cdef Py_ssize_t first_document, n_documents, document
        first_document = self.offset_array.searchsorted(start, "right") - 1
        n_documents = self.offset_array.searchsorted(stop) - first_document
        cdef int64_t begin = self.offsets[first_document]
        cdef int64_t end = self.offsets[first_document + n_documents]
        cdef int64_t first = min(reach, start - begin)
        cdef int64_t room = first + stop - start + min(reach, end - stop)
        token_array = np.empty(room, dtype=np.int32)
        offset_array = np.zeros(n_documents + 1, dtype=np.int64)
        cdef int32_t[::1] tokens = token_array
        cdef int64_t[::1] offsets = offset_array
        cdef int64_t at = start, low = first, high = first, last, document_end
        with nogil:
            while low > 0 and at > begin and self.documents[first_document]:
                at -= 1
                low -= self.is_kept(at, seed, &tokens[low - 1])
            at = start
            for document in range(1, n_documents + 1):
                document_end = min(self.offsets[first_document + document], stop)
                if not self.documents[first_document + document - 1]:
                    at = document_end
                while at < document_end:
                    high += self.is_kept(at, seed, &tokens[high])
                    at += 1
                offsets[document] = high - low
            last = high
            if not self.documents[first_document + n_documents - 1]:
                at = end
            while high - last < reach and at < end:
                high += self.is_kept(at, seed, &tokens[high])
                at += 1
            offsets[n_documents] = high - low
        return token_array[low:high], offset_array, first - low, last - low

    def find_paired(self, Py_ssize_t n_rows):
        """Mark the rows that share a document with a token that may be kept."""
        result = np.zeros(n_rows, dtype=np.uint8)
        cdef uint8_t[::1] is_paired = result
        cdef Py_ssize_t document, at
        cdef int64_t entry
        cdef int32_t previous
        if not (
            are_documents(self.ids, self.offsets, self.entries.shape[0])
            and np.max(np.asarray(self.entries) & 0x7FFFFFFF, initial=0) < n_rows
        ):
            raise ValueError("The encoded corpus holds an id that is out of range.")
        with nogil:
            for document in range(self.documents.shape[0]):
                if not self.documents[document]:
                    continue
                previous = -1
                for at in range(self.offsets[document], self.offsets[document + 1]):
                    entry = self.entries[self.ids[at]]
                    if entry >> 32:
                        if previous >= 0:
                            is_paired[previous] = is_paired[<int32_t>entry] = True
                        previous = <int32_t>entry
        return result.view(bool)


cdef inline void add_row(
    double[::1] total, const float[:, ::1] vectors, int32_t row, double weight
) noexcept nogil:
    cdef Py_ssize_t c
    for c in range(vectors.shape[1]):
        total[c] += weight * vectors[row, c]


def pool(
    const int32_t[::1] ids not None,
    const int64_t[::1] offsets not None,
    const int32_t[::1] rows not None,  # For each id; negative to leave it out.
    const double[::1] weights not None,  # For each id.
    const float[:, ::1] vectors not None,
    float[:, ::1] out not None,  # (n_documents, n_components), written
):
    """Write the weighted mean vector of each document, or zeros if it has none."""
    cdef Py_ssize_t document, at, c
    cdef double weight
    cdef double[::1] total = np.empty(vectors.shape[1])
    if not (
        are_documents(ids, offsets, rows.shape[0])
        and weights.shape[0] == rows.shape[0]
        and np.max(rows, initial=-1) < vectors.shape[0]
        and np.shape(out) == (offsets.shape[0] - 1, vectors.shape[1])
    ):
        raise ValueError("The documents do not match the vectors.")
    with nogil:
        for document in range(out.shape[0]):
            total[:] = 0
            weight = 0
            for at in range(offsets[document], offsets[document + 1]):
                if rows[ids[at]] >= 0:
                    add_row(total, vectors, rows[ids[at]], weights[ids[at]])
                    weight += weights[ids[at]]
            for c in range(out.shape[1]):
                out[document, c] = total[c] / weight if weight else 0
