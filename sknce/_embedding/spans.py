"""Cutting a corpus into spans of equal work, whatever the lengths of its documents."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

# Work is counted in multiplications of an input value by an output value. This much
# takes some tens of milliseconds: 50,000 tokens of CBOW with the default settings.
SPAN_WORK = 1.3e8
_ROW_OVERHEAD = 32  # What handling a row costs, in components.
_MIN_SPANS = 64  # Enough to shuffle, to share out and to hold some out.
_MAX_SPANS = 2**20
_MIN_SPAN_TOKENS = 16

#: Tokens, the offsets of their documents, and the range of them that are centres.
Span = tuple[NDArray[np.int32], NDArray[np.int64], int, int]


@dataclass(frozen=True)
class Windows:
    """The shape of the problem in each window."""

    is_cbow: bool
    window: int | None
    k: int
    n_components: int

    def reach(self, n_tokens: int) -> int:
        """Return how far context extends to each side in a corpus of this size."""
        return n_tokens if self.window is None else min(self.window, n_tokens)

    def work_per_token(self, lengths: NDArray[np.int64]) -> NDArray[np.float64]:
        """Estimate the work for one centre, in documents of these lengths."""
        work = np.clip(lengths - 1.0, 1, self.reach(int(lengths.max())) + 1)
        if self.is_cbow:
            work += 2.0 * (self.k + 1)
        else:
            work *= self.k + 1.0
        work *= self.n_components + _ROW_OVERHEAD
        return work


@dataclass(frozen=True)
class SpanPlan:
    """Each row of `spans` is a range of positions, the centres of its windows.

    A span may begin or end inside a document. Windows reach across its ends.
    """

    windows: Windows
    spans: NDArray[np.int64]
    n_tokens: int
    mean_work: float
    work_of_heaviest_token: float

    def split(self, fraction: float, rng: np.random.Generator) -> tuple[Self, Self]:
        """Return a plan to train on, and one with a random `fraction` of the spans."""
        if len(self.spans) < 2:
            raise ValueError(
                f"A corpus of {self.n_tokens} tokens is too short to hold some out. "
                "Pass more text, or use early_stopping=False."
            )
        n_held = min(max(round(fraction * len(self.spans)), 1), len(self.spans) - 1)
        held, rest = np.split(rng.permutation(self.spans), [n_held])
        return replace(self, spans=rest), replace(self, spans=held)


def plan_spans(offsets: NDArray[np.int64], windows: Windows) -> SpanPlan:
    """Cut the documents that `offsets` mark into spans."""
    n_tokens = int(offsets[-1])
    lengths = np.diff(offsets)
    work = windows.work_per_token(lengths)
    heaviest = float(work.max())
    work *= lengths
    work = np.cumsum(np.concatenate([[0], work]))

    at_least = min(_MIN_SPANS, n_tokens // _MIN_SPAN_TOKENS)
    wanted = max(np.ceil(work[-1] / SPAN_WORK), at_least)
    n_spans = int(max(1, min(wanted, n_tokens, _MAX_SPANS)))
    mean_work = float(work[-1] / n_spans)
    cuts = np.interp(np.arange(1, n_spans) * mean_work, work, offsets)
    bounds = np.concatenate([[0], cuts.astype(np.int64), [n_tokens]])
    spans = np.column_stack([bounds[:-1], bounds[1:]])
    return SpanPlan(windows, spans[np.diff(bounds) > 0], n_tokens, mean_work, heaviest)
