"""Turn documents into a stream of token ids, counting the tokens on the way."""

import os
import sys
from array import array

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.unicode cimport PyUnicode_AsEncodedString, PyUnicode_DecodeUTF8
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memchr, memcpy

cdef extern from "Python.h":
    bint PyUnicode_IS_COMPACT_ASCII(object text)
    void* PyUnicode_DATA(object text)
    Py_ssize_t PyUnicode_GET_LENGTH(object text)

cdef extern from "token_split.h" nogil:
    enum:
        TABLE_NO_MEMORY
        TABLE_TOKEN_TOO_LONG
        TABLE_FULL
        SPLIT_BATCH

    ctypedef struct Slot:
        pass

    ctypedef struct Entry:
        int64_t count
        size_t start

    ctypedef struct Table:
        Entry* entries
        size_t n_entries
        uint8_t* text
        size_t max_token_length

    int open_table(Table*, size_t, size_t, uint64_t)
    void close_table(Table*)
    size_t entry_length(const Table*, size_t)
    Slot token_key(const Table*, const uint8_t*, size_t, size_t)
    int32_t count_token(Table*, const uint8_t*, size_t, Slot)
    int split_text(Table*, const uint8_t**, const uint8_t*, int32_t*, size_t*, size_t)
    const uint8_t* unfinished_token(const uint8_t*, const uint8_t*)

cdef enum:
    BUFFER_SIZE = 65536
    # Starts the key of an integer token. No UTF-8 text holds this byte.
    INTEGER_MARK = 0xFF


class TokenTooLong(Exception):
    """A token has more than ``max_token_length`` bytes."""


class TooManyTokens(Exception):
    """There are more than ``max_tokens`` distinct tokens."""


class NotAToken(Exception):
    """The argument is neither a string nor an integer."""


cdef int check(int status) except -1:
    if status == TABLE_TOKEN_TOO_LONG:
        raise TokenTooLong
    if status == TABLE_FULL:
        raise TooManyTokens
    if status == TABLE_NO_MEMORY:
        raise MemoryError("There is no memory left for the corpus's distinct tokens.")
    return 0


cdef object view_utf8(text, const uint8_t** start, size_t* length):
    """Point at a string's UTF-8, and return the object that owns those bytes."""
    cdef bytes encoded
    if PyUnicode_IS_COMPACT_ASCII(text):
        start[0] = <const uint8_t*>PyUnicode_DATA(text)
        length[0] = PyUnicode_GET_LENGTH(text)
        return text
    encoded = PyUnicode_AsEncodedString(text, "utf-8", "surrogatepass")
    start[0] = encoded
    length[0] = len(encoded)
    return encoded


