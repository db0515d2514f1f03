"""The table model as an energy."""

from typing import Self

import numpy as np

from sknce._kernels.table import MOST_BUMPS
from sknce._table_model import Settings, TableModel, fit_table_model
from sknce._tables.inference import Reading, infer_space
from sknce._tables.reading import RawTable
from sknce._tables.space import TableSpace
from sknce._training import Workers
from sknce._utils import fields
from sknce._utils.stored import Schema
from sknce._utils.typing import Floats, Rng
from sknce._utils.validation import check_int, check_shared_params, is_auto
from sknce.energy.base import BaseEnergy
from sknce.energy.problem import Plan, Problem
from sknce.energy.protocol import Fit, Partition, Sampling
from sknce.energy.spaces import sets_bits


class AutoregressiveEnergy(BaseEnergy):
    """A model of any table, which predicts each cell from the columns before it.

    ``p(x) = prod_j exp s(x_j, earlier columns) / Z_j``, where a masked network gives
    the scores ``s``. NCE sets each cell against `k` draws for its column, and learns
    each log Z. Every Z is a sum or an integral over one column, and is known exactly,
    so the scores and the samples are exact. The final model averages the probabilities
    of several networks, each with its own order of the columns, and of the noise.

    It takes text, dates, counts, heaps and missing cells. See :ref:`density`.

    Parameters
    ----------
    n_networks : int or "auto", default="auto"
        The number of networks. More give a better model, at a cost in proportion.
        ``"auto"`` is 8 up to 800 rows, 4 from 2,500, and 2 from about 200,000.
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
        model=fields.part(TableModel, d="d").at("_model"),
        log_partition=fields.NUMBER.at("_log_partition"),
    )

    kept_by_warm_start = ("noise", *Reading._fields)

    _model: TableModel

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
    def noise_weight_(self) -> float:
        """The noise's share of the final model, chosen on held-out rows."""
        return float(self._model.weights[-1])

    def can_continue(self, previous: object) -> bool:
        """Tell whether `previous` has networks of the same number and sizes."""
        names = ("n_networks", "n_units", "n_blocks", "n_bumps")
        return type(previous) is type(self) and all(
            getattr(self, name) == getattr(previous, name) for name in names
        )

    def choose_space(self, table: RawTable, plan: Plan) -> TableSpace:
        """Return a space that has missing cells and unseen levels too.

        :meta private:
        """
        reading = Reading(*(getattr(plan, name) for name in Reading._fields))
        if sets_bits(table, plan):
            reading = Reading("integer", (0, 1), False, plan.rules)
        return infer_space(table, reading)

    def train(self, problem: Problem, plan: Plan, previous: Self | None) -> Fit:
        """Fit the noise, train the networks, and choose the noise's weight."""
        check_shared_params(self)
        for name in ("n_networks", "n_units"):
            if not is_auto(getattr(self, name)):
                check_int(name, getattr(self, name))
        check_int("n_blocks", self.n_blocks)
        if check_int("n_bumps", self.n_bumps) > MOST_BUMPS:
            raise ValueError(
                f"n_bumps must be at most {MOST_BUMPS}, got {self.n_bumps}. For a more "
                "flexible model, raise n_networks."
            )
        given = vars(plan) | vars(self)
        self._model, history, self._log_partition, gain = fit_table_model(
            problem.space,
            problem.X,
            problem.weights,
            Settings(**{name: given[name] for name in Settings.__annotations__}),
            problem.streams,
            problem.workers,
            None if previous is None else previous._model,
        )
        fit = self._report(problem, history.loss_curve)
        fit.validation_scores = history.validation_scores
        fit.attributes["noise_gain_"] = gain
        return fit

    def train_frozen(self, problem: Problem) -> Fit:
        """Keep the earlier fit whole: its noise and its log Z are part of the model.

        :meta private:
        """
        scores = self._model.score(problem.X, problem.workers)
        loss = -float(np.average(scores, weights=problem.weights))
        return self._report(problem, [loss])

    def _report(self, problem: Problem, loss_curve: list[float]) -> Fit:
        networks, noise = self._model.networks, self._model.contrasted
        learned = float(np.mean([x.learned_log_partition for x in networks]))
        return Fit(learned, loss_curve, problem=problem.using(noise=noise))

    def log_partition(self, problem: Problem, plan: Plan) -> Partition:
        """Return the mean of the rows' exact log Z."""
        return Partition(self._log_partition)

    def log_score(self, X: Floats) -> Floats:
        """Return each row's log-likelihood, plus the mean log Z."""
        return self._model.score(X, Workers()) + self._log_partition

    def sample(self, n_samples: int, rng: Rng, sampling: Sampling) -> Floats:
        """Return `n_samples` exact draws."""
        return self._model.sample(n_samples, rng, sampling.workers)
