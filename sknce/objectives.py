"""The five objectives: from scores to a loss and its gradient.

A model gives each outcome an unnormalized log-score ``s``. The noise ``q`` gives `k`
samples for each observation. Below, ``r = s - log q``, ``x`` is an observation and
``x_j`` are its noise samples.
"""

import math
from collections.abc import Collection
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sknce._kernels import losses
from sknce._utils.typing import Floats
from sknce._utils.validation import check_option

__all__ = [
    "BinaryNCE",
    "ImportanceSampling",
    "LossGradient",
    "NegativeSampling",
    "RankingNCE",
    "Softmax",
]


class LossGradient(NamedTuple):
    """A loss, summed over the observations, and its gradient."""

    #: The weighted sum of the observations' losses.
    loss: float
    #: The derivative by each observation's score, of shape (n,).
    d_scores: Floats
    #: The derivative by each noise sample's score, of shape (n, k).
    d_noise_scores: Floats
    #: The derivative by each observation's log Z, of shape (n,).
    d_log_partition: Floats


class _SampledObjective:
    """An objective that sets each observation against `k` noise samples."""

    #: Whether the loss depends on log Z, so that minimizing it learns log Z.
    learns_log_partition: ClassVar[bool] = False
    _kernel: ClassVar[str]

    def loss_gradient(
        self,
        scores: ArrayLike,
        noise_scores: ArrayLike,
        log_q: ArrayLike,
        noise_log_q: ArrayLike,
        *,
        log_partition: ArrayLike = 0.0,
        sample_weight: ArrayLike | None = None,
        noise_counts: ArrayLike | None = None,
    ) -> LossGradient:
        """Return the summed loss and its gradient.

        Parameters
        ----------
        scores : array-like of shape (n,)
            The model's log-scores of the observations.
        noise_scores : array-like of shape (n, k)
            Its log-scores of the noise samples. The work is done in single precision
            if these are float32, and otherwise in double.
        log_q : float or array-like of shape (n,)
            The noise's log-probability of the observations.
        noise_log_q : float or array-like of shape (n, k) or (k,)
            Its log-probability of the noise samples.
        log_partition : float or array-like of shape (n,), default=0.0
            The current log Z. Only :class:`BinaryNCE` uses it.
        sample_weight : float or array-like of shape (n,), default=None
            A factor for each observation's loss.
        noise_counts : array-like of shape (k,), default=None
            How often each noise sample was drawn, if repeats were merged. The result
            is that of all the draws, with the derivatives of repeats added up.

        Returns
        -------
        result : LossGradient
            The loss and its derivatives.
        """
        noise = _own_matrix(noise_scores, "noise_scores")
        data = np.array(scores, dtype=noise.dtype)
        if data.shape != noise.shape[:1]:
            raise ValueError(
                f"scores has shape {data.shape} and noise_scores {noise.shape}. "
                "They must be (n,) and (n, k)."
            )
        log_q, noise_log_q, log_partition = (
            np.asarray(each, dtype=noise.dtype)
            for each in (log_q, noise_log_q, log_partition)
        )
        weights = _weights(sample_weight, noise)
        if noise_counts is None:
            self._correct(data, noise, log_q, noise_log_q, log_partition)
            loss = losses.sampled(self._kernel, data, noise, weights)
        else:
            counts = np.full(noise.shape[1], noise_counts, dtype=noise.dtype)
            # `_correct` and the kernels take the number of columns for k.
            log_repeats = np.log(counts.mean())
            self._correct(data, noise, log_q, noise_log_q, log_partition + log_repeats)
            if self._kernel == "binary":
                loss = losses.counted_binary(data, noise, counts, weights)
            else:
                noise += np.log(counts) - log_repeats * (self._kernel == "importance")
                loss = losses.sampled(self._kernel, data, noise, weights)
        if self.learns_log_partition:
            return LossGradient(loss, data, noise, -data - noise.sum(axis=1))
        return LossGradient(loss, data, noise, np.zeros_like(data))

    def _correct(
        self,
        data: Floats,
        noise: Floats,
        log_q: Floats,
        noise_log_q: Floats,
        log_partition: Floats,
    ) -> None:
        """Subtract corrections, such as log q, from the scores in place."""
        data -= log_q
        noise -= noise_log_q


class BinaryNCE(_SampledObjective):
    """Local NCE, ``objective="binary"``: tell data from noise by logistic regression.

    The loss is ``softplus(-D(x)) + sum_j softplus(D(x_j))``, where
    ``D = r - log Z - log k`` (Gutmann and Hyvärinen 2012). It learns log Z, and is
    consistent for any `k` if the model can normalize itself.

    Examples
    --------
    >>> from sknce.objectives import BinaryNCE
    >>> result = BinaryNCE().loss_gradient([-1.0], [[-1.0]], -1.0, -1.0)
    >>> round(result.loss, 3), result.d_scores, result.d_noise_scores
    (1.386, array([-0.5]), array([[0.5]]))
    """

    learns_log_partition = True
    _kernel = "binary"

    def _correct(
        self,
        data: Floats,
        noise: Floats,
        log_q: Floats,
        noise_log_q: Floats,
        log_partition: Floats,
    ) -> None:
        super()._correct(data, noise, log_q, noise_log_q, log_partition)
        offset = np.asarray(log_partition + math.log(noise.shape[1]), dtype=data.dtype)
        data -= offset
        noise -= offset[..., None]


