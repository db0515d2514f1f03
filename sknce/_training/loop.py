"""The one epoch loop: schedule, early stopping, divergence and progress."""

import math
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Protocol, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from tqdm import tqdm

# A loss that ends this many times above where it began, plus one nat, has diverged.
_BLOWN_UP = 10


class DivergenceError(ValueError, FloatingPointError):
    """The loss or the weights grew without bound in training."""

    @classmethod
    def at(cls, learning_rate: float, symptom: str) -> "DivergenceError":
        """Return the error for a fit at `learning_rate` that showed `symptom`."""
        return cls(
            f"Training diverged: {symptom}. Use a learning_rate below "
            f"{learning_rate:g}, such as {learning_rate / 10:g}."
        )


class Task(Protocol):
    """A model with its data, as the loop sees it."""

    @property
    def n_steps(self) -> int:
        """The number of batches in an epoch."""

    def batches(self) -> Iterable[Any]:
        """Go through one epoch's batches."""

    def step(self, batch: Any, learning_rate: float) -> tuple[float, float]:
        """Train on a batch; return its summed loss and its count of observations."""


class Restorable(Protocol):
    """Weights that can go back to an earlier epoch."""

    def snapshot(self) -> object:
        """Return a copy of the weights."""

    def restore(self, snapshot: Any, /) -> None:
        """Go back to the weights of a snapshot."""


class Patience(Protocol):
    """An estimator, or a plan, that says when early stopping gives up."""

    @property
    def n_iter_no_change(self) -> int:
        """The number of epochs without a gain after which training stops."""

    @property
    def tol(self) -> float:
        """The least rise of the held-out score that counts as a gain."""


@dataclass
class EarlyStopping:
    """Stop when a held-out score no longer rises, and go back to its best epoch."""

    score: Callable[[], float]
    snapshot: Callable[[], object]
    restore: Callable[[Any], None]
    n_iter_no_change: int
    tol: float
    #: Whether the model as it stood before the first epoch may be the best.
    include_start: bool = False
    #: Whether to warn if the score still rose in the last epoch. Turn it off where all
    #: epochs are meant to run, and the rule only guards against overfitting.
    warn: bool = True

    @classmethod
    def watching(
        cls,
        model: Restorable,
        score: Callable[[], float],
        patience: Patience,
        *,
        warn: bool = True,
    ) -> Self:
        """Return the rule that keeps the epoch of `model` with the best `score`."""
        n_epochs, tol = patience.n_iter_no_change, patience.tol
        return cls(score, model.snapshot, model.restore, n_epochs, tol, warn=warn)

    def __post_init__(self) -> None:
        self.best_score = -math.inf
        self.n_stale = 0
        self._best: object = None

    def observe(self) -> float:
        """Score the model, and keep it if it is the best."""
        score = self.score()
        self.n_stale = 0 if score > self.best_score + self.tol else self.n_stale + 1
        if score > self.best_score:
            self._best = None  # Frees the old copy before the new one is made.
            self.best_score = score
            self._best = self.snapshot()
        return score

    def restore_best(self) -> None:
        """Go back to the best model seen."""
        if self._best is not None:
            self.restore(self._best)


@dataclass
class History:
    """The mean training loss, and any held-out score, of each epoch."""

    loss_curve: list[float] = field(default_factory=list)
    #: None if nothing was held out.
    validation_scores: list[float] | None = None

    @property
    def n_iter(self) -> int:
        """The number of epochs run."""
        return len(self.loss_curve)


class ProgressBar(tqdm):
    """The progress bar that `verbose` turns on."""

    monitor_interval = 0  # tqdm's monitor is a thread that would outlive the fit.


def run_epochs(
    task: Task,
    *,
    max_iter: int,
    learning_rate: float,
    stopping: EarlyStopping | None = None,
    verbose: int = 0,
    warmup: float = 0.0,
    final_rate: float = 0.0,
) -> History:
    """Train for at most `max_iter` epochs.

    The rate rises over the first `warmup` share of all steps, and falls linearly
    from `learning_rate` to the share `final_rate` of it.
    """
    scores: list[float] = []
    history = History([], None if stopping is None else scores)
    total = max(1, max_iter * task.n_steps)
    n_done = 0
    first_loss = None
    bar = ProgressBar(total=total, unit="step", disable=not verbose)
    with bar, np.errstate(over="ignore", invalid="ignore"):
        if stopping is not None and stopping.include_start:
            stopping.observe()
        for epoch in range(1, max_iter + 1):
            bar.set_description(f"epoch {epoch}/{max_iter}", refresh=False)
            epoch_loss = epoch_count = 0.0
            for batch in task.batches():
                share = 1 - (1 - final_rate) * min(n_done, total - 1) / total
                share *= min(1.0, (n_done + 1) / (warmup * total + 1))
                loss, count = task.step(batch, learning_rate * share)
                if not math.isfinite(loss):
                    symptom = f"the loss became {loss} in epoch {epoch}"
                    raise DivergenceError.at(learning_rate, symptom)
                if first_loss is None and count:
                    first_loss = loss / count
                epoch_loss += loss
                epoch_count += count
                n_done += 1
                bar.update()
            history.loss_curve.append(epoch_loss / epoch_count if epoch_count else 0.0)
            status = f"loss {history.loss_curve[-1]:.4f}"
            if stopping is not None:
                scores.append(stopping.observe())
                status += f", held-out {scores[-1]:.4f}"
            bar.set_postfix_str(status, refresh=False)
            if stopping is not None and stopping.n_stale >= stopping.n_iter_no_change:
                break

    last_loss = history.loss_curve[-1]
    if first_loss is not None and last_loss > _BLOWN_UP * (abs(first_loss) + 1):
        symptom = f"the loss rose from {first_loss:.3g} to {last_loss:.3g}"
        raise DivergenceError.at(learning_rate, symptom)
    if stopping is not None:
        stopping.restore_best()
        if stopping.warn and stopping.n_stale == 0:
            warnings.warn(
                f"The held-out score was still rising after max_iter={max_iter} "
                "epochs. Raise max_iter for a better fit.",
                ConvergenceWarning,
                stacklevel=2,
            )
    return history
