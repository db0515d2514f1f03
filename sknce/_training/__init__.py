"""The epoch loop, and the threads that work for it."""

from sknce._training.loop import (
    DivergenceError,
    EarlyStopping,
    History,
    ProgressBar,
    Task,
    run_epochs,
)
from sknce._training.threads import Workers, blocks, checkpoint

__all__ = [
    "DivergenceError",
    "EarlyStopping",
    "History",
    "ProgressBar",
    "Task",
    "Workers",
    "blocks",
    "checkpoint",
    "run_epochs",
]
