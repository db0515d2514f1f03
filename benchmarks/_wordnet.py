"""Validation tasks for word vectors, made from WordNet (Miller 1995).

They stand in for the analogies and similarity ratings, which have no validation part,
when settings are chosen. No question or pair of those sets is used here.
"""

from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from _word_quality import analogy_accuracy, read_rows, unit_rows
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score

FOLDER = Path("/usr/share/wordnet")  # Debian's package wordnet-base.
COMMON = range(100, 15_000)
ENDINGS = {"noun": ["s"], "verb": ["s", "ed", "ing"], "adj": ["ly"]}
QUESTIONS_PER_ENDING = 6000


class Sense(NamedTuple):
    words: list[str]
    near: list[str]  # The offsets of broader and of similar senses.
    gloss: list[str]


def entries(name: str) -> Iterator[tuple[list[str], str]]:
    for line in (FOLDER / name).read_text().lower().splitlines():
        if not line.startswith(" "):
            fields, _, gloss = line.partition("|")
            yield fields.split(), gloss.partition('"')[0]


def first_senses(part: str) -> tuple[dict[str, Sense], dict[str, Sense]]:
    """Return the commonest sense of each word, and all senses by offset."""
    senses = {}
    for fields, gloss in entries(f"data.{part}"):
        words = fields[4 : 4 + 2 * int(fields[3], 16) : 2]
        near = [fields[i + 1] for i, x in enumerate(fields) if x in ("@", "&")]
        senses[fields[0]] = Sense(words, near, gloss.replace(";", " ").split())
    index = entries(f"index.{part}")
    return {x[0]: senses[x[-int(x[2])]] for x, _ in index}, senses


def wordnet_quality(
    tokens: Sequence[str], vectors: NDArray, data: Path
) -> dict[str, float]:
    """Score inflections, and whether like words are nearer than related ones."""
    index = {tokens[row]: row for row in COMMON}
    tests = [row for path in (data / "wordsim").iterdir() for row in read_rows(path)]
    tested = {pair for row in tests for pair in product(row, repeat=2)}
    rng, alike, related, questions = np.random.default_rng(0), set(), set(), []
    for part, endings in ENDINGS.items():
        first, senses = first_senses(part)
        words = {word: first[word] for word in index if word in first}
        for word, sense in words.items():
            near = [sense, *(senses[offset] for offset in sense.near)]
            alike |= {(word, x) for each in near for x in each.words if x in words}
            related |= {(word, x) for x in sense.gloss if x in words}
        for ending in endings:
            forms = [(x, x + ending) for x in words if x + ending in index]
            forms = [[index[x] for x in pair] for pair in forms if pair not in tested]
            drawn = rng.choice(forms, (QUESTIONS_PER_ENDING, 2)).reshape(-1, 4)
            questions.append(drawn[drawn[:, 0] != drawn[:, 2]])

    unit = unit_rows(vectors)
    groups = [
        np.array([(index[a], index[b]) for a, b in sorted(pairs - tested) if a != b])
        for pairs in (alike, related - alike)
    ]
    groups.append(rng.permuted(groups[1], axis=0))
    like, akin, chance = ((unit[x[:, 0]] * unit[x[:, 1]]).sum(axis=1) for x in groups)

    def area(higher: NDArray, lower: NDArray) -> float:
        truth = np.repeat([1, 0], [len(higher), len(lower)])
        return roc_auc_score(truth, np.concatenate([higher, lower]))

    return {
        "inflections": analogy_accuracy(unit, np.concatenate(questions)),
        "alike over related": area(like, akin),
        "alike over chance": area(like, chance),
        "related over chance": area(akin, chance),
    }
