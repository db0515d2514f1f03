"""Noise-contrastive estimation as scikit-learn estimators."""

from sknce._density import NCEDensityEstimator
from sknce._embedding import NegativeSamplingEmbedder
from sknce._language import NCELanguageModel
from sknce._persistence import load, save
from sknce._version import __version__

__all__ = [
    "NCEDensityEstimator",
    "NCELanguageModel",
    "NegativeSamplingEmbedder",
    "__version__",
    "load",
    "save",
]
