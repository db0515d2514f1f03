"""Choosing the weight decay during the fit, from rows that are held back for a while.

The best decay differs a hundredfold between data sets. At the best one, though, a model
is neither overconfident nor underconfident about new rows. So the decay is raised while
smaller scores would suit the held-back rows better, and lowered while larger ones
would. Few rows say little, so on small data the decay stays near its first guess.
"""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from sknce._classifier.task import ClassifierTask, Examples
from sknce._nn import OutputLoss
from sknce._utils.typing import Floats
from sknce.objectives import RankingNCE, Softmax

#: The decay of a model that is not tuned, and the least first guess of one that is.
BASE_ALPHA = 0.2

_MOST_HELD_BACK = 2048
_N_PROBES = 24
_PROBING_SHARE = 0.6
_PROBE_K = 64
# The gain and the limits of a proportional-integral controller of log(alpha).
_GAIN, _LOWEST_INTEGRAL, _HIGHEST_LOG_FACTOR = 8.0, -1.0, 5.0
# Added to the curvature, so that a few rows can move the decay only a little.
_INERTIA = 60.0


def _first_guess(task: ClassifierTask, n_classes: int) -> float:
    """Return a decay that regularizes about as a unit normal prior on weights does.

    Decay limits each weight. With few classes, many components add up to the same
    score, so each must be held tighter. A prior counts for less beyond 100 rows, or 25
    for each column. The held-back rows are slow to show that if a rare class suffers.
    """
    n_rows, n_columns = task.inputs.shape
    prior_share = min(1, min(100, 25 * n_columns) / n_rows)
    crowding = task.network.widths[-1] / (n_classes - 1)
    return max(BASE_ALPHA, 0.4 * math.sqrt(prior_share * crowding))


class DecayTuner:
    """A task that runs another, and steers its weight decay over the first steps.

    The held-back rows have weight zero until then, and are trained on afterwards.
    """

    def __init__(
        self, task: ClassifierTask, examples: Examples, noise: Floats, n_epochs: int
    ) -> None:
        self.task, self.n_steps = task, task.n_steps
        task.optimizer.alpha = _first_guess(task, len(noise))
        count = min(task.n_samples // 10, _MOST_HELD_BACK)
        is_held = examples.hold_out(count, task.streams.hold_out)
        self.rows = np.flatnonzero(is_held & (count > 0))
        self.weights = task.weights[self.rows]
        last = int(_PROBING_SHARE * n_epochs * task.n_steps) if len(self.rows) else 0
        self.probes = {last * i // _N_PROBES for i in range(_N_PROBES + 1)} - {0}
        if self.probes:
            task.weights[self.rows] = 0
        self.n_done, self.integral = 0, math.log(task.optimizer.alpha / BASE_ALPHA)
        objective = Softmax() if len(noise) <= _PROBE_K else RankingNCE()
        self.loss = OutputLoss(task.network.output, objective, noise, _PROBE_K)

    def batches(self) -> Iterator[NDArray[np.int64]]:
        """Go through one epoch's batches."""
        return self.task.batches()

    def step(
        self, batch: NDArray[np.int64], learning_rate: float
    ) -> tuple[float, float]:
        """Train on a batch, and now and then adjust the decay."""
        result = self.task.step(batch, learning_rate)
        self.n_done += 1
        if self.n_done in self.probes:
            excess = self._overconfidence()
            self.integral = max(self.integral + excess, _LOWEST_INTEGRAL)
            log_factor = min(self.integral + _GAIN * excess, _HIGHEST_LOG_FACTOR)
            self.task.optimizer.alpha = BASE_ALPHA * math.exp(log_factor)
            if self.n_done == max(self.probes):
                self.task.weights[self.rows] = self.weights
        return result

    def _overconfidence(self) -> float:
        """Return the share by which the held-back rows' scores should shrink."""
        task = self.task
        task.optimizer.settle()
        hidden = task.network.body.predict(task.inputs[self.rows])
        targets, seed = task.targets[self.rows], task.streams.hold_out.integers(2**32)

        def slope(scale: float) -> float:
            rng = np.random.default_rng(seed)
            result = self.loss(hidden * scale, targets, rng, sample_weight=self.weights)
            return float(np.vdot(result.d_hidden, hidden))

        # Take one Newton step on the scale of the scores. If all held-back rows happen
        # to be right, they favour ever larger scores, so the slope of about one
        # mistake is added.
        here = slope(1.0)
        curvature = max(0.0, (here - slope(0.9)) / 0.1)
        mistake = min(2.0, len(self.rows) / 50)
        return max(-0.3, min((here + mistake) / (curvature + _INERTIA), 0.5))
