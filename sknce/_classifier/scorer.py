"""A scorer for searching on held-out log-likelihood."""

from typing import Any

import numpy as np

from sknce._classifier.estimator import NCEClassifier
from sknce._classifier.targets import scorable
from sknce._utils.wrappers import unwrap


def log_likelihood_scorer(
    estimator: Any, X: Any, y: Any, *, sample_weight: Any = None
) -> float:
    """Return a classifier's mean log-likelihood: pass it as ``scoring``.

    Unlike ``scoring="neg_log_loss"``, it works when the training or the test rows of
    a fold lack some classes, and it puts no floor under the probabilities.

    Rows of a class that the classifier never saw are **left out of the mean**. They
    are the same rows for every candidate of a search, so the comparison is fair.

    Parameters
    ----------
    estimator : fitted classifier
        An :class:`NCEClassifier`, or a pipeline or search that ends in one, is scored
        in blocks. Any other classifier is scored through its ``predict_proba``.
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The rows, or whatever the pipeline takes.
    y : array-like of shape (n_samples,)
        Their classes.
    sample_weight : array-like of shape (n_samples,), default=None
        Each row's weight in the mean.

    Returns
    -------
    log_likelihood : float
        The mean of ``log p(y | x)`` in nats. Higher is better.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.model_selection import cross_val_score
    >>> from sknce import NCEClassifier, log_likelihood_scorer
    >>> X, y = load_iris(return_X_y=True)
    >>> model = NCEClassifier(k=8, max_iter=30, random_state=0)
    >>> scores = cross_val_score(model, X, y, cv=3, scoring=log_likelihood_scorer)
    >>> bool(scores.mean() > -0.3)
    True
    """
    estimator, X = unwrap(estimator, X)
    if isinstance(estimator, NCEClassifier):
        return estimator.log_likelihood(
            X, y, sample_weight=sample_weight, unseen="ignore"
        )
    proba = estimator.predict_proba(X)
    classes = np.asarray(estimator.classes_)
    order = np.argsort(classes)
    targets, weights = scorable(y, sample_weight, len(proba), classes[order], "ignore")
    rows = np.flatnonzero(weights)
    with np.errstate(divide="ignore"):
        log_proba = np.log(proba[rows, order[targets[rows]]])
    return float(np.average(log_proba, weights=weights[rows]))
