"""Analogies and similarity ratings, scored by the rules of gensim's evaluators."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.stats import spearmanr

ANALOGY_WORDS = 30_000


def read_rows(path: Path) -> list[list[str]]:
    lines = path.read_text(encoding="utf-8").lower().splitlines()
    return [line.split() for line in lines if line and line[0] not in "#:"]


def unit_rows(vectors: NDArray) -> NDArray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def analogy_accuracy(unit: NDArray, rows: NDArray) -> float:
    """Ask only the questions whose four words are among the commonest."""
    rows = rows[rows.max(axis=1) < ANALOGY_WORDS]
    n_right = 0
    for batch in np.array_split(rows, max(1, len(rows) // 256)):
        a, b, c, answer = batch.T
        cosines = (unit[b] - unit[a] + unit[c]) @ unit[:ANALOGY_WORDS].T
        np.put_along_axis(cosines, batch[:, :3], -np.inf, axis=1)
        n_right += np.sum(cosines.argmax(axis=1) == answer)
    return n_right / len(rows)


def rating_correlation(index: dict[str, int], unit: NDArray, path: Path) -> float:
    known = [row for row in read_rows(path) if row[0] in index and row[1] in index]
    cosines = [unit[index[a]] @ unit[index[b]] for a, b, _ in known]
    return spearmanr(cosines, [float(rating) for *_, rating in known]).statistic


def word_quality(
    tokens: Sequence[str], vectors: NDArray, data: Path
) -> dict[str, float]:
    """Score vectors whose `tokens` come by falling count."""
    index = {token: row for row, token in enumerate(tokens)}
    unit, folder = unit_rows(vectors), data / "wordsim"
    questions = read_rows(folder / "questions-words.txt")
    rows = np.array([[index.get(x, ANALOGY_WORDS) for x in each] for each in questions])
    return {
        "analogies": analogy_accuracy(unit, rows),
        "WordSim-353": rating_correlation(index, unit, folder / "wordsim353.tsv"),
        "SimLex-999": rating_correlation(index, unit, folder / "simlex999.txt"),
    }
