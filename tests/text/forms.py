"""One small corpus, in every form that must give the same result."""

import bz2
import gzip
import lzma

import numpy as np
import pandas as pd
import polars as pl

from sknce.text import LineCorpus

DOCUMENTS = [
    "the cat sat on the mat",
    "the caf\xe9\xa0is\x0cnot\u2028a\x85cat\x1c",
    "",
    "  a dog\tsat on\x0ba cat \U0001f600 ",
    "the dog is on the mat",
]
TOKENS = [document.split() for document in DOCUMENTS]
TEXT = "\n".join(DOCUMENTS) + "\n"
INDEX = [4, 0, 0, 9, 2]

IN_MEMORY = {
    "tuple": lambda: tuple(DOCUMENTS),
    "generator": lambda: (document for document in DOCUMENTS),
    "dict": lambda: dict(zip("edcba", DOCUMENTS, strict=True)),
    "str array": lambda: np.array(DOCUMENTS),
    "object array": lambda: np.array(DOCUMENTS, dtype=object),
    "column array": lambda: np.array(DOCUMENTS)[:, None],
    "Series": lambda: pd.Series(DOCUMENTS, index=INDEX, dtype=object),
    "string Series": lambda: pd.Series(DOCUMENTS, index=list("edcba"), dtype="string"),
    "category Series": lambda: pd.Series(DOCUMENTS, dtype="category"),
    "DataFrame": lambda: pd.DataFrame({"text": DOCUMENTS}, index=INDEX),
    "polars Series": lambda: pl.Series(DOCUMENTS),
    "polars DataFrame": lambda: pl.DataFrame({"text": DOCUMENTS}),
    "token lists": lambda: TOKENS,
    "token arrays": lambda: [np.array(tokens, dtype=str) for tokens in TOKENS],
    "token generators": lambda: map(iter, TOKENS),
    "token Series": lambda: pd.Series(map(tuple, TOKENS)),
    "token DataFrame": lambda: pd.DataFrame({"tokens": TOKENS}),
    "polars tokens": lambda: pl.DataFrame({"tokens": TOKENS}),
    "strings and tokens": lambda: DOCUMENTS[:2] + TOKENS[2:],
}
FILES = {
    "LF": TEXT.encode(),
    "CRLF": TEXT.replace("\n", "\r\n").encode(),
    "CR": TEXT.replace("\n", "\r").encode(),
    "no final newline": TEXT[:-1].encode(),
    "UTF-8 with a mark": TEXT.encode("utf-8-sig"),
    "UTF-16 LE": f"\ufeff{TEXT}".replace("\n", "\r\n").encode("utf-16-le"),
    "UTF-16 BE": f"\ufeff{TEXT}".encode("utf-16-be"),
    "UTF-32": TEXT.encode("utf-32"),
    "gzip": gzip.compress(TEXT.encode()),
    "gzip of UTF-16": gzip.compress(TEXT.encode("utf-16")),
    "bz2": bz2.compress(TEXT.encode()),
    "xz": lzma.compress(TEXT.encode()),
}
FORMS = [*IN_MEMORY, *FILES]


def make_corpus(form, folder):
    if form in IN_MEMORY:
        return IN_MEMORY[form]()
    return write_corpus(FILES[form], folder)


def write_corpus(data, folder, **options):
    (folder / "corpus").write_bytes(data)
    return LineCorpus(folder / "corpus", **options)
