"""The corpora, and analogies and similarity ratings to score word vectors on."""

import lzma
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.stats import spearmanr

ANALOGY_WORDS = 30_000
WORK = Path(__file__).parent.parent / "build" / "benchmarks"


def unpacked(data: Path, name: str) -> Path:
    path = WORK / name
    if not path.exists():
        WORK.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".part")
        partial.write_bytes(lzma.decompress((data / f"text/{name}.xz").read_bytes()))
        partial.rename(path)
    return path


def enwiki(data: Path) -> Path:
    return unpacked(data, "enwiki.train.txt")


def read_rows(path: Path) -> list[list[str]]:
    lines = path.read_text(encoding="utf-8").lower().splitlines()
    if path.suffix == ".csv":
        return [line.split(",") for line in lines[1:]]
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


def rating_correlation(look_up: Callable[[str], NDArray | None], path: Path) -> float:
    """Leave out the pairs with a word for which `look_up` gives None."""
    cosines, ratings = [], []
    for *words, rating in read_rows(path):
        a, b = map(look_up, words)
        if a is not None and b is not None:
            cosines.append(a @ b / (np.linalg.norm(a) * np.linalg.norm(b) or 1))
            ratings.append(float(rating))
    return spearmanr(cosines, ratings).statistic


def word_quality(
    tokens: Sequence[str], vectors: NDArray, data: Path
) -> dict[str, float]:
    """Score vectors whose `tokens` come by falling count, by gensim's rules."""
    index = {token: row for row, token in enumerate(tokens)}
    unit, folder = unit_rows(vectors), data / "wordsim"
    look_up = dict(zip(tokens, unit, strict=True)).get
    questions = read_rows(folder / "questions-words.txt")
    rows = np.array([[index.get(x, ANALOGY_WORDS) for x in each] for each in questions])
    return {
        "analogies": analogy_accuracy(unit, rows),
        "WordSim-353": rating_correlation(look_up, folder / "wordsim353.tsv"),
        "SimLex-999": rating_correlation(look_up, folder / "simlex999.txt"),
        "MEN": rating_correlation(look_up, folder / "men.csv"),
        "Rare Words": rating_correlation(look_up, folder / "rare_words.csv"),
    }
