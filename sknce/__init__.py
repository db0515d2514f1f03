"""Noise-contrastive estimation as scikit-learn estimators."""

from sknce._version import __version__

__all__ = [
    "__version__",
]
