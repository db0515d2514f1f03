"""Saving estimators in a format that holds no code."""

from sknce._persistence.api import load, save

__all__ = ["load", "save"]
