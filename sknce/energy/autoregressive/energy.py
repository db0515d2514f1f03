"""The autoregressive energy's public face."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator

from sknce._kernels.cells import MOST_BUMPS
from sknce._tables.columns import TableSpace
from sknce._training import Workers
from sknce._utils import fields
from sknce._utils.stored import Schema
from sknce._utils.typing import Floats, Rng
from sknce._utils.validation import check_int, check_shared_params
from sknce.energy.autoregressive import conditionals, fitting, outliers
from sknce.energy.autoregressive.ensemble import Ensemble
from sknce.energy.autoregressive.margin import encode
from sknce.energy.autoregressive.network import Sizes
from sknce.energy.autoregressive.noise import has_conditionals
from sknce.energy.autoregressive.space import infer_space
from sknce.energy.base import BaseEnergy
from sknce.energy.problem import Plan, Problem
from sknce.energy.protocol import Fit, Partition, Sampling
from sknce.energy.spaces import read_rows
from sknce.noise import RowNoise
from sknce.noise.rows import resolve_noise

_FREQUENCIES = np.array([1.0, 2.5, 6.0, 15.0])


class AutoregressiveEnergy(BaseEnergy):
    """A model of any table, which predicts each cell from the columns before it.

    ``p(x) = prod_j exp s(x_j, earlier columns) / Z_j``, where a masked network gives
    the scores ``s``. NCE sets each cell against `k` draws for its column, and learns
    each log Z. Every Z is a sum or an integral over one column, and is known exactly,
    so the scores and the samples are exact. The final model averages the probabilities
    of several networks, each with its own order of the columns, and of the noise.

    It takes text, counts, point masses and missing cells. See :ref:`density`.

    Parameters
    ----------
    n_networks : int or "auto", default="auto"
        The number of networks. More give a better model, at a cost in proportion.
        ``"auto"`` is 4, falling to 2 between 100,000 and 400,000 rows.
    n_units : int or "auto", default="auto"
        The width of each network's layers: ``"auto"`` grows from 48 to 128 with the
        number of rows. The time grows about with its square.
    n_blocks : int, default=2
        The number of residual blocks, each of two layers.
    n_bumps : int, default=8
        The number of logistic curves, at most 32, whose sum is a number's density.
    dropout : float, default=0.1
        The share of a block's inner units that each training row goes without.

    Examples
    --------
    >>> import numpy as np
    >>> from sknce import NCEDensityEstimator
    >>> from sknce.energy import AutoregressiveEnergy
    >>> counts = np.random.default_rng(0).poisson(0.7, size=(1000, 1))
    >>> energy = AutoregressiveEnergy(n_networks=1, n_units=16)
    >>> model = NCEDensityEstimator(energy, random_state=0).fit(counts)
    >>> np.exp(model.score_samples([[0], [2]])).round(1)
    array([0.5, 0.1])
    """

    _schema = Schema(
        "AutoregressiveEnergy",
        space_=fields.part(TableSpace, d="d"),
        ensemble=fields.part(Ensemble, d="d").at("_ensemble"),
        log_partition=fields.NUMBER.at("_log_partition"),
    )

    needs_cover = False
    kept_by_warm_start = (
        "noise",
        "bounds",
        "dequantize",
        "column_types",
        "point_masses",
    )
    _is_normalized_by_row = True

    space_: TableSpace
    _ensemble: Ensemble

    def __init__(
        self,
        n_networks: int | str = "auto",
        *,
        n_units: int | str = "auto",
        n_blocks: int = 2,
        n_bumps: int = 8,
        dropout: float = 0.1,
    ) -> None:
        self.n_networks = n_networks
        self.n_units = n_units
        self.n_blocks = n_blocks
        self.n_bumps = n_bumps
        self.dropout = dropout

    @property
    def noise_(self) -> RowNoise | None:
        """The noise fitted to the numeric columns, the same as the estimator's."""
        return self._ensemble.fitted_noise

    @property
    def noise_weight_(self) -> float:
        """The noise's share of the final model, chosen on held-out rows."""
        return self._ensemble.noise_weight

    def _sizes(self, n_rows: int) -> Sizes:
        check_shared_params(self)
        if check_int("n_bumps", self.n_bumps) > MOST_BUMPS:
            raise ValueError(
                f"n_bumps must be at most {MOST_BUMPS}, got {self.n_bumps}. For a more "
                "flexible model, raise n_networks."
            )
        n_units = fitting.count_units(self.n_units, n_rows)
        n_blocks = check_int("n_blocks", self.n_blocks)
        return Sizes(n_units, n_blocks, int(self.n_bumps), _FREQUENCIES)

    def can_continue(self, previous: BaseEnergy) -> bool:
        """Tell whether `previous` has networks of the same number and sizes."""
        names = ("n_networks", "n_units", "n_blocks", "n_bumps")
        return super().can_continue(previous) and all(
            getattr(self, name) == getattr(previous, name) for name in names
        )

    def read_training(
        self,
        owner: BaseEstimator,
        X: Any,
        plan: Plan,
        fitted: Self | None,
        sample_weight: Any = None,
    ) -> Floats:
        """Return the table as a matrix, with a number for each text; set `space_`."""
        if fitted is None and not has_conditionals(resolve_noise(plan.noise)):
            raise ValueError(
                f"AutoregressiveEnergy cannot use noise={plan.noise!r}, which gives no "
                "distribution for one column given the others. Use 'auto', 'mixture', "
                "'gaussian', 'uniform' or BernoulliNoise(), or else energy='mlp'."
            )
        if fitted is None:
            table, self.space_ = infer_space(owner, X, plan, sample_weight)
        else:
            self.space_ = fitted.space_
            table = read_rows(owner, X, self.space_, reset=True)
        self.space_.check(table, self.space_.names)
        return table

    def jitter(self, problem: Problem, plan: Plan) -> Floats:
        """Return the rows as they are: each training step jitters them anew."""
        return problem.X

    def train(self, problem: Problem, plan: Plan, previous: Self | None) -> Fit:
        """Fit the noise, train the networks, and choose the noise's weight."""
        n_rows, d = problem.X.shape
        sizes = self._sizes(n_rows)
        n_networks = fitting.count_networks(self.n_networks, n_rows)
        n_weights = sizes.n_units * (2 * sizes.n_blocks * sizes.n_units + 160 * d)
        n_bytes = 20 * n_networks * n_weights + 64 * problem.k * 3 * sizes.n_bumps
        problem.check_memory(self, 0, n_bytes, "Use a smaller k or smaller networks.")
        self._ensemble, history, self._log_partition, gain = fitting.fit_ensemble(
            problem,
            plan,
            self.space_,
            None if previous is None else previous._ensemble,
            n_networks=n_networks,
            sizes=sizes,
            dropout=self.dropout,
        )
        scores = history.validation_scores or None
        learned = self._share_with(problem)
        return Fit(learned, history.loss_curve, scores, {"noise_gain_": gain})

    def train_frozen(self, problem: Problem, plan: Plan) -> Fit:
        """Keep the earlier fit whole: its noise and its log Z are part of the model."""
        scores = self._ensemble.score(problem.X, problem.workers)
        loss = -float(np.average(scores, weights=problem.weights))
        return Fit(self._share_with(problem), [loss])

    def _share_with(self, problem: Problem) -> float:
        """Make the noise the estimator's too, and return the learned log Z."""
        problem.noise = self.noise_  # type: ignore[assignment]
        networks = self._ensemble.networks
        return float(np.mean([x.log_partitions.value.sum() for x in networks]))

    def log_partition(self, problem: Problem, plan: Plan) -> Partition:
        """Return the mean of the rows' exact log Z."""
        return Partition(self._log_partition)

    def log_score(self, X: Floats) -> Floats:
        """Return each row's log-likelihood, plus the mean log Z."""
        rows = encode(self._ensemble.margins, X)
        return self._ensemble.score_encoded(rows) + self._log_partition

    def log_density_ratio(
        self, X: Floats, log_partition: float, noise: RowNoise, workers: Workers
    ) -> Floats:
        """Return ``log p - log q``, with the noise carried over to the sample space."""
        log_p, model = self.score_rows(X, workers) - log_partition, self._ensemble
        is_possible = log_p > -np.inf
        if is_possible.any():
            parts = model.map(model.noise.score, X[is_possible], workers)
            log_p[is_possible] -= np.concatenate(parts)
        return log_p

    def outlier_scores(
        self, X: Floats, log_partition: float, workers: Workers
    ) -> Floats:
        """Return log-densities that allow for each row's gaps and point masses."""
        scores, inside = np.full(len(X), -np.inf), self.space_.contains(X)
        if inside.any():
            scores[inside] = outliers.outlier_scores(self._ensemble, X[inside], workers)
        return scores

    def sample(self, n_samples: int, rng: Rng, sampling: Sampling) -> Floats:
        """Return `n_samples` exact draws."""
        return self._sample_given({}, n_samples, rng, sampling.workers)

    def _sample_given(
        self, given: Mapping[Any, Any], n_samples: int, rng: Rng, workers: Workers
    ) -> Floats:
        row = self.space_.encode_given(given)
        return self._ensemble.sample(n_samples, row, rng, workers)

    def _impute(self, X: Floats, rng: Rng | None, workers: Workers) -> Floats:
        self.space_.check(X, self.space_.names)
        return conditionals.impute(self._ensemble, X, rng, workers)

    def _cell_pvalues(self, X: Floats, workers: Workers) -> Floats:
        is_outside = self.space_.outside(X)
        known = np.where(is_outside, np.nan, X)
        pvalues = conditionals.cell_pvalues(self._ensemble, known, workers)
        return np.where(is_outside, 0.0, pvalues)