cdef class Tokenizer:
    """Number tokens by first appearance, and pass their int32 ids to ``write``.

    Call ``flush`` after the last document. ``offsets`` starts with 0 and holds the
    number of ids up to the end of each finished document.
    """

    cdef Table table
    cdef object write
    cdef int32_t[::1] buffer
    cdef size_t n_buffered
    cdef int64_t n_written
    cdef bytes unfinished
    cdef readonly object offsets

    def __cinit__(self, write, int32_t max_token_length, int32_t max_tokens):
        seed = int.from_bytes(os.urandom(8), "little")
        check(open_table(&self.table, max_token_length, max_tokens, seed))
        self.write = write
        self.buffer = np.empty(BUFFER_SIZE, dtype=np.int32)
        self.unfinished = b""
        self.offsets = array("q", [0])

    def __dealloc__(self):
        close_table(&self.table)

    def add_text(self, text):
        """Add a string as one document, split at white space."""
        cdef const uint8_t* start
        cdef size_t length
        if not isinstance(text, str):
            raise NotAToken(text)
        _owner = view_utf8(text, &start, &length)
        self.split(start, start + length)
        self.end_document()

    def add_lines(self, bytes block not None):
        """Add UTF-8 text in which each line feed ends a document.

        A block may end anywhere between two characters.
        """
        block = self.unfinished + block
        cdef const uint8_t* start = block
        cdef const uint8_t* end = start + len(block)
        cdef const uint8_t* stop
        while True:
            stop = <const uint8_t*>memchr(start, ord("\n"), end - start)
            if stop == NULL:
                break
            self.split(start, stop)
            self.end_document()
            start = stop + 1
        stop = unfinished_token(start, end)
        self.split(start, stop)
        if <size_t>(end - stop) > self.table.max_token_length:
            raise TokenTooLong
        self.unfinished = stop[:end - stop]

    def add_tokens(self, tokens):
        """Add an iterable of strings or integers as one document."""
        cdef const uint8_t* start
        cdef size_t length
        for token in tokens:
            if isinstance(token, str):
                _owner = view_utf8(token, &start, &length)
                self.count(start, length)
            elif isinstance(token, int) and not isinstance(token, bool):
                self.count_integer(token)
            elif isinstance(token, np.integer):
                self.count_integer(int(token))
            else:
                raise NotAToken(token)
        self.end_document()

    cpdef flush(self):
        """Write the buffered ids, and let Python handle a pending Ctrl-C."""
        self.write((<char*>&self.buffer[0])[:self.n_buffered * sizeof(int32_t)])
        self.n_written += self.n_buffered
        self.n_buffered = 0
        PyErr_CheckSignals()

    def counts(self):
        """Return how often each id occurred."""
        cdef size_t i
        result = np.empty(self.table.n_entries, dtype=np.int64)
        cdef int64_t[::1] counts = result
        for i in range(self.table.n_entries):
            counts[i] = self.table.entries[i].count
        return result

    def tokens(self):
        """Return the token of each id, in an object array."""
        cdef size_t i, length
        cdef const char* start
        result = np.empty(self.table.n_entries, dtype=object)
        cdef object[::1] tokens = result
        for i in range(self.table.n_entries):
            start = <const char*>self.table.text + self.table.entries[i].start
            length = entry_length(&self.table, i)
            if length and <uint8_t>start[0] == INTEGER_MARK:
                tokens[i] = int.from_bytes(start[1:length], sys.byteorder, signed=True)
            else:
                tokens[i] = PyUnicode_DecodeUTF8(start, length, "surrogatepass")
            PyErr_CheckSignals()
        return result

    cdef int split(self, const uint8_t* text, const uint8_t* end) except -1:
        cdef int32_t* ids = &self.buffer[0]
        while text < end:
            if self.n_buffered + SPLIT_BATCH > BUFFER_SIZE:
                self.flush()
            check(
                split_text(&self.table, &text, end, ids, &self.n_buffered, BUFFER_SIZE)
            )
        return 0

    cdef int count(self, const uint8_t* token, size_t length) except -1:
        cdef Slot key = token_key(&self.table, token, length, length)
        cdef int32_t token_id = count_token(&self.table, token, length, key)
        check(token_id)
        if self.n_buffered == BUFFER_SIZE:
            self.flush()
        self.buffer[self.n_buffered] = token_id
        self.n_buffered += 1
        return 0

    cdef int count_integer(self, token) except -1:
        cdef int overflow
        cdef int64_t value = PyLong_AsLongLongAndOverflow(token, &overflow)
        cdef uint8_t key[9]
        cdef bytes long_key
        if overflow:
            digits = token.to_bytes(
                token.bit_length() // 8 + 1, sys.byteorder, signed=True
            )
            long_key = bytes([INTEGER_MARK]) + digits
            return self.count(long_key, len(long_key))
        key[0] = INTEGER_MARK
        memcpy(&key[1], &value, 8)
        return self.count(key, 9)

    cdef int end_document(self) except -1:
        self.offsets.append(self.n_written + <int64_t>self.n_buffered)
        return 0
