"""Pictures of fitted models and searches. They need matplotlib, the extra ``plot``."""

from sknce.plotting._density import DensityDisplay
from sknce.plotting._embedding import EmbeddingDisplay
from sknce.plotting._intervals import CoverageDisplay, IntervalDisplay
from sknce.plotting._log_partition import LogPartitionDisplay
from sknce.plotting._loss_curve import LossCurveDisplay
from sknce.plotting._odd_cells import OddCellsDisplay
from sknce.plotting._samples import SamplesDisplay
from sknce.plotting._search import SearchDisplay

__all__ = [
    "CoverageDisplay",
    "DensityDisplay",
    "EmbeddingDisplay",
    "IntervalDisplay",
    "LogPartitionDisplay",
    "LossCurveDisplay",
    "OddCellsDisplay",
    "SamplesDisplay",
    "SearchDisplay",
]
