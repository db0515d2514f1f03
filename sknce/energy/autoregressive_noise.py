"""The table model, serving as the noise of another energy."""

import math
from copy import copy
from typing import Self

import numpy as np
from sklearn.base import clone

from sknce._tables.inference import strict_space
from sknce._tables.reading import RawTable
from sknce._tables.space import TableSpace
from sknce._training import Streams, Workers
from sknce._utils import fields
from sknce._utils.stored import Schema
from sknce._utils.typing import Floats, Indices, Rng, Seed
from sknce._utils.validation import check_shared_params, make_rng
from sknce.energy.autoregressive import AutoregressiveEnergy
from sknce.energy.problem import NoiseSample, Plan, Problem
from sknce.noise.base import BaseRowNoise
from sknce.noise.rows import name_noise

_MIN_ROWS = 10


class AutoregressiveNoise(BaseRowNoise):
    """The table model as a noise: what ``noise="autoregressive"`` stands for.

    It gives exact draws and log-probabilities, with dependence, on any mix of columns.
    It is equal parts of two models, each fitted to a random half of the rows. A
    parametric energy sets each row against the model that has not seen it, because a
    noise that overrates its own training rows would bias the estimates.

    Parameters
    ----------
    energy : AutoregressiveEnergy, default=None
        The form of each model. By default it has one network.
    max_iter : int or "auto", default="auto"
        The number of epochs.
    space : object, default=None
        The sample space, which the estimator given this noise supplies. By default
        every column is continuous.
    random_state : int, RandomState, Generator or None, default=None
        The seed of the fit. By default the estimator given this noise supplies it.
    n_jobs : int, default=None
        The number of threads. By default, that of the estimator given this noise.

    Attributes
    ----------
    energies_ : list of AutoregressiveEnergy
        The two fitted models.

    Examples
    --------
    >>> import numpy as np
    >>> from sknce.energy import AutoregressiveEnergy, AutoregressiveNoise
    >>> X = np.random.default_rng(0).normal(size=(200, 1))  # Entropy 1.42.
    >>> energy = AutoregressiveEnergy(1, n_units=8, n_blocks=1)
    >>> noise = AutoregressiveNoise(energy, max_iter=3, random_state=0).fit(X)
    >>> round(noise.score(X))
    -1
    """

    _schema = Schema(
        "AutoregressiveNoise",
        energies_=fields.list_of(fields.part(AutoregressiveEnergy, d="d")),
        seed=fields.count().at("_seed"),
    )

    may_overfit = True

    def __init__(
        self,
        energy: AutoregressiveEnergy | None = None,
        *,
        max_iter: int | str = "auto",
        space: TableSpace | None = None,
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        self.energy = energy
        self.max_iter = max_iter
        self.space = space
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _on_space(self, space: TableSpace) -> Self:
        """Return a copy that draws from `space`."""
        return clone(self).set_params(space=space)

    def _halves(self, n_rows: int) -> list[Indices]:
        return np.array_split(np.random.default_rng(self._seed).permutation(n_rows), 2)

    def _fit(self, X: Floats, weights: Floats) -> None:
        check_shared_params(self, auto=["max_iter"])
        form = AutoregressiveEnergy(1) if self.energy is None else self.energy
        if not isinstance(form, AutoregressiveEnergy):
            raise TypeError(f"energy must be an AutoregressiveEnergy, got {form!r}.")
        if len(X) < _MIN_ROWS:
            raise ValueError(
                f"An autoregressive noise needs at least {_MIN_ROWS} rows, got "
                f"n_samples={len(X)}. Give more rows, or use noise='auto'."
            )
        space, rng = self._table_space(X), make_rng(self.random_state)
        plan = Plan(
            noise="gaussian",  # A mixture would cost more time than it gains here.
            max_iter=self.max_iter,
            n_jobs=self.n_jobs,
        )
        self._seed, self.energies_ = int(rng.integers(2**31)), []
        with Workers(self.n_jobs) as workers:
            for rows in self._halves(len(X)):
                energy, streams = clone(form), Streams.from_seed(rng)
                energy.space_, energy.n_features_in_ = space, X.shape[1]
                data = X[rows], weights[rows] / weights[rows].mean(), rows
                energy.train(Problem(*data, space, plan, streams, workers), plan, None)
                self.energies_.append(energy)

    def _table_space(self, X: Floats) -> TableSpace:
        kinds = ["continuous"] * X.shape[1]
        space = self.space or strict_space(RawTable.of(X), kinds, None)
        columns = [copy(column) for column in space.columns]
        for column in columns:  # The limits of a dtype would cut the draws short.
            column.form = column.form.plain()
        return TableSpace(columns, is_strict=False)

    def _sample(self, n_samples: int, rng: Rng) -> Floats:
        X, choices = (
            np.empty((n_samples, self.n_features_in_)),
            rng.integers(2, size=n_samples),
        )
        for i, energy in enumerate(self.energies_):
            if (rows := np.flatnonzero(choices == i)).size:
                X[rows] = energy._model.sample(len(rows), rng, Workers())
        return X

    def _log_density(self, X: Floats) -> Floats:
        first, second = (each._model.score(X, Workers()) for each in self.energies_)
        log_q = np.logaddexp(first, second) - math.log(2)
        return (
            log_q
            if self.space is None
            else np.where(self.space.contains(X), log_q, -np.inf)
        )

    def _held_out_sample(self, problem: Problem) -> NoiseSample:
        """Return draws and log-densities for each training row from the other half."""
        (n_rows, d), k, workers = problem.X.shape, problem.k, problem.workers
        log_q, draws_log_q = np.empty(n_rows), np.empty((n_rows, k))
        draws = np.empty((n_rows, k, d))
        for energy, rows in zip(
            self.energies_, self._halves(n_rows)[::-1], strict=True
        ):
            drawn = energy._model.sample(len(rows) * k, problem.streams.draws, workers)
            log_q[rows] = energy._model.score(problem.X[rows], workers)
            draws[rows] = drawn.reshape(-1, k, d)
            draws_log_q[rows] = energy._model.score(drawn, workers).reshape(-1, k)
        flat = draws.reshape(-1, d)
        inside = problem.space.contains(flat)
        return NoiseSample.of(problem.X, log_q, flat, draws_log_q.ravel(), inside)

    def _check_state(self, check: fields.Check) -> None:
        check.shape("energies_", (len(self.energies_),), "2")
        if self.space is not None:
            check.part("space", self.space, TableSpace, d="d")


name_noise("autoregressive", AutoregressiveNoise())
