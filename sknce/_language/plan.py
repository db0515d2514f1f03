"""The training settings that "auto" chooses from the sizes of corpus and network."""

import math
from typing import Any, NamedTuple

import numpy as np

from sknce._language.network import Architecture
from sknce._utils.validation import is_auto

# Each rule runs through these points on logarithmic axes, and is level beyond them.
# The first two go by the number of tokens, the others by tokens per weight.
_BATCH_SIZE = {2e3: 32, 5e4: 256, 5e5: 2048}
_EPOCHS = {1e2: 100, 2e3: 20, 5e4: 6, 1e6: 5, 3e6: 5, 2e7: 1}
_ALPHA_TIMES_STEPS = {0.08: 100, 0.6: 68, 10: 20}
_DROPOUT = {0.08: 0.25, 0.6: 0.15, 2: 0.08, 10: 0.005}
# Words beyond these are too rare for their vectors to add much to overfitting.
_WORDS_THAT_COUNT = 10_000
_HIGHEST_ALPHA = 0.55  # More keeps a tiny corpus from being learned at all.
_TOO_SMALL_TO_WATCH = 2_000
_MOST_HELD_OUT = 10_000


class Plan(NamedTuple):
    """How one call trains."""

    batch_size: int
    max_iter: int
    alpha: float
    dropout: float
    n_held_out: int


def make_plan(
    params: dict[str, Any],
    architecture: Architecture,
    counts: np.ndarray,
    n_positions: int,
) -> Plan:
    """Resolve the estimator's `params` for a corpus of `n_positions` predictions.

    Regularization follows `counts`, which include earlier calls of `partial_fit`.
    """

    def choose(name: str, automatic: Any) -> Any:
        return automatic if is_auto(params[name]) else params[name]

    batch_size = choose("batch_size", round(_follow(_BATCH_SIZE, n_positions)))
    batch_size = min(int(batch_size), n_positions)
    n_seen = int(counts.sum())
    per_weight = n_seen / architecture.n_weights(min(len(counts), _WORDS_THAT_COUNT))
    alpha = _follow(_ALPHA_TIMES_STEPS, per_weight) * batch_size / n_seen

    n_held_out = max(1, round(params["validation_fraction"] * n_positions))
    n_held_out = min(n_held_out, n_positions - 1)
    if is_auto(params["early_stopping"]):
        n_held_out = min(n_held_out, _MOST_HELD_OUT)
    return Plan(
        batch_size,
        int(choose("max_iter", round(_follow(_EPOCHS, n_positions)))),
        float(choose("alpha", min(alpha, _HIGHEST_ALPHA))),
        float(choose("dropout", _follow(_DROPOUT, per_weight))),
        n_held_out * bool(choose("early_stopping", n_positions >= _TOO_SMALL_TO_WATCH)),
    )


def _follow(points: dict[float, Any], x: float) -> float:
    logs = np.log(list(points.items()))
    return math.exp(np.interp(math.log(x), logs[:, 0], logs[:, 1]))
