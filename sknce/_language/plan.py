"""The training settings that "auto" chooses from the sizes of corpus and network."""

from typing import Any, NamedTuple

from sknce._language.network import Architecture
from sknce._training import Rule, or_auto
from sknce._utils.validation import is_auto
from sknce.text.vocabulary import Counts

# By the number of tokens.
_BATCH_SIZE = Rule({2e3: 32, 5e4: 256, 5e5: 2048})
_EPOCHS = Rule({1e2: 100, 2e3: 20, 5e4: 6, 1e6: 5, 3e6: 5, 2e7: 1})
# By the number of tokens for each weight of the network.
_ALPHA_TIMES_STEPS = Rule({0.08: 100, 0.6: 68, 10: 20})
_DROPOUT = Rule({0.08: 0.25, 0.6: 0.15, 2: 0.08, 10: 0.005})
# Only this many word vectors count as weights. The rest belong to words so rare that
# they add little to overfitting.
_WORDS_THAT_COUNT = 10_000
_HIGHEST_ALPHA = 0.55  # With more weight decay, a tiny corpus is not learned at all.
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
    counts: Counts,
    n_positions: int,
) -> Plan:
    """Resolve the estimator's `params` for a corpus of `n_positions` predictions.

    Regularization follows `counts`, which include earlier calls of `partial_fit`.
    """
    batch_size = min(_BATCH_SIZE.count(params["batch_size"], n_positions), n_positions)
    n_seen = int(counts.sum())
    per_weight = n_seen / architecture.n_weights(min(len(counts), _WORDS_THAT_COUNT))
    alpha = _ALPHA_TIMES_STEPS.at(per_weight) * batch_size / n_seen

    n_held_out = max(1, round(params["validation_fraction"] * n_positions))
    n_held_out = min(n_held_out, n_positions - 1)
    if is_auto(params["early_stopping"]):
        n_held_out = min(n_held_out, _MOST_HELD_OUT)
    watches = or_auto(params["early_stopping"], n_positions >= _TOO_SMALL_TO_WATCH)
    return Plan(
        batch_size,
        _EPOCHS.count(params["max_iter"], n_positions),
        or_auto(params["alpha"], min(alpha, _HIGHEST_ALPHA)),
        or_auto(params["dropout"], _DROPOUT.at(per_weight)),
        n_held_out if watches else 0,
    )
