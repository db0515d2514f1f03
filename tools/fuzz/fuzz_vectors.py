"""Any file either gives vectors that survive being written again, or a ValueError."""

import bz2
import gzip
import lzma

import numpy as np
from harness import SCRATCH, check_refusal, instrumented, main

with instrumented():
    from sknce._embedding import word2vec_parser
    from sknce._embedding.word2vec import read_word2vec, write_word2vec

ENCODINGS = ("utf-8", "latin-1", "utf-16", "shift_jis")
READING = ({}, {"limit": 2}, {"errors": "replace"}, {"header": False})


def check(data):
    if not data:
        return
    SCRATCH.write_bytes(data[1:])
    word2vec_parser.BLOCK_SIZE = 2**20 if data[0] & 4 else 24
    limits = {"max_dimensions": 4, "max_token_length": 9, "max_distinct_tokens": 3}
    options = {**(limits if data[0] & 8 else {}), **READING[data[0] >> 6]}
    try:
        tokens, vectors = read_word2vec(SCRATCH, ENCODINGS[data[0] & 3], **options)
    except ValueError as error:
        return check_refusal(error)
    assert vectors.dtype == np.float32
    assert np.isfinite(vectors).all()
    assert len(set(tokens)) == len(tokens) == len(vectors) > 0
    assert len(tokens) <= options.get("limit", len(tokens))
    if all(tokens) and data[0] & 16:
        binary = bool(data[0] & 32)
        write_word2vec(SCRATCH, tokens, vectors, binary)
        word2vec_parser.BLOCK_SIZE = 2**20
        again = read_word2vec(SCRATCH, binary=binary)
        assert again[0].tolist() == tokens.tolist()
        assert again[1].tobytes() == vectors.tobytes()


def seeds():
    rows = "the 0.5000 -1.2500 3e-2\ncaf\xe9 1 2 3 \r\nthe 0 0 0\n\n"
    row = np.array([0.1, -2, 3], "<f4").tobytes()
    files = [
        rows.encode(),
        f"3 3\n{rows}".encode("utf-8-sig"),
        rows.encode("utf-16"),
        b"2 3\na %b\nb %b\n" % (row, row),
        b"2 3\na %bb %b" % (row, row),
    ]
    files += [module.compress(files[0]) for module in (gzip, bz2, lzma)]
    return [
        bytes([options]) + file for file in files for options in (4, 8, 52, 68, 132)
    ]


main(check, seeds())
