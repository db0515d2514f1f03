"""The training settings that "auto" chooses from the sizes of corpus and network."""

from typing import TYPE_CHECKING, NamedTuple

from sknce._language.architecture import FULL_UNITS, Architecture
from sknce._training import Rule, or_auto
from sknce._utils.validation import is_auto

if TYPE_CHECKING:
    from sknce._language.estimator import NCELanguageModel


class _Recipe(NamedTuple):
    """How one architecture trains."""

    k: int
    #: By the number of tokens.
    batch_size: Rule
    max_iter: Rule
    #: By the number of tokens for each weight of the network.
    alpha_times_steps: Rule
    dropout: Rule
    #: The highest automatic alpha. With more, a tiny corpus is not learned at all.
    highest_alpha: float
    beta2: float
    max_norm: float | None


_RECIPES = {
    "feedforward": _Recipe(
        k=256,
        batch_size=Rule({2e3: 32, 5e4: 256, 5e5: 2048}),
        max_iter=Rule({1e2: 100, 2e3: 20, 2e4: 6, 5e4: 6, 1e6: 5, 3e6: 5, 2e7: 1}),
        alpha_times_steps=Rule({0.08: 100, 0.6: 68, 10: 20}),
        dropout=Rule({0.08: 0.25, 0.6: 0.15, 2: 0.08, 10: 0.005}),
        highest_alpha=0.55,
        beta2=0.999,
        max_norm=None,
    ),
    "lstm": _Recipe(
        k=1024,
        batch_size=Rule({5e3: 64, 5e4: 384, 5e5: 1408}),
        max_iter=Rule({1e2: 200, 2e3: 20, 5e4: 6, 5e5: 13, 1e6: 13, 2e6: 8, 3e7: 1}),
        alpha_times_steps=Rule({0.32: 100, 10: 20}),
        dropout=Rule({0.03: 0.35, 0.32: 0.25, 2: 0.1, 10: 0.005}),
        highest_alpha=0.55,
        beta2=0.99,
        max_norm=1.0,
    ),
}
# Only this many word vectors count as weights. The rest belong to words so rare that
# they add little to overfitting.
_WORDS_THAT_COUNT = 10_000
_TOO_SMALL_TO_WATCH = 2_000
_MOST_HELD_OUT = 10_000
_FEWEST_POOLED_DRAWS = 256


class Plan(NamedTuple):
    """How one call trains."""

    batch_size: int
    max_iter: int
    alpha: float
    dropout: float
    n_held_out: int
    k: int
    #: Whether all the predictions of a thread's batch share their noise words.
    pools_draws: bool
    #: Adam's decay of squared gradients, and the length at which a gradient is clipped.
    beta2: float
    max_norm: float | None


def make_plan(
    model: "NCELanguageModel", shape: Architecture, n_positions: int, is_partial: bool
) -> Plan:
    """Resolve the `model`'s parameters for a corpus of `n_positions` predictions.

    Regularization follows its counts, which include earlier calls of `partial_fit`.
    """
    recipe, counts = _RECIPES[shape.name], model.token_counts_
    batch_size = recipe.batch_size.count(model.batch_size, n_positions)
    batch_size = min(batch_size, n_positions)
    n_seen = int(counts.sum())
    per_weight = n_seen / shape.n_weights(min(len(counts), _WORDS_THAT_COUNT))
    alpha = recipe.alpha_times_steps.at(per_weight) * batch_size / n_seen
    dropout = recipe.dropout.at(per_weight)
    if is_auto(model.hidden_layer_sizes):  # A narrower layer has fewer units to spare.
        dropout *= min(1, sum(shape.hidden_layer_sizes) / FULL_UNITS) ** 0.5

    n_held_out = max(1, round(model.validation_fraction * n_positions))
    n_held_out = min(n_held_out, n_positions - 1)
    if is_auto(model.early_stopping):
        n_held_out = min(n_held_out, _MOST_HELD_OUT)
    watches = or_auto(model.early_stopping, n_positions >= _TOO_SMALL_TO_WATCH)
    # Pooling pays where many draws repeat, and a few draws would be too noisy to share.
    k = recipe.k if is_auto(model.k) else int(model.k)
    repeats = shape.name == "lstm" or k >= len(counts)
    return Plan(
        batch_size,
        1 if is_partial else recipe.max_iter.count(model.max_iter, n_positions),
        or_auto(model.alpha, min(alpha, recipe.highest_alpha)),
        or_auto(model.dropout, dropout),
        n_held_out if watches and not is_partial else 0,
        k,
        repeats and k >= _FEWEST_POOLED_DRAWS,
        recipe.beta2,
        recipe.max_norm,
    )
