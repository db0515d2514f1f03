"""Vectors for the runs of tokens that end a context, which add to its context vector.

A small network cannot memorize how thousands of words are spelled, as counts of n-grams
do. These vectors can. They are the direct connections of Mikolov et al. (2011), of low
rank.
"""

import numpy as np

from sknce._language.keyed import Keys, add_rows, find_rows
from sknce._language.spans import Spans
from sknce._language.text import Batch, Positions, Text, Words
from sknce._nn import Gradients, Parameter, RowGradient, SparseRows
from sknce._utils import fields
from sknce._utils.hashing import hash_rows
from sknce._utils.stored import Schema, Stored
from sknce._utils.typing import Floats, Indices

MAX_SIZE = 32
# Most runs are rare, so their vectors need this many times the usual weight decay.
_DECAY = 6.0
_MOST_VALUES = 2**24
_MOST_TOKENS_COUNTED = 2**22
# "auto" considers n-grams only for a text of at least this length, in few tokens.
_FEWEST_POSITIONS, _MOST_TOKENS = 10_000, 500
# The networks learn runs of two tokens well enough by themselves.
_SHORTEST_WORTH_IT, _LONGEST = 3, 8
# A longer run must gain this many nats a token, with this many pseudo-counts.
_LEAST_GAIN, _PRIOR = 1e-3, 4.0


class NGrams(Stored):
    """A vector for each run of the last 2 to `size` tokens that recurs in training."""

    _schema = Schema(
        "LanguageNGrams",
        size=fields.such_that(
            lambda size: type(size) is int and 1 <= size <= MAX_SIZE,
            f"from 1 to {MAX_SIZE}",
        ),
        keys=fields.array(np.uint64, "n_runs?"),
        vectors=Parameter.field("n_runs? width", table=True),
    )

    def __init__(self, size: int, width: int) -> None:
        self.size = size
        self.keys: Keys = np.empty(0, dtype=np.uint64)
        self.vectors = Parameter(np.empty((0, width)), decay=_DECAY, table=True)

    @property
    def parameters(self) -> list[Parameter]:
        """Everything that is trained."""
        return [self.vectors] if len(self.keys) else []

    @staticmethod
    def n_bytes(size: int) -> int:
        """Return the most memory that the vectors and their optimizer take."""
        return 12 * _MOST_VALUES * (size > 1)

    def add_runs(self, text: Text, spans: Spans) -> None:
        """Give vectors to the commonest runs in `spans`, while there is room."""
        if self.size == 1:
            return
        recent = _sample(text, spans, self.size).recent
        keys, counts = np.unique(_hash_runs(recent), return_counts=True)
        counts[np.isin(keys, self.keys)] = 0
        room = _MOST_VALUES // self.vectors.value.shape[1] - len(self.keys)
        chosen = np.argsort(-counts, kind="stable")[: max(room, 0)]
        self.keys = add_rows(self.keys, self.vectors, keys[chosen[counts[chosen] > 1]])

    def forward(
        self, text: Text, positions: Positions, hidden: Floats
    ) -> tuple[Floats, SparseRows | None]:
        """Return `hidden` plus the vectors before `positions`, and which those are."""
        if not len(self.keys):
            return hidden, None
        used = find_rows(self.keys, _hash_runs(text.batch(positions, self.size).recent))
        return hidden + used.times(self.vectors.value), used

    def backward(self, used: SparseRows | None, d_hidden: Floats) -> Gradients:
        """Return the gradient of the vectors."""
        return [] if used is None else [(self.vectors, RowGradient(used, d_hidden))]

    def _check_state(self, check: fields.Check) -> None:
        check.require(self.size > 1 or not len(self.keys), "keys", "empty for size 1")


def choose_size(text: Text, n_tokens: int) -> int:
    """Return the longest run that helps to predict `text`, or 1 if no long run does.

    The judge is an interpolated model of counts, which leaves each token out of the
    counts that predict it.
    """
    if text.n_positions < _FEWEST_POSITIONS or n_tokens > _MOST_TOKENS:
        return 1
    whole = Spans(np.zeros(1, np.int64), np.array([text.n_positions]))
    batch = _sample(text, whole, _LONGEST)
    tokens = np.column_stack([batch.targets, batch.recent])
    probabilities = np.full(len(tokens), 1 / n_tokens)
    best, best_score = 1, -np.inf
    for size in range(_LONGEST + 1):
        runs, continued = tokens[:, 1 : size + 1], tokens[:, : size + 1]
        probabilities = _others(continued) + _PRIOR * probabilities
        probabilities /= _others(runs) + _PRIOR
        if (score := np.log(probabilities).mean()) > best_score + _LEAST_GAIN:
            best, best_score = size, score
    # The vectors still gain from runs that are a little too rare for counts.
    return min(best + 3, _LONGEST) if best >= _SHORTEST_WORTH_IT else 1


def _sample(text: Text, spans: Spans, size: int) -> Batch:
    """Return evenly spaced predictions of `spans`: all, unless they are very many."""
    step = -(-spans.n_rows * size // _MOST_TOKENS_COUNTED)
    return text.batch(spans.positions(slice(None, None, step)), size)


def _hash_runs(recent: Words) -> Keys:
    sizes = range(2, recent.shape[1] + 1)
    return np.column_stack([hash_rows(recent[:, :size]) for size in sizes])


def _others(rows: Words) -> Indices:
    """Return how many other rows equal each row."""
    _, which, counts = np.unique(
        hash_rows(rows), return_inverse=True, return_counts=True
    )
    return counts[which] - 1
