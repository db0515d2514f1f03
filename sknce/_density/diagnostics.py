"""The warnings that say when a value of log Z is not to be trusted."""

import math
import warnings

from sknce.energy import Partition
from sknce.energy.monte_carlo.partition import MIN_EFFECTIVE_SIZE


def warn_if_unnormalized(
    estimate: float, effective_size: float, stacklevel: int
) -> bool:
    """Warn, and return True, if the estimate of log Z cannot normalize a score."""
    if math.isnan(estimate):
        message = (
            "The fitted energy cannot be normalized: exp(-E) has no finite "
            "integral, as when a precision is not positive definite. So score is "
            "NaN. Set bounds, or use an energy that grows in every direction, a "
            "wider noise, or more rows."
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
