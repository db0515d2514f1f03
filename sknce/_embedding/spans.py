"""Cutting a corpus into spans of equal work, whatever the lengths of its documents."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

# The work of one span, counted in multiplications of an input value by an output
# value. It takes some tens of milliseconds, and is 50,000 tokens of default CBOW.
SPAN_WORK = 1.3e8
_ROW_OVERHEAD = 32  # Fetching a row costs as much as this many more components.
_USUAL_K = 5
_MIN_SPANS = 64  # Even a small corpus is shuffled, and has spans to hold out.
_MAX_SPANS = 2**20
_MIN_SPAN_TOKENS = 16


@dataclass(frozen=True)
class Windows:
    """The settings that decide the work of training on one window."""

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

    def subdivide(self, n_parts: int) -> "SpanPlan":
        """Return the plan with each span cut into `n_parts` of equal length."""
        starts, stops = self.spans.T
        cuts = np.linspace(starts, stops, n_parts + 1).astype(np.int64)
        bounds = np.unique(cuts)
        spans = np.column_stack([bounds[:-1], bounds[1:]])
        return replace(self, spans=spans, mean_work=self.mean_work / n_parts)


def plan_spans(offsets: NDArray[np.int64], windows: Windows) -> SpanPlan:
    """Cut the documents that `offsets` mark into spans.

    The cuts ignore `k`, so that it changes neither the hold-out nor the order.
    """
    n_tokens, lengths = int(offsets[-1]), np.diff(offsets)
    real = windows.work_per_token(lengths)
    total, heaviest = float((real * lengths).sum()), float(real.max())
    work = replace(windows, k=_USUAL_K).work_per_token(lengths) * lengths
    work = np.cumsum(np.concatenate([[0], work]))

    at_least = min(_MIN_SPANS, n_tokens // _MIN_SPAN_TOKENS)
    wanted = max(np.ceil(work[-1] / SPAN_WORK), at_least)
    n_spans = int(max(1, min(wanted, n_tokens, _MAX_SPANS)))
    cuts = np.interp(np.arange(1, n_spans) * (work[-1] / n_spans), work, offsets)
    bounds = np.unique(np.concatenate([[0], cuts.astype(np.int64), [n_tokens]]))
    spans = np.column_stack([bounds[:-1], bounds[1:]])
    return SpanPlan(windows, spans, n_tokens, total / n_spans, heaviest)
