"""Joining collocations, such as "new york", into single tokens."""

from collections.abc import Iterable, Iterator, Mapping, Sized
from dataclasses import dataclass
from itertools import compress, count, pairwise
from typing import Any, Self

import numpy as np
from scipy.sparse import coo_array, csr_array
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from sknce._training import blocks
from sknce._utils import fields
from sknce._utils.files import PathLike
from sknce._utils.stored import Schema, Stored
from sknce._utils.typing import Mask
from sknce._utils.validation import ParameterError, check_int, check_real
from sknce.text._documents import document_tokens, iter_documents
from sknce.text._line_corpus import LineCorpus
from sknce.text._tokenizers import TokenizerParam, resolve_tokenizer
from sknce.text.corpus import Corpus
from sknce.text.encoding import encode

_PAIRS_AT_ONCE = 2**22


def _are_phrases(value: object) -> bool:
    return isinstance(value, dict) and all(
        isinstance(pair, tuple) and list(map(type, pair)) == [str, str]
        for pair in value
    )


class Phrases(TransformerMixin, Stored, BaseEstimator):
    """Join pairs of words that occur together far more often than by chance.

    A pair's score is its normalized pointwise mutual information,
    ``log(p(ab) / (p(a) p(b))) / -log p(ab)``. That is 0 for independent words, and 1
    for words that never occur apart. A second `Phrases` after the first joins
    phrases of three and four words.

    Read more in the :ref:`guide <phrases>`.

    Parameters
    ----------
    min_count : int, default=5
        A phrase must occur at least this often.
    threshold : float, default=0.5
        A phrase must score more than this, from -1 to 1. Lower it for more phrases.
    delimiter : str, default="_"
        What stands between the words of a phrase.
    tokenizer : {"words", "characters"} or callable, default=None
        Turns a string into a list of tokens. By default, :meth:`str.split`.
    cache_dir : str or path, default=None
        A folder in which :meth:`fit` keeps the encoded corpus as a memory-mapped file.

    Attributes
    ----------
    phrases_ : dict
        The score of each pair of words that is joined, highest first.

    References
    ----------
    Bouma (2009). Normalized (pointwise) mutual information in collocation extraction.

    Examples
    --------
    >>> from sknce.text import Phrases
    >>> text = [f"day{i} in new york" for i in range(9)] + ["in a park in town"] * 4
    >>> phrases = Phrases().fit(text)
    >>> list(phrases.phrases_)[0]
    ('new', 'york')
    >>> phrases.transform(["new york is not new"])
    [['new_york', 'is', 'not', 'new']]
    """

    _schema = Schema(
        "Phrases", phrases_=fields.such_that(_are_phrases, "scores of pairs of strings")
    )

    def __init__(
        self,
        min_count: int = 5,
        threshold: float = 0.5,
        *,
        delimiter: str = "_",
        tokenizer: TokenizerParam = None,
        cache_dir: PathLike | None = None,
    ) -> None:
        self.min_count = min_count
        self.threshold = threshold
        self.delimiter = delimiter
        self.tokenizer = tokenizer
        self.cache_dir = cache_dir

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the phrases of a corpus.

        Parameters
        ----------
        X : iterable or mapping of documents, or LineCorpus
            Each document is a string, or a sequence of strings.
        y : None
            Ignored.

        Returns
        -------
        self : object
            The fitted transformer.
        """
        self._check_params()
        corpus = encode(X, tokenizer=self.tokenizer, cache_dir=self.cache_dir)
        if not all(isinstance(token, str) for token in corpus.tokens):
            raise TypeError(
                "Phrases joins strings, but X has int tokens. Pass "
                "[[str(token) for token in document] for document in X]."
            )
        together = _count_pairs(corpus, corpus.counts >= self.min_count)
        is_common = together.data >= self.min_count
        pairs = np.column_stack([together.row[is_common], together.col[is_common]])
        log_joint = np.log(together.data[is_common] / len(corpus.ids))
        log_apart = np.log(corpus.counts[pairs] / len(corpus.ids)).sum(axis=1)
        scores = log_apart / log_joint - 1
        best = np.argsort(-scores, kind="stable")[: np.sum(scores > self.threshold)]
        words = map(tuple, corpus.tokens[pairs[best]].tolist())
        self.phrases_ = dict(zip(words, scores[best].tolist(), strict=True))
        return self

    def transform(self, X: Any) -> Iterable[list[str]]:
        """Join the phrases of each document, from left to right.

        Parameters
        ----------
        X : iterable or mapping of documents, or LineCorpus
            Each document is a string, or a sequence of strings.

        Returns
        -------
        documents : list of lists of str, or a lazy iterable of them
            A corpus in memory gives a list. A `LineCorpus` or another stream gives a
            stream, which joins the phrases of a document when it is read.
        """
        check_is_fitted(self)
        self._check_params()
        joined = JoinedCorpus(X, self.phrases_, self.delimiter, self.tokenizer)
        if isinstance(X, Iterator):
            return iter(joined)
        if isinstance(X, LineCorpus | JoinedCorpus):
            return joined
        is_stream = isinstance(X, Iterable) and not isinstance(X, Sized)
        return joined if is_stream else list(iter(joined))

    def fit_transform(self, X: Any, y: Any = None) -> Iterable[list[str]]:
        """Find the phrases of a corpus, and join them.

        Parameters
        ----------
        X : iterable or mapping of documents, or LineCorpus
            It is read twice, so a generator is first copied into a list.
        y : None
            Ignored.

        Returns
        -------
        documents : list of lists of str, or a lazy iterable of them
            As :meth:`transform` gives them.
        """
        if isinstance(X, Iterator):
            X = [list(each) if isinstance(each, Iterator) else each for each in X]
        return self.fit(X).transform(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.two_d_array = False
        tags.transformer_tags.preserves_dtype = []
        return tags

    def _check_params(self) -> None:
        check_int("min_count", self.min_count)
        check_real("threshold", self.threshold, -1, 1)
        if not isinstance(self.delimiter, str):
            raise ParameterError(
                f"delimiter must be a string, such as '_', got {self.delimiter!r}."
            )


@dataclass(eq=False, repr=False)
class JoinedCorpus(Stored):
    """The documents of `source` with their phrases joined, made as they are read.

    It has a length and takes an index if `source` does, so a search can split it.
    """

    _schema = Schema("JoinedCorpus", pickle_only=True)

    source: Any
    phrases: Mapping[tuple[str, str], float]
    delimiter: str
    tokenizer: TokenizerParam

    def __iter__(self) -> Iterator[list[str]]:
        for position, document in enumerate(iter_documents(self.source)):
            yield self._join(document, position)

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, key: Any) -> "list[str] | JoinedCorpus":
        part = self.source[key]
        if isinstance(part, LineCorpus | JoinedCorpus):
            return JoinedCorpus(part, self.phrases, self.delimiter, self.tokenizer)
        return self._join(part, key)

    def __repr__(self) -> str:
        return f"<{self.source!r} with {len(self.phrases):,} phrases joined>"

    @property
    def shape(self) -> tuple[int]:
        """The number of documents, as a tuple of one."""
        return self.source.shape

    def _join(self, document: object, position: int) -> list[str]:
        split = resolve_tokenizer(self.tokenizer) or str.split
        tokens: list[Any] = list(document_tokens(document, position, split))
        joined, done = [], 0
        for at in compress(count(), map(self.phrases.__contains__, pairwise(tokens))):
            if at >= done:  # Otherwise its first word ended the phrase before it.
                joined += tokens[done:at]
                joined.append(tokens[at] + self.delimiter + tokens[at + 1])
                done = at + 2
        return joined + tokens[done:]


def _count_pairs(corpus: Corpus, is_wanted: Mask) -> coo_array:
    """Count how often each wanted id follows each other one within a document."""
    counts = csr_array((len(is_wanted), len(is_wanted)), dtype=np.int64)
    for part in blocks(len(corpus.ids) - 1, _PAIRS_AT_ONCE):
        ids = corpus.ids[part.start : part.stop + 1]
        wanted = is_wanted[ids]
        is_pair = wanted[:-1] & wanted[1:]
        low, high = corpus.offsets.searchsorted([part.start, part.stop], "right")
        is_pair[corpus.offsets[low:high] - part.start - 1] = False
        pairs = ids[:-1][is_pair], ids[1:][is_pair]
        counts += csr_array((np.ones(len(pairs[0]), np.int32), pairs), counts.shape)
    return counts.tocoo()
