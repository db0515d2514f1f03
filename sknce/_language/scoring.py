"""The language model's methods that score given text."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain, repeat
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sknce._language.base import BaseLanguageModel
from sknce._language.spans import Spans
from sknce._language.text import Batch, Positions, Text, sentence_places
from sknce._language.unknown import UnknownWords
from sknce._language.vocabulary import END, UNKNOWN
from sknce._language.window import Window
from sknce._training import Workers
from sknce._utils.typing import Floats
from sknce._utils.validation import ParameterError, check_flag, check_option
from sknce.text.encoding import Corpus, iter_documents
from sknce.text.vocabulary import Token, check_same_kind

_SHORT = 256  # The most tokens for the shortcut. BLAS is faster for more.


class ScoringMixin(BaseLanguageModel):
    """Log-probabilities of tokens and documents."""

    unknown: str
    vocabulary: Collection[str | int] | None
    _unknown_words: UnknownWords

    def score_tokens(
        self,
        X: Any,
        *,
        self_normalized: bool = False,
        prefix: Any = None,
        end: bool = True,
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
            faster, and off by at most `log_partition_error`.
        prefix : document or list of documents, default=None
            Text that is read before each document but not scored: one document for
            all of `X`, or one for each. A list of strings is read as `X` is: as
            documents if `X` holds strings, and otherwise as one document's tokens.
            If both are mappings, they are matched by key.
        end : bool, default=True
            Whether to score each document's end. False suits unfinished text.

        Returns
        -------
        scores : list of ndarray
            For each document, one value for each token and, with `end`, one for its
            end.
        """
        scores, lengths = self._score(X, self_normalized, prefix, end)
        return np.split(scores, np.cumsum(lengths[:-1]))

    def score_samples(
        self,
        X: Any,
        *,
        self_normalized: bool = False,
        prefix: Any = None,
        end: bool = True,
        per_token: bool = False,
    ) -> NDArray[np.float64]:
        """Return the log-probability of each document: the sum of `score_tokens`.

        Parameters
        ----------
        X : corpus
            Documents: strings, or sequences of tokens.
        self_normalized : bool, default=False
            Trust the learned log Z and skip the sum over the vocabulary.
        prefix : document or list of documents, default=None
            Text that is read before each document but not scored; see `score_tokens`.
        end : bool, default=True
            Whether to score each document's end.
        per_token : bool, default=False
            Return the mean of `score_tokens`, which compares between documents of
            different lengths. ``exp(-mean)`` is the document's perplexity. The mean
            is NaN for an empty document with ``end=False``.

        Returns
        -------
        scores : ndarray of shape (n_documents,)
            Log-probabilities in nats.
        """
        check_flag("per_token", per_token)
        scores, lengths = self._score(X, self_normalized, prefix, end)
        owners = np.arange(len(lengths)).repeat(lengths)
        sums = np.bincount(owners, scores, len(lengths)).astype(np.float64, copy=False)
        return sums / np.where(lengths, lengths, np.nan) if per_token else sums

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
        self, X: Any, self_normalized: bool, prefix: Any = None, end: bool = True
    ) -> tuple[NDArray[np.float64], Positions]:
        """Return the scores of all documents in one array, and how many each has."""
        check_flag("self_normalized", self_normalized)
        check_flag("end", end)
        if (
            self_normalized
            and (few := self._score_sentence(X, prefix, end)) is not None
        ):
            return few, np.array([len(few)])
        corpus, text, n_unscored = (
            (*self._read(X), 0) if prefix is None else self._read_after(prefix, X)
        )
        lengths = text.offsets[1:] - text.offsets[:-1] + (end - n_unscored)
        positions: Positions | range = range(text.n_positions)
        if prefix is not None or not end:
            positions = Spans(text.starts + n_unscored, lengths).positions()
        network, mixture = self._network, self._mixture
        is_shared = self._is_unknown(text) & self._shares_unknown()
        log_shares = self._unknown_words.log_shares(corpus.tokens, is_shared)
        rate = network.trusted_score if self_normalized else network.log_likelihood

        def score(batch: Batch, hidden: Floats) -> Floats:
            scores = rate(batch, hidden)
            if mixture is not None:
                scores = mixture.score(text.places(batch.positions), scores)
            return log_shares[batch.ids] + scores

        with Workers(self.n_jobs) as workers:
            return network.evaluate(score, text, positions, workers), lengths

    def _score_sentence(self, X: Any, prefix: Any, end: bool) -> Floats | None:
        """Return the fast scores of one short document by a shortcut, if it applies.

        Decoders and filters score one sentence at a time, and the general path takes
        several times longer to set up than such a sentence takes to compute.
        """
        network = getattr(self, "_network", None)
        if (
            type(X) is not list
            or len(X) != 1
            or network is None
            or not isinstance(network.context, Window)
            or len(network.normalizer.keys)
            or len(network.ngrams.keys)
            or (type(prefix) is list and type(X[0]) is not list)
        ):
            return None
        before = [] if prefix is None else self._short_tokens(prefix)
        tokens = self._short_tokens(X[0])
        if before is None or not tokens:
            return None
        tokens = [*before, *tokens]
        if set(map(type, tokens)) not in ({str}, {int}):
            return None
        unknown, is_shared = self.vocabulary_[UNKNOWN], self._shares_unknown()
        words = list(map(self.vocabulary_.get, [*tokens, END], repeat(unknown)))
        log_z = network.normalizer.shared.value.item()
        scores = network.context.score_sentence(network.output, words, log_z)
        if (mixture := self._mixture) is not None:
            scores = mixture.score(sentence_places(words), scores)
        if unknown in words:
            check_same_kind(self.vocabulary_, tokens)
            is_unknown = np.array(
                [is_shared and word == unknown for word in words[:-1]]
            )
            scores += self._unknown_words.log_shares(
                np.array(tokens, object), is_unknown
            )
        return scores[len(before) : len(tokens) + end]

    def _short_tokens(self, document: object) -> Sequence[Token] | None:
        """Return the tokens of a short list, or of a short string split at spaces."""
        if type(document) is str and self.tokenizer is None:
            tokens = document.split() if len(document) <= 20 * _SHORT else None
        else:
            tokens = document if type(document) is list else None
        return tokens if tokens is not None and len(tokens) <= _SHORT else None

    def _read_after(self, prefix: Any, X: Any) -> tuple[Corpus, Text, Positions]:
        """Read each document joined to its prefix; add the prefixes' lengths."""
        documents = list(iter_documents(X))
        if isinstance(prefix, Mapping) and isinstance(X, Mapping):
            if absent := [key for key in X if key not in prefix]:
                raise ValueError(
                    f"prefix lacks the key {absent[0]!r} of X. Give each key a prefix, "
                    "which may be empty."
                )
            prefix = {key: prefix[key] for key in X}
        pairs = zip(_one_for_each(prefix, documents), documents, strict=True)
        try:
            corpus, text = self._read(chain.from_iterable(pairs))
        except (TypeError, ValueError) as error:
            self._read(documents)  # If X is at fault, this names the right document.
            raise type(error)(f"prefix cannot be read. {error}") from None
        joined = Text(text.ids, text.offsets[::2].copy(), text.lookup)
        return corpus, joined, np.diff(text.offsets)[::2]


def _one_for_each(prefix: Any, documents: list[object]) -> list[object]:
    """Return the prefix of each document."""
    if isinstance(prefix, str | bytes) or not isinstance(prefix, Iterable):
        return [prefix] * len(documents)
    items = list(iter_documents(prefix))
    if not items or not documents or isinstance(items[0], Integral):
        return [items] * len(documents)
    if isinstance(items[0], str) and not isinstance(documents[0], str):
        return [items] * len(documents)
    if len(items) != len(documents):
        raise ValueError(
            f"prefix holds {len(items):,} documents and X holds {len(documents):,}. "
            "Pass one prefix for each document, or one string for all of them."
        )
    return items
