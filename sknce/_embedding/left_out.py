"""The probability of tokens that are not in the vocabulary."""

import math

from sknce._utils import fields
from sknce._utils.stored import Schema, Stored
from sknce.text.vocabulary import Counts


class LeftOut(Stored):
    """How often training met tokens outside the vocabulary, and how many kinds.

    Scoring gives them that much probability. Otherwise a model could raise its
    likelihood just by knowing fewer tokens. A rare token may be a secret, so nothing
    else about them is kept, not even a hash.
    """

    _schema = Schema("LeftOut", count=fields.count(), n_kinds=fields.count())

    def __init__(self, count: int = 0, n_kinds: int = 0) -> None:
        self.count, self.n_kinds = count, n_kinds

    def plus(self, counts: Counts) -> "LeftOut":
        """Return a record that also holds tokens with these counts.

        A token that comes again counts as a new kind, which can only lower a score.
        """
        return LeftOut(self.count + int(counts.sum()), self.n_kinds + len(counts))

    def log_shares(self, known_count: int) -> tuple[float, float]:
        """Return the log-probability of all known tokens, and of one unknown token.

        One more occurrence of one more token stands for those that training never met.
        """
        unknown = (self.count + 1) / (known_count + self.count + 1)
        known = max(known_count, 1) / (known_count + self.count + 1)
        return math.log(known), math.log(unknown / (self.n_kinds + 1))
