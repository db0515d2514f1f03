"""Noise over a finite set of outcomes: tokens or classes."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, DensityMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from sknce._kernels import alias
from sknce._utils import fields
from sknce._utils.stored import Schema, Stored
from sknce._utils.typing import Floats, Seed
from sknce._utils.validation import check_int, check_option, check_real, make_rng
from sknce.noise.protocols import OutcomeNoise, Outcomes, missing_methods

_EXPONENT_BY_NAME = {"uniform": 0.0, "unigram": 1.0, "flattened": 0.75}


class OutcomeIndexError(IndexError, ValueError):
    """An index belongs to no outcome."""


class AliasTable:
    """Draws indices with given probabilities, each in constant time."""

    def __init__(self, probabilities: ArrayLike) -> None:
        self.threshold, self.alias = alias.build(
            np.ascontiguousarray(probabilities, dtype=np.float64)
        )

    def sample(self, n_samples: int, rng: np.random.Generator) -> NDArray[np.int32]:
        """Return `n_samples` indices, drawn with replacement."""
        draws = np.empty(n_samples, dtype=np.int32)
        alias.draw(self.threshold, self.alias, int(rng.integers(2**63)), draws)
        return draws


class BaseOutcomeNoise(Stored, BaseEstimator):
    """A distribution over the indices of an estimator's tokens or classes."""

    _schema = Schema(
        None,
        probabilities_=fields.array(np.float64, "n_outcomes", non_negative=True),
        outcomes_=fields.of(np.ndarray, list, tuple, range),
    )

    def fit(self, counts: ArrayLike, outcomes: Outcomes | None = None) -> Self:
        """Compute the probability of each outcome.

        Parameters
        ----------
        counts : array-like of shape (n_outcomes,)
            How often each outcome was observed.
        outcomes : array-like of shape (n_outcomes,), default=None
            The tokens or classes themselves. By default, their indices.

        Returns
        -------
        self : object
            The fitted noise.
        """
        counts = np.asarray(counts, dtype=np.float64)
        if counts.ndim != 1 or not counts.size or not _are_weights(counts).all():
            raise ValueError(
                "counts must hold a finite, non-negative number for each of one or "
                f"more outcomes, got {counts!r}."
            )
        outcomes = np.arange(len(counts)) if outcomes is None else outcomes
        weights = self._weights(counts, outcomes)
        weights = weights / weights.max()
        self.probabilities_ = weights / weights.sum()
        self.outcomes_ = outcomes
        return self

    def sample(
        self, n_samples: int = 1, random_state: Seed = None
    ) -> NDArray[np.int32]:
        """Draw outcomes, with replacement.

        Parameters
        ----------
        n_samples : int, default=1
            The number of draws.
        random_state : int, RandomState, Generator or None, default=None
            Seeds the draws.

        Returns
        -------
        indices : ndarray of shape (n_samples,)
            The drawn indices into `outcomes_`.
        """
        check_is_fitted(self)
        n_samples = check_int("n_samples", n_samples, 0)
        return AliasTable(self.probabilities_).sample(n_samples, make_rng(random_state))

    def score_samples(self, indices: ArrayLike) -> NDArray[np.float64]:
        """Return the log-probability of outcomes.

        Parameters
        ----------
        indices : array-like of int
            Indices into `outcomes_`. Negative ones are refused.

        Returns
        -------
        log_q : ndarray
            The normalized log-probabilities, in the shape of `indices`.
        """
        check_is_fitted(self)
        ids, n_outcomes = np.asarray(indices), len(self.probabilities_)
        if ids.dtype.kind in "iu":
            wrong = ids[(ids < 0) | (ids >= n_outcomes)]
        else:
            wrong = ids.ravel()
        if wrong.size:
            raise OutcomeIndexError(
                f"{wrong[:1].tolist()[0]!r} is not the index of an outcome. Use "
                f"integers from 0 to {n_outcomes - 1}, the positions in outcomes_."
            )
        with np.errstate(divide="ignore"):
            return np.log(self.probabilities_[ids.astype(np.intp)])

    def _weights(
        self, counts: NDArray[np.float64], outcomes: Outcomes
    ) -> NDArray[np.float64]:
        raise NotImplementedError

    def _check_state(self, check: fields.Check) -> None:
        check.require(
            abs(self.probabilities_.sum() - 1) < 1e-6, "probabilities_", "of sum 1"
        )
        shape = getattr(self.outcomes_, "shape", None)
        check.shape("outcomes_", shape or (len(self.outcomes_),), "n_outcomes")


class UnigramNoise(BaseOutcomeNoise):
    """Noise in proportion to a power of each outcome's count.

    Parameters
    ----------
    exponent : float, default=1.0
        The power, any real number: 1 is ``"unigram"``, 0.75 ``"flattened"`` and 0
        ``"uniform"``. Below 0, rare outcomes are drawn most. A count of 0 counts as 1.

    Attributes
    ----------
    probabilities_ : ndarray of shape (n_outcomes,)
        The probability of each outcome.
    outcomes_ : array-like of shape (n_outcomes,)
        The outcomes: the estimator's `tokens_` or `classes_`.

    Examples
    --------
    >>> from sknce.noise import UnigramNoise
    >>> UnigramNoise(exponent=0.5).fit([9, 1]).probabilities_
    array([0.75, 0.25])
    """

    _schema = Schema("UnigramNoise")

    def __init__(self, exponent: float = 1.0) -> None:
        self.exponent = exponent

    def _weights(
        self, counts: NDArray[np.float64], outcomes: Outcomes
    ) -> NDArray[np.float64]:
        exponent = check_real("exponent", self.exponent)
        log_weights = exponent * np.log(at_least_once(counts))
        return np.exp(log_weights - log_weights.max())


