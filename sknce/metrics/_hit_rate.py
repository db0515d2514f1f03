"""Whether a document's last token is among a model's first guesses, and how early."""

from collections.abc import Callable
from functools import partial, wraps
from itertools import pairwise
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from sknce._tables.checking import check_weights
from sknce._utils.validation import check_flag, check_int
from sknce._utils.wrappers import unwrap
from sknce.metrics._scorer import Scorer, routable, weighted_mean
from sknce.text.encoding import encode

_Factory = TypeVar("_Factory", bound=Callable[..., Scorer])


def _scores_by_itself(factory: _Factory) -> _Factory:
    """Let a function that makes scorers stand for its default one, as ``scoring``."""

    @wraps(factory)
    def make_or_score(*args: Any, **kwargs: Any) -> Any:
        is_scoring = len(args) > 1 and hasattr(args[0], "get_params")
        return (factory() if is_scoring else factory)(*args, **kwargs)

    return cast(_Factory, routable(make_or_score))


@_scores_by_itself
def hit_rate_scorer(
    n: int = 10, *, context_size: int | None = None, exclude_seen: bool = False
) -> Scorer:
    """Make a scorer of next-token guesses, for the embedder and the language model.

    The score is the share of documents whose last token is among the `n` that the
    model's ``predict_top`` gives for the tokens before it. A last token that the model
    does not know is a miss, so a smaller vocabulary gains nothing. Documents of fewer
    than two tokens are left out. ``scoring=hit_rate_scorer``, without the call, uses
    the defaults.

    Parameters
    ----------
    n : int, default=10
        The number of guesses for each document.
    context_size : int, default=None
        How many of the tokens before the last one the model is shown. By default, all.
    exclude_seen : bool, default=False
        Whether to leave the tokens that the model is shown out of its guesses, as when
        recommending products that a customer has not bought yet.

    Returns
    -------
    scorer : callable
        Pass it as ``scoring``, or call ``scorer(estimator, X)``. It takes one
        ``sample_weight`` for each document. In a pipeline, the tokens are those that
        reach the last step. Your own estimator can be scored too, if it has
        ``predict_top(X, n, exclude_seen=...)``.

    Examples
    --------
    >>> from sknce import NegativeSamplingEmbedder
    >>> from sknce.metrics import hit_rate_scorer
    >>> baskets = ["tea milk", "chips salsa", "pen paper"] * 50
    >>> model = NegativeSamplingEmbedder(8, random_state=0).fit(baskets)
    >>> scorer = hit_rate_scorer(1, exclude_seen=True)
    >>> scorer(model, ["tea milk", "pen ink"])
    0.5
    """
    return _make_scorer("hit_rate_scorer", n, context_size, exclude_seen, False)


@_scores_by_itself
def ndcg_scorer(
    n: int = 10, *, context_size: int | None = None, exclude_seen: bool = False
) -> Scorer:
    """Make a scorer like :func:`hit_rate_scorer` that prefers an early right guess.

    A document whose last token is guess number r earns ``1 / log2(r + 1)``, and a miss
    earns 0. The mean over documents is the normalized discounted cumulative gain (NDCG)
    at `n`. ``scoring=ndcg_scorer``, without the call, uses the defaults.

    Parameters
    ----------
    n : int, default=10
        The number of guesses for each document.
    context_size : int, default=None
        How many of the tokens before the last one the model is shown. By default, all.
    exclude_seen : bool, default=False
        Whether to leave the tokens that the model is shown out of its guesses.

    Returns
    -------
    scorer : callable
        It is used as that of :func:`hit_rate_scorer` is.

    References
    ----------
    Jarvelin and Kekalainen (2002). Cumulated gain-based evaluation of IR techniques.

    Examples
    --------
    >>> from sknce import NegativeSamplingEmbedder
    >>> from sknce.metrics import ndcg_scorer
    >>> baskets = ["tea milk"] * 90 + ["tea lemon"] * 30
    >>> model = NegativeSamplingEmbedder(8, random_state=0).fit(baskets)
    >>> round(ndcg_scorer(2)(model, ["tea lemon"]), 2)  # the second guess
    0.63
    """
    return _make_scorer("ndcg_scorer", n, context_size, exclude_seen, True)


def _make_scorer(
    name: str, n: int, context_size: int | None, exclude_seen: bool, discounted: bool
) -> Scorer:
    check_int("n", n)
    check_flag("exclude_seen", exclude_seen)
    if context_size is not None:
        check_int("context_size", context_size)
    return Scorer(
        partial(_hit_rate, n, context_size, exclude_seen, discounted=discounted),
        f"{name}({n}, {context_size=}, {exclude_seen=})",
    )


def _hit_rate(
    n: int,
    context_size: int | None,
    exclude_seen: bool,
    estimator: Any,
    X: Any,
    y: object,
    *,
    sample_weight: ArrayLike | None,
    discounted: bool = False,
) -> float:
    model, X = unwrap(estimator, X)
    if not hasattr(model, "predict_top") or hasattr(model, "classes_"):
        raise TypeError(
            "This scorer needs a NegativeSamplingEmbedder, an NCELanguageModel or "
            "another estimator of tokens with predict_top, or a pipeline that ends in "
            f"one, got {type(model).__name__}. For a classifier, use "
            "scoring='top_k_accuracy'."
        )
    corpus = encode(X, tokenizer=getattr(model, "tokenizer", None))
    weights = check_weights(sample_weight, corpus.n_documents)
    is_scored = np.diff(corpus.offsets) >= 2
    if not is_scored.any():
        raise ValueError(
            "No document of X has two tokens, so there is no last token to guess from "
            "an earlier one. Score longer documents."
        )
    contexts = []
    for start, stop in pairwise(corpus.offsets.tolist()):
        if stop - start >= 2:
            first = max(start, stop - 1 - (context_size or stop))
            contexts.append(corpus.tokens[corpus.ids[first : stop - 1]].tolist())
    answers = corpus.tokens[corpus.ids[corpus.offsets[1:][is_scored] - 1]]
    guesses = model.predict_top(contexts, n, exclude_seen=exclude_seen)
    gains = np.asarray(guesses, dtype=object) == answers[:, None]
    if discounted:
        gains = gains / np.log2(np.arange(gains.shape[1]) + 2)
    gains = gains.max(axis=1, initial=0)
    return weighted_mean(gains, None if weights is None else weights[is_scored])
