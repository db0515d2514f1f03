"""The training settings that "auto" chooses from the size of the corpus."""

import math
from typing import Any, NamedTuple

import numpy as np

from sknce._validation import is_auto

_TOO_SMALL_TO_WATCH = 2_000
_MOST_HELD_OUT = 10_000


class Plan(NamedTuple):
    """How one call trains."""

    batch_size: int
    max_iter: int
    alpha: float
    dropout: float
    n_held_out: int


def make_plan(params: dict[str, Any], n_positions: int, n_seen: int) -> Plan:
    """Resolve the estimator's `params` for a corpus of `n_positions` predictions.

    Regularization follows `n_seen`, which also counts earlier calls of `partial_fit`.
    """

    def choose(name: str, automatic: Any) -> Any:
        return automatic if is_auto(params[name]) else params[name]

    def by_size(n: int, table: dict[float, float]) -> float:
        logs = np.log(list(table.items()))
        return math.exp(np.interp(math.log(n), logs[:, 0], logs[:, 1]))

    batch_size = by_size(n_positions, {2e3: 64, 5e4: 512, 5e5: 2048})
    batch_size = min(int(choose("batch_size", round(batch_size))), n_positions)
    max_iter = by_size(n_positions, {2e2: 100, 2e3: 20, 5e4: 7, 1e6: 5, 3e6: 5, 2e7: 1})
    alpha = by_size(n_seen, {5e4: 1.0, 1e6: 0.15, 2e7: 0.01})
    dropout = by_size(n_seen, {5e4: 0.25, 1e6: 0.15, 2e7: 0.02})

    n_held_out = max(1, round(params["validation_fraction"] * n_positions))
    n_held_out = min(n_held_out, n_positions - 1)
    if is_auto(params["early_stopping"]):
        n_held_out = min(n_held_out, _MOST_HELD_OUT)
    return Plan(
        batch_size,
        int(choose("max_iter", round(max_iter))),
        float(choose("alpha", alpha)),
        float(choose("dropout", dropout)),
        n_held_out * bool(choose("early_stopping", n_positions >= _TOO_SMALL_TO_WATCH)),
    )
