"""The energy that tilts the noise with a network."""

import math
from collections.abc import Sequence
from copy import deepcopy
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import DTypeLike
from scipy.special import expit

from sknce._nn import MLP
from sknce._tables.inference import declared_types
from sknce._training import Workers, blocks, some_rows
from sknce._utils import fields
from sknce._utils.stored import Schema
from sknce._utils.typing import Floats, Mask
from sknce._utils.validation import check_layer_sizes
from sknce.energy.base import BaseEnergy
from sknce.energy.dequantize import dequantize
from sknce.energy.mlp.inputs import NetworkInputs
from sknce.energy.mlp.training import batch_size, fit_network, learn_offset
from sknce.energy.monte_carlo.partition import estimate_partition
from sknce.energy.monte_carlo.target import RejectionSampler
from sknce.energy.problem import Plan, Problem
from sknce.energy.protocol import Fit, Partition
from sknce.noise import RowNoise
from sknce.noise.base import BaseRowNoise
from sknce.noise.rows import draw, log_density, noise_traits

#: The tilt stays below this. Rejection sampling costs about its exponential in draws.
CEILING = 3.0


class MLPEnergy(BaseEnergy):
    """``E(x) = -log q(x) - f(x)``: the noise q, tilted by a network f.

    The network only has to learn what the noise misses. It is bounded above, so Z is
    finite and rejection sampling is exact.

    Parameters
    ----------
    hidden_layer_sizes : sequence of int, default=(128, 128, 128)
        The widths of the SiLU layers. Training time grows with their products.

    Attributes
    ----------
    noise_ : object
        The fitted noise, the same as the estimator's.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from sknce import NCEDensityEstimator
    >>> from sknce.energy import MLPEnergy
    >>> X, _ = make_moons(500, noise=0.1, random_state=0)
    >>> model = NCEDensityEstimator(MLPEnergy((32, 32)), random_state=0).fit(X)
    >>> on_a_moon, between = model.energy_.energy([[0.0, 1.0], [0.0, 0.7]])
    >>> bool(on_a_moon < between)
    True
    """

    _schema = Schema(
        "MLPEnergy",
        noise_=fields.part(BaseRowNoise, "NCEDensityEstimator", d="d"),
        inputs_=fields.part(NetworkInputs, d="d"),
        network_=MLP.field(n_outputs="1"),
        ceiling=fields.NUMBER.at("_ceiling"),
    )

    noise_: RowNoise
    inputs_: NetworkInputs
    network_: MLP
    _ceiling: float

    kept_by_warm_start = ("noise", "bounds", "column_types")

    def __init__(self, hidden_layer_sizes: Sequence[int] = (128, 128, 128)) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes

    def can_continue(self, previous: object) -> bool:
        """Tell whether `previous` is a network with the same layers."""
        if not isinstance(previous, MLPEnergy):
            return False
        return previous._layer_sizes(1) == self._layer_sizes(1)

    def train(self, problem: Problem, plan: Plan, previous: Self | None) -> Fit:
        """Train the network by minibatches, on fresh noise in every epoch."""
        space, (n_rows, n_features) = problem.space, problem.X.shape
        if space.is_box:
            may_move = np.equal(declared_types(plan.column_types, space.names), "auto")
            X = dequantize(problem.X, may_move, space.box, problem.streams.jitter)
            problem = problem.using(X=X)
        n_bytes = MLP.n_bytes(self._layer_sizes(n_features), max(1024, problem.k + 1))
        fix = "Use a smaller k or network."
        problem.check_memory(self, batch_size(plan, n_rows), n_bytes, fix)
        held_out = problem.hold_out() if plan.early_stopping else np.zeros(n_rows, bool)
        is_small = n_rows < 200 + 50 * n_features
        if previous is not None:
            problem = problem.using(noise=previous.noise_)
        elif plan.early_stopping and is_small and noise_traits(plan.noise).may_overfit:
            # A mixture knows the rows of a small table too well, so sharpening it
            # would look like a gain on them and be a loss on new rows. A trial with a
            # noise that has not seen the held-out rows tells whether a network helps.
            final_noise = problem.noise
            blind = problem.using(noise=problem.fit_noise(~held_out))
            trial = self._train_network(blind, plan, held_out, None)
            self.noise_, trial.problem = final_noise, problem
            if self._constant_tilt() is not None:
                trial.log_partition = learn_offset(self, problem)
                return trial
        return self._train_network(problem, plan, held_out, previous)

    def log_partition(self, problem: Problem, plan: Plan) -> Partition:
        """Return an estimate of log Z, which the bounded tilt keeps finite."""
        return estimate_partition(self, problem, plan, is_bounded=True)

    def _train_network(
        self, problem: Problem, plan: Plan, held_out: Mask, previous: Self | None
    ) -> Fit:
        # Training never evaluates the noise, so it would not notice a density of zero.
        if not noise_traits(problem.noise).is_positive:
            problem.checked_log_q()
        X, weights = problem.X[~held_out], problem.weights[~held_out]
        self._initialize(X, weights, problem.noise, problem.streams.weights)
        if previous is not None:
            self.inputs_, self._ceiling = previous.inputs_, previous._ceiling
            self.network_ = deepcopy(previous.network_)
        return fit_network(self, problem, plan, held_out)

    def _layer_sizes(self, n_features: int) -> list[int]:
        hidden = check_layer_sizes("hidden_layer_sizes", self.hidden_layer_sizes)
        return [3 * n_features, *hidden, 1]

    def _initialize(
        self, X: Floats, weights: Floats, noise: RowNoise, rng: np.random.Generator
    ) -> None:
        """Start with a constant tilt, so that the density is the noise's."""
        rows = some_rows(len(X), 50_000, rng)
        self.noise_, self.n_features_in_ = noise, X.shape[1]
        self._ceiling = CEILING
        self.inputs_ = NetworkInputs(X[rows], weights[rows])
        sizes = self._layer_sizes(X.shape[1])
        self.network_ = MLP(sizes, rng, activation="silu", output_scale=0.0)
        for weights_of_layer in self.network_.weights[:-1]:
            # He's scale. From smaller weights the network is slow to find fine detail.
            weights_of_layer.value *= math.sqrt(6)

    def _bounded(self, outputs: Floats) -> tuple[Floats, Floats]:
        """Return the tilt that a network's outputs stand for, and its derivative."""
        gap = self._ceiling - outputs
        return self._ceiling - np.logaddexp(0, gap), expit(gap)

    def _constant_tilt(self) -> float | None:
        """Return the tilt if training found nothing to add to the noise."""
        if self.network_.weights[-1].value.any():
            return None
        return float(self._bounded(self.network_.biases[-1].value.astype(float))[0][0])

    def _tilt(self, X: Floats, dtype: DTypeLike = np.float64) -> Floats:
        if (constant := self._constant_tilt()) is not None:
            return np.full(len(X), constant)
        inputs = self.inputs_.transform(X).astype(dtype, copy=False)
        outputs = [self.network_.predict(inputs[rows]) for rows in blocks(len(X), 512)]
        return self._bounded(np.concatenate(outputs)[:, 0])[0]

    def log_score(self, X: Floats) -> Floats:
        """Return the noise's log-density plus the tilt."""
        return log_density(self.noise_, X) + self._tilt(X)

    def _scores_from_noise(
        self, X: Floats, noise: RowNoise, log_q: Floats, workers: Workers
    ) -> Floats | None:
        if noise is not self.noise_:
            return None
        tilts = workers.map(partial(self._tilt, dtype=np.float32), np.array_split(X, 4))
        return np.where(self.space_.contains(X), log_q + np.concatenate(tilts), -np.inf)

    def _exact_sampler(self) -> tuple[RejectionSampler, float]:
        constant = self._constant_tilt()
        top = self._ceiling if constant is None else constant

        def sampler(n: int, rng: np.random.Generator) -> Floats:
            X = draw(self.noise_, (n, self.n_features_in_), rng)
            return X[rng.standard_exponential(n) >= top - self._tilt(X, np.float32)]

        return sampler, top
