"""All that is known about format 2, which release 0.2.0 wrote.

Each module adds what has changed in one part of sknce to the same `Step`.
"""

from sknce._persistence.v2 import density, embedding, language, networks  # noqa: F401
from sknce._persistence.v2.step import find_class

__all__ = ["find_class"]
