"""Normalizing and sampling an energy of which only the log-score is known."""
