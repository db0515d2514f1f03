"""Noise-contrastive estimation as scikit-learn estimators."""

from sknce._language import NCELanguageModel
from sknce._version import __version__

__all__ = [
    "NCELanguageModel",
    "__version__",
]
