"""How the classifier's batches, epochs and steps are sized."""

import math


def auto_batch_size(n_rows: int) -> int:
    """Return a batch size that gives small data many steps and large data speed."""
    return min(max(n_rows // 32, 32), 512)


def auto_epochs(n_steps: int) -> int:
    """Return the number of epochs, each of `n_steps` batches."""
    return min(max(round(700 / n_steps), 2), 100)


def slowdown(n_steps: int) -> float:
    """Return the share of the learning rate that `partial_fit` uses after `n_steps`."""
    return 1 / math.sqrt(1 + n_steps / 100)
