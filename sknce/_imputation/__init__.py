"""The imputer, which fills a table's gaps in a pipeline."""

from sknce._imputation.estimator import NCEImputer

__all__ = ["NCEImputer"]
