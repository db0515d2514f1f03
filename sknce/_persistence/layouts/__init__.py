"""The classes that files may hold, each with a check of its fitted state.

Kernels trust the shapes and indices of fitted state, so a check must cover whatever
reaches one. Class and attribute names are part of the format: to change one, add a
migration in ``api.py``.
"""

from sknce._persistence.layouts import contrast, density, shared, text

__all__ = ["contrast", "density", "shared", "text"]