class RankingNCE(_SampledObjective):
    """Global NCE or InfoNCE, ``objective="ranking"``: pick the data out of k + 1.

    The loss is ``logsumexp(r(x), r(x_1), .., r(x_k)) - r(x)`` (Ma and Collins 2018).
    It is consistent whether or not the model can normalize itself, and does not
    identify Z.

    Examples
    --------
    >>> from sknce.objectives import RankingNCE
    >>> RankingNCE().loss_gradient([0.0], [[0.0, 0.0, 0.0]], 0.0, 0.0).d_scores
    array([-0.75])
    """

    _kernel = "ranking"


class ImportanceSampling(_SampledObjective):
    """Likelihood with Z estimated from the noise, ``objective="importance"``.

    The loss is ``log(mean_j exp r(x_j)) - s(x)``. It is biased, and at small `k` may
    have no minimum; it is here for comparison.

    Examples
    --------
    >>> from sknce.objectives import ImportanceSampling
    >>> ImportanceSampling().loss_gradient([0.0], [[0.0]], -2.0, -2.0).loss
    2.0
    """

    _kernel = "importance"

    def _correct(
        self,
        data: Floats,
        noise: Floats,
        log_q: Floats,
        noise_log_q: Floats,
        log_partition: Floats,
    ) -> None:
        noise -= noise_log_q


class NegativeSampling(_SampledObjective):
    """The objective of word2vec, ``objective="negative_sampling"``.

    It is :class:`BinaryNCE` with ``D = s`` (Mikolov et al. 2013). The two agree only
    if ``k q = 1``; otherwise the scores learn ``log p - log kq``, not ``log p``.

    Examples
    --------
    >>> from sknce.objectives import NegativeSampling
    >>> NegativeSampling().loss_gradient([0.0], [[0.0]], -9.0, -3.0).d_scores
    array([-0.5])
    """

    _kernel = "binary"

    def _correct(self, *scores_and_corrections: Floats) -> None:
        pass


class Softmax:
    """Exact maximum likelihood, ``objective="softmax"``, to compare the others with.

    The loss is ``logsumexp(s over all outcomes) - s(x)``. It needs no noise, and its
    cost grows with the number of outcomes.

    Examples
    --------
    >>> from sknce.objectives import Softmax
    >>> loss, gradient = Softmax().loss_gradient([[0.0, 0.0]], [1])
    >>> round(loss, 3), gradient
    (0.693, array([[ 0.5, -0.5]]))
    """

    #: False: the loss does not depend on log Z.
    learns_log_partition: ClassVar[bool] = False

    def loss_gradient(
        self,
        scores: ArrayLike,
        targets: ArrayLike,
        *,
        sample_weight: ArrayLike | None = None,
        copy: bool = True,
    ) -> tuple[float, Floats]:
        """Return the summed loss and its gradient.

        Parameters
        ----------
        scores : array-like of shape (n, n_outcomes)
            The model's log-scores. The work is done in single precision if these are
            float32, and otherwise in double.
        targets : array-like of shape (n,)
            The column of each row's observation.
        sample_weight : float or array-like of shape (n,), default=None
            A factor for each observation's loss.
        copy : bool, default=True
            If False, the gradient may overwrite `scores`.

        Returns
        -------
        loss : float
            The weighted sum of the observations' losses.
        d_scores : ndarray of shape (n, n_outcomes)
            Its derivative by each score.
        """
        matrix = _own_matrix(scores, "scores", copy=copy)
        columns = np.asarray(targets)
        if (
            columns.shape != matrix.shape[:1]
            or columns.dtype.kind not in "iu"
            or ((columns < 0) | (columns >= matrix.shape[1])).any()
        ):
            raise ValueError(
                f"targets must hold one integer from 0 to {matrix.shape[1] - 1} for "
                f"each of the {len(matrix)} rows of scores, got {columns!r}."
            )
        weights = _weights(sample_weight, matrix)
        return losses.softmax(matrix, columns.astype(np.int32), weights), matrix


#: Any of the five objectives.
Objective = _SampledObjective | Softmax

_BY_NAME = {
    "binary": BinaryNCE,
    "ranking": RankingNCE,
    "importance": ImportanceSampling,
    "negative_sampling": NegativeSampling,
    "softmax": Softmax,
}


def make_objective(name: object, allowed: Collection[str] = _BY_NAME) -> Any:
    """Return the objective called `name`, which must be among `allowed`."""
    return _BY_NAME[check_option("objective", name, allowed)]()


def _own_matrix(scores: ArrayLike, name: str, copy: bool = True) -> Floats:
    """Return the scores as a matrix that a kernel may overwrite."""
    matrix = np.asarray(scores)
    if matrix.ndim != 2 or matrix.shape[1] == 0:
        raise ValueError(
            f"{name} must have a row for each observation and at least one column, "
            f"got shape {matrix.shape}."
        )
    dtype = np.float32 if matrix.dtype == np.float32 else np.float64
    return matrix.astype(dtype, order="C", copy=copy or not matrix.flags.writeable)


def _weights(sample_weight: ArrayLike | None, scores: Floats) -> Floats:
    weight = 1.0 if sample_weight is None else sample_weight
    return np.full(len(scores), weight, dtype=scores.dtype)
