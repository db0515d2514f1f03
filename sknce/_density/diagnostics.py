"""The warnings and errors that say when a value of log Z is not to be trusted."""

import math
import warnings

from sknce.energy import Partition
from sknce.energy.monte_carlo.partition import MIN_EFFECTIVE_SIZE

_MAKE_FINITE = "Set bounds, or use an energy that grows in every direction."


def require_normalizable(estimate: float) -> None:
    """Raise if the estimate of log Z says that there is no distribution."""
    if math.isnan(estimate):
        raise ValueError(
            "The fitted energy cannot be normalized, so there is no distribution to "
            f"draw from or to judge rows by. {_MAKE_FINITE}"
        )


def warn_if_unnormalized(
    estimate: float, effective_size: float, stacklevel: int
) -> bool:
    """Warn, and return True, if the estimate of log Z cannot normalize a score."""
    if math.isnan(estimate):
        message = (
            "The fitted energy cannot be normalized: exp(-E) has no finite "
            f"integral. So score is NaN. {_MAKE_FINITE}"
        )
    elif effective_size < MIN_EFFECTIVE_SIZE:
        message = (
            "The estimate of log Z rests on an effective sample size of "
            f"{effective_size:.1f}, under {MIN_EFFECTIVE_SIZE}, so "
            "score is NaN. Use a noise that covers the model better "
            "(noise='auto'), or raise max_partition_samples."
        )
    else:
        return False
    warnings.warn(message, stacklevel=stacklevel)
    return True


def warn_if_disagreeing(learned: float, partition: Partition, n_rows: int) -> None:
    """Warn if the learned log Z is further from the estimate than chance explains."""
    estimate, error, *_ = partition
    if abs(learned - estimate) > 0.1 + 4 * error + 2 / math.sqrt(n_rows):
        warnings.warn(
            f"The learned log Z, {learned:.3f}, disagrees with the "
            f"independent value, {estimate:.3f} +/- {error:.3f}. Scores use the "
            "latter; do not trust self_normalized=True. Use a noise that covers "
            "the data better (noise='auto'), a larger k or a more flexible energy.",
            stacklevel=5,
        )
