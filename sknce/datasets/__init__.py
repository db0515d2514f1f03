"""Data for examples and tests: generators with known answers, and real text."""

from sknce.datasets._contrastive import make_correlated_gaussians, make_slow_sequence
from sknce.datasets._density import make_ica, make_ising
from sknce.datasets._language import make_markov_text
from sknce.datasets._text import load_python_reference

__all__ = [
    "load_python_reference",
    "make_correlated_gaussians",
    "make_ica",
    "make_ising",
    "make_markov_text",
    "make_slow_sequence",
]
