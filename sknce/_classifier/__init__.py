"""Classification among very many classes."""

from sknce._classifier.estimator import NCEClassifier

__all__ = ["NCEClassifier"]
