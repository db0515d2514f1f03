"""Choose the demo's data, and say which part of it is used."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sklearn.datasets import load_breast_cancer

from demo.table import read_table
from sknce.datasets import load_python_reference
from sknce.text import LineCorpus

MAX_LINES, MIN_ROWS, MAX_ROWS, MAX_COLUMNS = 50_000, 10, 2_000, 20
MIN_WORDS, MAX_WORDS, MAX_DOCUMENT = 20, 50_000, 200
_TO_BE_QUICK = "To be quick, the demo uses only"


def load_table(path: Path | None) -> NDArray[np.float64]:
    """Return the rows of the user's table, or of one that scikit-learn ships."""
    if path is None:
        rows = load_breast_cancer().data[:, :5]
        print(f"Table: 5 measures of {len(rows)} breast tumours, from scikit-learn")
        return rows
    rows, names, notes = read_table(path, MAX_LINES, MAX_COLUMNS)
    print(f"Table: {path}, {len(rows):,} rows of {', '.join(map(repr, names))}")
    for note in notes:
        print(f"  {note}")
    if len(rows) < MIN_ROWS:
        raise ValueError(
            f"{path} has {len(rows)} complete rows of numbers, and a search needs "
            f"{MIN_ROWS} or more."
        )
    if len(rows) > MAX_ROWS:
        print(f"  {_TO_BE_QUICK} {MAX_ROWS:,} of these rows, chosen at random.")
        rows = np.random.default_rng(0).choice(rows, MAX_ROWS, replace=False)
    return rows


def load_text(path: Path | None) -> list[list[str]]:
    """Return the documents of the user's text, or of Python's language reference."""
    lines = load_python_reference() if path is None else LineCorpus(path)
    documents: list[list[str]] = []
    room, notes = MAX_WORDS, []
    for line in lines:
        words = line.split(maxsplit=room)
        if words[:room]:
            documents.append(words[:room])
        if len(words) > room:
            notes.append(f"{_TO_BE_QUICK} the first {MAX_WORDS:,} words.")
            break
        room -= len(words)

    n_words = sum(map(len, documents))
    name = path or "Python's language reference"
    print(f"Text: {name}, {n_words:,} words in {len(documents):,} lines")
    if n_words < MIN_WORDS:
        raise ValueError(
            f"{path} has {n_words} words, and a search needs {MIN_WORDS} or more."
        )
    length = min(MAX_DOCUMENT, n_words // 4)
    if path is not None and max(map(len, documents)) > length:
        notes.append(f"Lines are split every {length} words, to make even folds.")
    for note in notes:
        print(f"  {note}")
    return [
        words[start : start + length]
        for words in documents
        for start in range(0, len(words), length)
    ]
