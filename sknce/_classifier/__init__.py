"""Classification among very many classes."""

from sknce._classifier.estimator import NCEClassifier
from sknce._classifier.scorer import log_likelihood_scorer

__all__ = ["NCEClassifier", "log_likelihood_scorer"]
