"""The autoregressive energy's public face."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator

from sknce._kernels.cells import MOST_BUMPS
from sknce._tables.checking import check_columns
from sknce._tables.columns import TableSpace
from sknce._tables.reading import read_columns
from sknce._training import History, Workers, some_rows
from sknce._utils import fields
from sknce._utils.stored import Schema
from sknce._utils.typing import Floats, Indices, Mask, Rng
from sknce._utils.validation import check_int, check_shared_params
from sknce.energy.autoregressive import conditionals, fitting, outliers
from sknce.energy.autoregressive.ensemble import Ensemble, choose_noise_weight
from sknce.energy.autoregressive.margin import Margin, encode
from sknce.energy.autoregressive.network import Sizes, TableNetwork
from sknce.energy.autoregressive.space import read_space
from sknce.energy.base import BaseEnergy
from sknce.energy.problem import Plan, Problem
from sknce.energy.protocol import Fit, Partition, Sampling
from sknce.noise import RowNoise
from sknce.noise.base import BaseRowNoise
from sknce.noise.rows import noise_traits, resolve_noise

_MAX_HELD_OUT = 2000
# Up to this many rows, a tenth more rows is worth a second fit of the noise.
_REFIT_UP_TO = 5000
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
    n_networks : int, default=4
        The number of networks. More give a better model, at a cost in proportion.
    n_units : int or "auto", default="auto"
        The width of each network's layers: ``"auto"`` grows from 48 to 128 with the
        number of rows. The time grows about with its square.
    n_blocks : int, default=2
        The number of residual blocks, each of two layers.
    n_bumps : int, default=8
        The number of logistic curves, at most 32, whose sum is a number's density.
    dropout : float, default=0.1
        The share of a block's inner units that each training row goes without.

    Attributes
    ----------
    noise_ : object or None
        The noise fitted to the numeric columns, the same as the estimator's.
    noise_weight_ : float
        The noise's share of the final model, chosen on held-out rows.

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
        derived=["_ensemble"],
        space_=fields.part(TableSpace, d="d"),
        noise_=fields.part(BaseRowNoise, d="n_numeric").or_none(),
        noise_weight_=fields.NUMBER,
        margins=fields.list_of(fields.part(Margin)).at("_margins"),
        networks=fields.list_of(fields.part(TableNetwork, d="d")).at("_networks"),
        max_gaps=fields.count().at("_max_gaps"),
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

    def __init__(
        self,
        n_networks: int = 4,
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

    @staticmethod
    def _accepts(noise: Any) -> bool:
        """Tell whether a noise can serve one column given the earlier ones."""
        return hasattr(resolve_noise(noise), "_families")

    def _sizes(self, n_rows: int) -> Sizes:
        check_shared_params(self)
        check_int("n_networks", self.n_networks)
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
        if not self._accepts(plan.noise):
            raise ValueError(
                f"AutoregressiveEnergy cannot use noise={plan.noise!r}, which gives no "
                "distribution for one column given the others. Use 'auto', 'mixture', "
                "'gaussian', 'uniform' or BernoulliNoise(), or else energy='mlp'."
            )
        space = None if fitted is None else fitted.space_
        self.space_, table = read_space(owner, X, plan, space, sample_weight)
        return table

    def read(self, owner: BaseEstimator, X: Any) -> Floats:
        """Return rows to be scored as a matrix, if they have the columns of `owner`."""
        return self.space_.encode(list(read_columns(check_columns(owner, X))))

    def jitter(self, problem: Problem, plan: Plan) -> Floats:
        """Return the rows as they are: each training step jitters them anew."""
        return problem.X

    def train(self, problem: Problem, plan: Plan, previous: Self | None) -> Fit:
        """Fit the noise, train the networks, and choose the noise's weight."""
        n_rows, d = problem.X.shape
        sizes = self._sizes(n_rows)
        n_weights = sizes.n_units * (2 * sizes.n_blocks * sizes.n_units + 160 * d)
        n_bytes = 20 * self.n_networks * n_weights + 64 * problem.k * 3 * sizes.n_bumps
        problem.check_memory(self, 0, n_bytes, "Use a smaller k or smaller networks.")
        held_out = np.zeros(n_rows, dtype=bool)
        if plan.early_stopping:
            held_out = problem.hold_out(_MAX_HELD_OUT)
        if previous is None:
            self._start(problem, plan, held_out, sizes)
        else:
            vars(self).update(deepcopy(previous._fitted_parts()))
        problem.noise = self.noise_
        self._derive()
        schedule = fitting.make_schedule(plan, n_rows - held_out.sum(), self.dropout)
        curves = fitting.train_networks(
            self._ensemble, problem, plan, schedule, held_out
        )

        judges = np.flatnonzero(held_out)
        if not len(judges):
            judges = some_rows(n_rows, _MAX_HELD_OUT, problem.streams.hold_out)
        # After a warm start, or without held-out rows, the noise has seen the judges.
        is_fair = previous is None and plan.early_stopping
        log_q, gain = self._judge(problem, judges, choose_weight=is_fair)
        if (
            is_fair
            and self.noise_weight_
            and n_rows <= _REFIT_UP_TO
            and self._overfits(plan)
        ):
            every = np.ones(n_rows, dtype=bool)
            problem.noise = fitting.fit_noise(problem, plan, self._margins, every)
            self.noise_ = problem.noise
            self._derive()
        history = _mean_history(curves)
        scores = [score - log_q for score in history.validation_scores] or None
        return self._fit(history.loss_curve, scores, noise_gain_=gain)

    def _fitted_parts(self) -> dict[str, Any]:
        names = ("noise_", "noise_weight_", "_margins", "_networks", "_max_gaps")
        return {name: getattr(self, name) for name in names}

    @staticmethod
    def _overfits(plan: Plan) -> bool:
        return noise_traits(plan.noise).may_overfit

    def _start(
        self, problem: Problem, plan: Plan, held_out: Mask, sizes: Sizes
    ) -> None:
        self._margins = margins = fitting.fit_margins(problem, self.space_, held_out)
        rows = ~held_out if self._overfits(plan) else np.ones_like(held_out)
        self.noise_: RowNoise | None = fitting.fit_noise(problem, plan, margins, rows)
        self.noise_weight_, self._max_gaps = 1 / (self.n_networks + 1), 2
        self._networks = fitting.new_networks(
            problem, margins, held_out, self.n_networks, sizes
        )

    def _judge(
        self, problem: Problem, judges: Indices, choose_weight: bool
    ) -> tuple[float, float]:
        """Set log Z and the noise's weight; return the noise's score and the gain."""
        rows, weights = (
            encode(self._margins, problem.X[judges]),
            problem.weights[judges],
        )
        log_q = self._ensemble.noise.score(rows)
        if choose_weight:
            self.noise_weight_ = 0.0
            self._derive()
            counts = self._ensemble.noise.count_gaps(rows.X) <= self._max_gaps
            log_p = self._ensemble.score_encoded(rows)
            is_blind = any(len(x.frequencies) > 1 for x in self._margins)
            self.noise_weight_ = choose_noise_weight(
                log_p[counts], log_q[counts], weights[counts], is_blind
            )
            self._derive()
        log_z = np.mean([x.log_partition(rows.cells) for x in self._networks], axis=0)
        self._log_partition = float(np.average(log_z, weights=weights))
        gains = self._ensemble.score_encoded(rows) - log_q
        weights = weights * np.isfinite(gains) + 1e-300
        mean_log_q, gain = np.average(
            np.nan_to_num([log_q, gains], posinf=0, neginf=0), 1, weights
        )
        return float(mean_log_q), float(gain)

    def _fit(
        self, losses: list[float], scores: list[float] | None, **attributes: float
    ) -> Fit:
        learned = np.mean([x.log_partitions.value.sum() for x in self._networks])
        return Fit(float(learned), losses, scores, attributes | self.space_.attributes)

    def train_frozen(self, problem: Problem, plan: Plan) -> Fit:
        """Keep the earlier fit whole: its noise and its log Z are part of the model."""
        problem.noise = self.noise_
        scores = self._ensemble.score(problem.X, problem.workers)
        return self._fit([-float(np.average(scores, weights=problem.weights))], None)

    def log_partition(self, problem: Problem, plan: Plan) -> Partition:
        """Return the mean of the rows' exact log Z."""
        return Partition(self._log_partition)

    def log_score(self, X: Floats) -> Floats:
        """Return each row's log-likelihood, plus the mean log Z."""
        rows = encode(self._margins, X)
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
        is_outside = (self.space_.box.low > X) | (self.space_.box.high < X)
        known = np.where(is_outside, np.nan, X)
        pvalues = conditionals.cell_pvalues(self._ensemble, known, workers)
        return np.where(is_outside, 0.0, pvalues)

    def _derive(self) -> None:
        if hasattr(self, "_networks"):
            noise = fitting.on_table(self.noise_, self._margins)
            self._ensemble = Ensemble(
                self._margins, self._networks, noise, self.noise_weight_, self._max_gaps
            )

    def _check_state(self, check: fields.Check) -> None:
        check.shape("margins", (len(self._margins),), "d")
        check.require(self._networks, "networks", "non-empty")
        check.require(0 <= self.noise_weight_ < 1, "noise_weight_", "a share")
        n_numeric = sum(not margin.column.is_text for margin in self._margins)
        is_matched = check.sizes.get("n_numeric", 0) == n_numeric
        is_usable = self.noise_ is None or self._accepts(self.noise_)
        check.require(is_matched and is_usable, "noise_", "fitted to the numbers")


def _mean_history(histories: list[History]) -> History:
    """Average the networks' curves. One that stopped early keeps its last value."""
    n_iter = max(history.n_iter for history in histories)

    def mean(curves: list[list[float]]) -> list[float]:
        return np.mean(
            [x + x[-1:] * (n_iter - len(x)) for x in curves], axis=0
        ).tolist()

    return History(
        mean([history.loss_curve for history in histories]),
        mean([history.validation_scores for history in histories]),
    )
