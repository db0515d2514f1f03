"""The epoch loop and what it works with: threads, hold-outs and random streams."""

from sknce._training.auto import Rule, or_auto
from sknce._training.holdout import (
    find_copies,
    group_copies,
    group_examples,
    hold_out,
    some_rows,
)
from sknce._training.loop import (
    DivergenceError,
    EarlyStopping,
    History,
    ProgressBar,
    Task,
    run_epochs,
)
from sknce._training.series import block_length
from sknce._training.streams import Streams
from sknce._training.threads import Workers, blocks, checkpoint
from sknce._training.warm_start import (
    describe_params,
    require_same_params,
    require_unchanged,
)

__all__ = [
    "DivergenceError",
    "EarlyStopping",
    "History",
    "ProgressBar",
    "Rule",
    "Streams",
    "Task",
    "Workers",
    "block_length",
    "blocks",
    "checkpoint",
    "describe_params",
    "find_copies",
    "group_copies",
    "group_examples",
    "hold_out",
    "or_auto",
    "require_same_params",
    "require_unchanged",
    "run_epochs",
    "some_rows",
]
