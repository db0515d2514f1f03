"""The probability of tokens that are not in the vocabulary."""

import math
import zlib

import numpy as np

from sknce._utils import fields
from sknce._utils.stored import Schema, Stored
from sknce.text.vocabulary import Counts, Token, Tokens


class LeftOut(Stored):
    """How often training met tokens outside the vocabulary, and how many kinds.

    Scoring gives them that much probability. Otherwise a model could raise its
    likelihood just by knowing fewer tokens.
    """

    _schema = Schema(
        "LeftOut", count=fields.count(), hashes=fields.array(np.int64, "n_kinds?")
    )

    def __init__(self) -> None:
        self.count = 0
        #: A hash of each distinct token, so that `partial_fit` counts it only once.
        self.hashes = np.empty(0, np.int64)

    def plus(self, tokens: Tokens, counts: Counts) -> "LeftOut":
        """Return a record that also holds these tokens."""
        more = LeftOut()
        more.count = self.count + int(counts.sum())
        hashes = np.fromiter(map(_hash, tokens), np.int64, len(tokens))
        hashes = np.sort(np.concatenate([self.hashes, hashes]))
        more.hashes = hashes[np.diff(hashes, prepend=~hashes[:1]) != 0]
        return more

    def log_shares(self, known_count: int) -> tuple[float, float]:
        """Return the log-probability of all known tokens, and of one unknown token.

        One more occurrence of one more token stands for those that training never met.
        """
        unknown = (self.count + 1) / (known_count + self.count + 1)
        known = max(known_count, 1) / (known_count + self.count + 1)
        return math.log(known), math.log(unknown / (len(self.hashes) + 1))


def _hash(token: Token) -> int:
    """Return the same number in every process, as `hash` does only for integers.

    The language model's hash, which its saved files fix, would add a second to a fit
    that leaves out a quarter of a million rare words.
    """
    if isinstance(token, str):
        return zlib.crc32(token.encode("utf-8", "surrogatepass"))
    return hash(token)