class CategoricalNoise(BaseOutcomeNoise):
    """Noise with a weight of your choice for each outcome.

    Parameters
    ----------
    weights : mapping
        A non-negative weight for each token or class; they need not sum to 1. Every
        observed outcome needs a positive one. An outcome that is neither observed nor
        listed gets the smallest positive weight, and so do the language model's own
        ``"<unk>"`` and ``"</s>"`` unless they are listed. Other keys are ignored.

    Attributes
    ----------
    probabilities_ : ndarray of shape (n_outcomes,)
        The probability of each outcome.
    outcomes_ : array-like of shape (n_outcomes,)
        The outcomes: the estimator's `tokens_` or `classes_`.

    Examples
    --------
    >>> from sknce.noise import CategoricalNoise
    >>> CategoricalNoise({"a": 1, "b": 3}).fit([5, 5], ["b", "a"]).probabilities_
    array([0.75, 0.25])
    """

    _schema = Schema("CategoricalNoise")

    def __init__(self, weights: Mapping[Any, float]) -> None:
        self.weights = weights

    def _weights(
        self, counts: NDArray[np.float64], outcomes: Outcomes
    ) -> NDArray[np.float64]:
        if not hasattr(self.weights, "items"):
            raise TypeError(
                "weights must be a mapping from each token or class to its weight, "
                f"such as {{'a': 2, 'b': 1}}, got a {type(self.weights).__name__}."
            )
        given = {
            outcome: check_real(f"weights[{outcome!r}]", weight, 0)
            for outcome, weight in self.weights.items()
        }
        weights = np.array([given.get(outcome, np.nan) for outcome in outcomes])
        positive = weights[weights > 0]
        optional = (counts == 0) | [each in ("<unk>", "</s>") for each in outcomes]
        weights[np.isnan(weights) & optional] = positive.min() if positive.size else 1.0
        weights = np.nan_to_num(weights)
        _check_support(weights, counts, outcomes)
        return weights


#: The stored field for the fitted noise of an estimator over tokens or classes.
NOISE_FIELD = fields.part(BaseOutcomeNoise, n_outcomes="n_outcomes")


def at_least_once(counts: ArrayLike) -> NDArray[np.float64]:
    """Return counts in which an outcome that was never observed counts as 1."""
    return np.where(np.greater(counts, 0), counts, 1.0).astype(np.float64)


def fit_discrete_noise(
    noise: str | OutcomeNoise, counts: ArrayLike, outcomes: Outcomes
) -> Any:
    """Return a fitted copy of `noise`, whose `probabilities_` follow `outcomes`."""
    if isinstance(noise, str):
        name = check_option("noise", noise, _EXPONENT_BY_NAME)
        noise = UnigramNoise(_EXPONENT_BY_NAME[name])
    is_frozen = isinstance(noise, FrozenEstimator)
    if isinstance(noise, FrozenEstimator):
        noise = noise.estimator
    if isinstance(noise, type | DensityMixin) or missing_methods(noise):
        raise TypeError(
            f"noise={noise!r} is not a noise over tokens or classes. Use 'uniform', "
            "'unigram', 'flattened', UnigramNoise(exponent), CategoricalNoise(weights) "
            "or an object with the methods of sknce.noise.OutcomeNoise."
        )
    assert not isinstance(noise, str)
    fitted = _as_weights(noise) if is_frozen else clone(noise, safe=False)
    fitted.fit(np.array(counts, dtype=np.float64), outcomes)
    if not isinstance(fitted, BaseOutcomeNoise):
        vars(fitted)["probabilities_"] = _read_probabilities(fitted, len(outcomes))
    _check_support(fitted.probabilities_, np.asarray(counts), outcomes)
    return fitted


def _as_weights(frozen: OutcomeNoise) -> CategoricalNoise:
    """Keep a frozen noise's probabilities, for outcomes in any order."""
    outcomes = getattr(frozen, "outcomes_", None)
    if outcomes is None:
        raise ValueError(
            f"The frozen noise {frozen!r} has no outcomes_, the tokens or classes that "
            "its indices stand for. Fit it first, and have its fit record them."
        )
    probabilities = _read_probabilities(frozen, len(outcomes))
    return CategoricalNoise(dict(zip(outcomes, probabilities, strict=True)))


def _read_probabilities(noise: OutcomeNoise, n_outcomes: int) -> Floats:
    """Return the probability of each outcome; raise unless they sum to 1."""
    log_q = np.asarray(noise.score_samples(np.arange(n_outcomes)), dtype=np.float64)
    with np.errstate(over="ignore"):
        probabilities = np.exp(log_q)
    total = probabilities.sum()
    if log_q.shape != (n_outcomes,) or not abs(total - 1) < 1e-3:
        raise ValueError(
            f"noise.score_samples returned shape {log_q.shape} for {n_outcomes} "
            f"outcomes, with probabilities that sum to {total:.4g}. It must return "
            "one normalized log-probability for each index."
        )
    return probabilities / total


def _are_weights(values: NDArray[np.float64]) -> NDArray[np.bool_]:
    return np.isfinite(values) & (values >= 0)


def _check_support(
    weights: NDArray[np.float64], counts: Floats, outcomes: Outcomes
) -> None:
    missed = np.flatnonzero((weights == 0) & ((counts > 0) | ~weights.any()))
    if missed.size:
        outcome = outcomes[missed[0]]
        outcome = outcome.item() if isinstance(outcome, np.generic) else outcome
        raise ValueError(
            f"The noise gives probability zero to {outcome!r}, which is in the data "
            f"({missed.size} such in all). Give each a positive weight, or use an "
            "exponent nearer to 0."
        )
