"""How often a document's last token is among a model's first guesses."""

from functools import partial
from inspect import signature
from itertools import islice, pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sknce._base import BaseTextNCE
from sknce._tables.checking import check_weights
from sknce._utils.validation import check_flag, check_int
from sknce._utils.wrappers import unwrap
from sknce.metrics._scorer import Scorer, weighted_mean
from sknce.text.encoding import encode
from sknce.text.vocabulary import Token


def hit_rate_scorer(
    n: int = 10, *, context_size: int | None = None, exclude_seen: bool = False
) -> Scorer:
    """Make a scorer of next-token guesses, for the embedder and the language model.

    The score is the share of documents whose last token is among the `n` that the
    model's ``predict_top`` gives for the tokens before it. A last token that the model
    does not know is a miss, so a smaller vocabulary gains nothing. Documents of fewer
    than two tokens are left out.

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
        reach the last step.

    Examples
    --------
    >>> from sknce import NegativeSamplingEmbedder
    >>> from sknce.metrics import hit_rate_scorer
    >>> baskets = ["tea milk", "chips salsa", "pen paper"] * 50
    >>> model = NegativeSamplingEmbedder(8, subsample=0, max_iter=20, random_state=0)
    >>> scorer = hit_rate_scorer(1, exclude_seen=True)
    >>> scorer(model.fit(baskets), ["tea milk", "pen ink"])
    0.5
    """
    check_int("n", n)
    check_flag("exclude_seen", exclude_seen)
    if context_size is not None:
        check_int("context_size", context_size)
    name = f"hit_rate_scorer({n}, {context_size=}, {exclude_seen=})"
    return Scorer(partial(_hit_rate, n, context_size, exclude_seen), name)


def _hit_rate(
    n: int,
    context_size: int | None,
    exclude_seen: bool,
    estimator: Any,
    X: Any,
    y: object,
    *,
    sample_weight: ArrayLike | None,
) -> float:
    model, X = unwrap(estimator, X)
    if not isinstance(model, BaseTextNCE) or not hasattr(model, "predict_top"):
        raise TypeError(
            "hit_rate_scorer needs a NegativeSamplingEmbedder or an NCELanguageModel, "
            f"or a pipeline that ends in one, got {type(model).__name__}. For a "
            "classifier, use scoring='top_k_accuracy'."
        )
    corpus = encode(X, tokenizer=model.tokenizer)
    weights = check_weights(sample_weight, corpus.n_documents)
    is_scored = np.diff(corpus.offsets) >= 2
    if not is_scored.any():
        raise ValueError(
            "No document of X has two tokens, so there is no last token to guess from "
            "an earlier one. Score longer documents."
        )
    contexts, answers = [], []
    for start, stop in pairwise(corpus.offsets.tolist()):
        if stop - start >= 2:
            first = max(start, stop - 1 - (context_size or stop))
            *context, answer = corpus.tokens[corpus.ids[first:stop]].tolist()
            contexts.append(context)
            answers.append(answer)
    guesses = _guesses(model, contexts, n, exclude_seen)
    hits = np.array([x in each for x, each in zip(answers, guesses, strict=True)])
    return weighted_mean(hits, None if weights is None else weights[is_scored])


def _guesses(
    model: Any, contexts: list[list[Token]], n: int, exclude_seen: bool
) -> list[list[Token]]:
    if not exclude_seen:
        return model.predict_top(contexts, n).tolist()
    if "exclude_seen" in signature(model.predict_top).parameters:
        return model.predict_top(contexts, n, exclude_seen=True).tolist()
    seen = [set(context) for context in contexts]
    guesses = model.predict_top(contexts, n + max(map(len, seen)))
    return [
        list(islice((token for token in row if token not in skipped), n))
        for row, skipped in zip(guesses, seen, strict=True)
    ]
