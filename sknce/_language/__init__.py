"""The language model."""

from sknce._language.estimator import NCELanguageModel

__all__ = ["NCELanguageModel"]
