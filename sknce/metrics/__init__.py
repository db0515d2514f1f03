"""Scorers for searches: pass one as ``scoring``."""

from sknce.metrics._hit_rate import hit_rate_scorer, ndcg_scorer
from sknce.metrics._likelihood import log_likelihood_scorer

__all__ = ["hit_rate_scorer", "log_likelihood_scorer", "ndcg_scorer"]
