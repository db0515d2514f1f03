"""A scorer for searching on held-out log-likelihood."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import DensityMixin, OutlierMixin

from sknce._base import BaseTextNCE
from sknce._classifier import NCEClassifier
from sknce._classifier.targets import scorable
from sknce._regression import NCERegressor
from sknce._utils.wrappers import split_steps, unwrap
from sknce.metrics._scorer import routable, weighted_mean
from sknce.metrics._units import density_score


@routable
def log_likelihood_scorer(
    estimator: Any, X: Any, y: Any = None, *, sample_weight: ArrayLike | None = None
) -> float:
    """Return the mean log-likelihood of a density or classifier: pass it as scoring.

    **For a density**, the score is in the units of the pipeline's input, so pipelines
    that scale or warp the columns differently can be compared. It adds the log of the
    factor by which the steps stretch each row (their log-Jacobian). Where a column of
    `X` is rounded and the density does not know it, the density is averaged over the
    numbers that round to each cell, so that spikes on those cells gain nothing. A value
    that many rows of an unrounded column share counts by its probability. If a step
    loses information, the scorer raises and names it. See :ref:`choosing`.

    **For a classifier**, unlike ``scoring="neg_log_loss"``, it works when the training
    or the test rows of a fold lack some classes, and it puts no floor under the
    probabilities. Rows of a class that the classifier never saw are **left out of the
    mean**. They are the same rows for every candidate of a search, so the comparison
    is fair.

    **For an** :class:`~sknce.NCERegressor`, it is the mean of ``log_density(X, y)``.

    Parameters
    ----------
    estimator : fitted density, classifier or NCERegressor
        Or a pipeline or search that ends in one. A density is anything whose
        ``score_samples`` gives normalized log-densities, as that of ``GaussianMixture``
        and ``KernelDensity`` does. A classifier needs ``predict_proba``.
    X : array-like of shape (n_samples, n_features)
        The rows, or whatever the pipeline takes.
    y : array-like of shape (n_samples,), default=None
        The rows' classes or targets. A density ignores it.
    sample_weight : array-like of shape (n_samples,), default=None
        Each row's weight in the mean. Under metadata routing, search with the scorer
        that ``log_likelihood_scorer.set_score_request(sample_weight=True)`` returns.

    Returns
    -------
    log_likelihood : float
        The mean of ``log p(x)``, or of ``log p(y | x)``, in nats. Higher is better.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.mixture import GaussianMixture
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import MinMaxScaler
    >>> from sknce.metrics import log_likelihood_scorer
    >>> X, _ = load_iris(return_X_y=True)
    >>> plain = GaussianMixture().fit(X)
    >>> scaled = make_pipeline(MinMaxScaler(), GaussianMixture()).fit(X)
    >>> print(f"{plain.score(X):.2f} {scaled.score(X):.2f}")
    -2.53 2.27
    >>> [round(log_likelihood_scorer(model, X), 1) for model in (plain, scaled)]
    [-2.5, -2.5]
    """
    steps, model = split_steps(estimator)
    if isinstance(model, NCERegressor):
        return weighted_mean(
            model.log_density(unwrap(estimator, X)[1], y), sample_weight
        )
    if hasattr(model, "classes_") or not hasattr(model, "score_samples"):
        return _of_classifier(*unwrap(estimator, X), y, sample_weight)
    is_detector = isinstance(model, OutlierMixin) and not isinstance(
        model, DensityMixin
    )
    if is_detector or isinstance(model, BaseTextNCE):
        raise _unscorable(model)
    return density_score(steps, model, X, sample_weight)


def _of_classifier(
    model: Any, X: Any, y: Any, sample_weight: ArrayLike | None
) -> float:
    if isinstance(model, NCEClassifier):  # It scores in blocks, with little memory.
        return model.log_likelihood(X, y, sample_weight=sample_weight, unseen="ignore")
    if isinstance(model, BaseTextNCE) or not hasattr(model, "predict_proba"):
        raise _unscorable(model)
    proba = model.predict_proba(X)
    classes = np.asarray(model.classes_)
    order = np.argsort(classes)
    targets, weights = scorable(y, sample_weight, len(proba), classes[order], "ignore")
    with np.errstate(divide="ignore"):
        return weighted_mean(
            np.log(proba[np.arange(len(proba)), order[targets]]), weights
        )


def _unscorable(model: object) -> TypeError:
    return TypeError(
        "log_likelihood_scorer needs a density of rows, or a classifier with "
        f"predict_proba, got {type(model).__name__}. Leave scoring unset to search by "
        "the estimator's own score."
    )
