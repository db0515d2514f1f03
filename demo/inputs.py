"""Choose the demo's data, and say which part of it is used."""

from pathlib import Path

import pandas as pd
from sklearn.datasets import load_breast_cancer

from demo.table import read_table
from sknce.datasets import load_python_reference
from sknce.text import LineCorpus

MAX_LINES, MIN_ROWS, MAX_ROWS, MAX_COLUMNS = 50_000, 10, 2_000, 100
MIN_WORDS, MAX_WORDS, MAX_DOCUMENT = 20, 50_000, 200
_TO_BE_QUICK = "To be quick, the demo uses only"


def load_table(path: Path | None) -> pd.DataFrame:
    """Return the user's table, with its text and gaps, or one from scikit-learn."""
    if path is None:
        tumours = load_breast_cancer(as_frame=True)
        diagnosis = tumours.target_names[tumours.target]
        table = tumours.data.iloc[:, :5].assign(diagnosis=diagnosis)
        print(
            f"Table: 5 measures and the diagnosis of {len(table)} breast tumours, from "
            "scikit-learn"
        )
        return table
    table, notes = read_table(path, MAX_LINES, MAX_COLUMNS)
    print(f"Table: {path}, {len(table):,} rows of {', '.join(map(repr, table))}")
    for note in notes:
        print(f"  {note}")
    if len(table) < MIN_ROWS:
        raise ValueError(
            f"{path} has {len(table)} usable rows, and a search needs {MIN_ROWS}."
        )
    if len(table) > MAX_ROWS:
        print(f"  {_TO_BE_QUICK} {MAX_ROWS:,} of these rows, chosen at random.")
        table = table.sample(MAX_ROWS, random_state=0)
    return table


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
