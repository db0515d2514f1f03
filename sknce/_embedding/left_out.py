"""The record of the tokens that are not in the vocabulary."""

import math
from itertools import islice, repeat

import numpy as np

from sknce._utils import fields
from sknce._utils.stored import Schema, Stored
from sknce._utils.typing import Mask
from sknce.text.corpus import Corpus
from sknce.text.vocabulary import Counts, Token, Tokens

_MOST_WAITING = 250_000


class LeftOut(Stored):
    """How often training met tokens outside the vocabulary, and how many kinds.

    Scoring gives them that much probability. Otherwise a model could raise its
    likelihood just by knowing fewer tokens. A rare token may be a secret, so nothing
    else about them is stored, not even a hash.

    Only in memory, `waiting` counts the latest ones that ``partial_fit`` has met, so
    that a token can reach ``min_count`` over several calls. A token that is not waiting
    counts as a new kind when it comes again, which can only lower a score.
    """

    _schema = Schema(
        "LeftOut", derived=["waiting"], count=fields.count(), n_kinds=fields.count()
    )

    def __init__(self, count: int = 0, n_kinds: int = 0) -> None:
        self.count, self.n_kinds = count, n_kinds
        self._derive()

    def _derive(self) -> None:
        self.waiting: dict[Token, int] = {}

    def counts_of(self, tokens: Tokens) -> Counts:
        """Return how often each token has occurred while it was waiting."""
        return np.fromiter(map(self.waiting.get, tokens, repeat(0)), np.int64)

    def plus(self, corpus: Corpus, is_out: Mask, is_partial: bool) -> "LeftOut":
        """Return the record after a corpus, whose marked tokens were left out."""
        earlier = self.counts_of(corpus.tokens)
        record = LeftOut(
            self.count + int(corpus.counts[is_out].sum() - earlier[~is_out].sum()),
            self.n_kinds + int(is_out.sum() - np.count_nonzero(earlier)),
        )
        if is_partial:
            waiting = self.waiting.copy()
            for token in corpus.tokens[earlier > 0]:
                del waiting[token]
            # Those that have gone unseen for longest are dropped, the rarest first.
            tokens, totals = corpus.tokens[is_out], (earlier + corpus.counts)[is_out]
            waiting.update(zip(tokens[::-1], totals[::-1].tolist(), strict=True))
            first = max(len(waiting) - _MOST_WAITING, 0)
            record.waiting = dict(islice(waiting.items(), first, None))
        return record

    def log_shares(self, known_count: int) -> tuple[float, float]:
        """Return the log-probability of all known tokens, and of one unknown token.

        One more occurrence of one more token stands for those that training never met.
        """
        unknown = (self.count + 1) / (known_count + self.count + 1)
        known = max(known_count, 1) / (known_count + self.count + 1)
        return math.log(known), math.log(unknown / (self.n_kinds + 1))
