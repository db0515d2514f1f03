"""Noise-contrastive estimation as scikit-learn estimators."""

from importlib import import_module
from types import ModuleType

from sknce._classifier import NCEClassifier
from sknce._contrastive import InfoNCEEncoder, MutualInformation, mutual_information
from sknce._density import NCEDensityEstimator, Summary
from sknce._embedding import NegativeSamplingEmbedder
from sknce._imputation import NCEImputer
from sknce._language import NCELanguageModel
from sknce._persistence import load, save
from sknce._regression import NCERegressor
from sknce._utils.release import __version__
from sknce._utils.versions import show_versions
from sknce.metrics import log_likelihood_scorer

__all__ = [
    "InfoNCEEncoder",
    "MutualInformation",
    "NCEClassifier",
    "NCEDensityEstimator",
    "NCEImputer",
    "NCELanguageModel",
    "NCERegressor",
    "NegativeSamplingEmbedder",
    "Summary",
    "__version__",
    "load",
    "log_likelihood_scorer",
    "mutual_information",
    "save",
    "show_versions",
]


def __getattr__(name: str) -> ModuleType:
    """Import a public module when it is first used."""
    if name in ("datasets", "energy", "noise", "objectives", "plotting", "text"):
        return import_module(f"sknce.{name}")
    raise AttributeError(f"module 'sknce' has no attribute {name!r}")
