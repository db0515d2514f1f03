"""The language model's methods that score given text."""

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sknce._language.base import BaseLanguageModel
from sknce._language.text import Batch, Positions
from sknce._language.vocabulary import UNKNOWN, UnknownWords
from sknce._training import Workers
from sknce._utils.typing import Floats
from sknce._utils.validation import ParameterError, check_flag, check_option


class ScoringMixin(BaseLanguageModel):
    """Log-probabilities of tokens and documents."""

    unknown: str
    vocabulary: Collection[str | int] | None
    _unknown_words: UnknownWords

    def score_tokens(
        self, X: Any, *, self_normalized: bool = False
    ) -> list[NDArray[np.float64]]:
        """Return the log-probability of each token, given those before it.

        By default an unknown word gets only its share of the mass of ``"<unk>"``, so
        that scores compare between vocabularies; see the parameter `unknown`.

        Parameters
        ----------
        X : corpus
            Documents: strings, or sequences of tokens.
        self_normalized : bool, default=False
            Trust the learned log Z and skip the sum over the vocabulary. That is far
            faster, and too high by `log_partition_error`.

        Returns
        -------
        scores : list of ndarray
            For each document, one value for each token and a last one for its end.
        """
        scores, lengths = self._score(X, self_normalized)
        return np.split(scores, np.cumsum(lengths[:-1]))

    def score_samples(
        self, X: Any, *, self_normalized: bool = False
    ) -> NDArray[np.float64]:
        """Return the log-probability of each document: the sum of `score_tokens`.

        Parameters
        ----------
        X : corpus
            Documents: strings, or sequences of tokens.
        self_normalized : bool, default=False
            Trust the learned log Z and skip the sum over the vocabulary.

        Returns
        -------
        scores : ndarray of shape (n_documents,)
            Log-probabilities in nats.
        """
        scores, lengths = self._score(X, self_normalized)
        return np.add.reduceat(scores, np.cumsum(lengths) - lengths)

    def score(self, X: Any, y: Any = None) -> float:
        """Return the exactly normalized mean log-likelihood per token.

        Parameters
        ----------
        X : corpus
            Documents: strings, or sequences of tokens.
        y : None
            Ignored.

        Returns
        -------
        score : float
            In nats, with each document's end as one token. Higher is better.
        """
        return float(self._score(X, self_normalized=False)[0].mean())

    def perplexity(self, X: Any) -> float:
        """Return the exact perplexity, ``exp(-score(X))``.

        Parameters
        ----------
        X : corpus
            Documents: strings, or sequences of tokens.

        Returns
        -------
        perplexity : float
            Lower is better.
        """
        with np.errstate(over="ignore"):
            return float(np.exp(-self.score(X)))

    def unknown_rate(self, X: Any) -> float:
        """Return the share of the words of `X` that are not in the vocabulary.

        Parameters
        ----------
        X : corpus
            Documents: strings, or sequences of tokens.

        Returns
        -------
        rate : float
            From 0 to 1. A literal ``"<unk>"`` is known if the training text had one.
        """
        corpus, text = self._read(X)
        is_unknown = self._is_unknown(text)
        if self._unknown_words.n_literal:
            is_unknown &= corpus.tokens != UNKNOWN
        return float(corpus.counts[is_unknown].sum() / max(1, len(corpus.ids)))

    def _shares_unknown(self) -> bool:
        """Check `unknown`, and tell whether unknown words share out their mass."""
        if check_option("unknown", self.unknown, ("share", "token")) == "share":
            return True
        if self.vocabulary is None:
            raise ParameterError(
                "unknown='token' needs a fixed vocabulary, since a model would "
                "otherwise score better just by knowing fewer words. Pass "
                "vocabulary=, or use unknown='share'."
            )
        return False

    def _score(
        self, X: Any, self_normalized: bool
    ) -> tuple[NDArray[np.float64], Positions]:
        """Return the scores of all documents in one array, and how many each has."""
        check_flag("self_normalized", self_normalized)
        corpus, text = self._read(X)
        network = self._network
        is_shared = self._is_unknown(text) & self._shares_unknown()
        log_shares = self._unknown_words.log_shares(corpus, is_shared)
        rate = network.trusted_score if self_normalized else network.log_likelihood

        def score(batch: Batch, hidden: Floats) -> Floats:
            return log_shares[batch.ids] + rate(batch, hidden)

        with Workers(self.n_jobs) as workers:
            scores = network.evaluate(score, text, range(text.n_positions), workers)
        return scores, np.diff(text.offsets) + 1
