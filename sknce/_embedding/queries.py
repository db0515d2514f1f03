"""The embedder's vectors: looking them up, their neighbours, and their files."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from sknce._embedding.base import BaseEmbedder
from sknce._embedding.model import Vectors
from sknce._embedding.neighbours import is_one_token, lengths, read_terms, unit
from sknce._embedding.word2vec import read_word2vec, write_word2vec
from sknce._training import Workers
from sknce._utils.files import PathLike
from sknce._utils.typing import Auto, Floats, Indices, Mask
from sknce._utils.validation import check_int
from sknce.text.ranking import rank
from sknce.text.vocabulary import Token, Tokens, as_list, mark_tokens


class Queries(BaseEmbedder):
    """The methods of `NegativeSamplingEmbedder` that need only its input vectors."""

    def get_vectors(self, tokens: Token | Iterable[Token]) -> Vectors:
        """Look up vectors by token.

        Parameters
        ----------
        tokens : str, int or iterable of them
            A token, or several. An unknown one raises KeyError, unless the model has
            `subwords`: then it gets the mean of its known n-grams, or zeros.

        Returns
        -------
        vectors : ndarray of shape (n_components,) or (len(tokens), n_components)
            A copy of their rows of `embeddings_`.
        """
        vectors, _ = self._look_up(tokens)
        return vectors[0] if is_one_token(tokens) else vectors

    def most_similar(
        self,
        positive: Any,
        negative: Any = (),
        n: int | None = 10,
        *,
        restrict_vocab: int | Iterable[Token] | None = None,
    ) -> list[tuple[Token, float]]:
        """Find the tokens nearest to a token, or to a sum and difference of tokens.

        ``most_similar(["king", "woman"], ["man"])`` completes an analogy. The query
        adds up its tokens' vectors at unit length, and leaves those tokens out of the
        result. Tokens that training never reached are left out too (see `has_vector_`).
        In the query, such a token raises KeyError, as does a word with no known n-gram.

        Parameters
        ----------
        positive : token, (token, weight) tuple, vector, or list of them
            What to add. Tokens are looked up as by :meth:`get_vectors`. A vector of
            floats is added at its own length.
        negative : the same, default=()
            What to subtract.
        n : int or None, default=10
            The most neighbours to return. None returns all.
        restrict_vocab : int or iterable of tokens, default=None
            Search only this many of the first `tokens_`, which are the commonest, or
            only those of these tokens that are in the vocabulary.

        Returns
        -------
        neighbours : list of (token, float)
            Tokens with their cosines, nearest first; none if the query adds up to zero.
        """
        query, own_rows, without_vector = self._add_up(positive, negative)
        if without_vector:
            raise KeyError(
                f"{without_vector[0]!r} has no neighbours, because the model has "
                "learned no vector for it or for any of its n-grams. Leave it out of "
                "the query, or train on text that has it beside other tokens."
            )
        allowed = self.has_vector_ & self._restrict(restrict_vocab) & query.any()
        allowed[own_rows[own_rows >= 0]] = False
        n = len(allowed) if n is None else check_int("n", n)
        cosines, rows = self._nearest(query[None], allowed, min(n, allowed.sum()))
        return list(zip(self.tokens_[rows[0]], cosines[0].tolist(), strict=True))

    def kneighbors(
        self, tokens: Token | Iterable[Token] | None = None, n_neighbors: int = 10
    ) -> tuple[Floats, Tokens]:
        """Find the nearest other tokens of many tokens at once.

        Parameters
        ----------
        tokens : str, int or iterable of them, default=None
            The queries, looked up as by :meth:`get_vectors`. None is all of `tokens_`.
        n_neighbors : int, default=10
            The number of neighbours of each, if the vocabulary has that many others.

        Returns
        -------
        cosines : ndarray of shape (n_queries, n_neighbors), dtype=float32
            The cosine with each neighbour, highest first.
        neighbours : ndarray of shape (n_queries, n_neighbors), dtype=object
            The tokens, as :meth:`most_similar` finds them. A query for which the model
            has learned no vector gets None, with the cosine 0.
        """
        check_is_fitted(self)
        queries, own_rows = self._look_up(self.tokens_ if tokens is None else tokens)
        allowed = self.has_vector_
        n_others = allowed.sum() - allowed[own_rows[own_rows >= 0]].any()
        n = min(check_int("n_neighbors", n_neighbors), n_others)
        cosines, rows = self._nearest(queries, allowed, n, own_rows)
        neighbours, is_blank = self.tokens_[rows], ~self._is_learned(queries, own_rows)
        cosines[is_blank], neighbours[is_blank] = 0, None
        return cosines.astype(np.float32), neighbours

    def similarity(self, a: Any, b: Any) -> float:
        """Return the cosine between two tokens, or between two groups of tokens.

        Parameters
        ----------
        a, b : token, (token, weight) tuple, vector, or list of them
            Each is added up as the query of :meth:`most_similar` is.

        Returns
        -------
        cosine : float
            From -1 to 1; 0 if either vector is zero or was never learned.
        """
        return float(np.clip(self._add_up(a)[0] @ self._add_up(b)[0], -1, 1))

    def save_word2vec(self, path: PathLike, binary: bool = False) -> None:
        """Write `tokens_` and `embeddings_` in word2vec's format, which gensim reads.

        The file holds nothing else. With `subwords`, it has each word's composed
        vector, but not the n-grams; :func:`sknce.save` keeps the whole model.

        Parameters
        ----------
        path : str or path
            The file. If writing fails, an existing one is left whole.
        binary : bool, default=False
            Whether to write the binary format, which is smaller and faster, or text.
        """
        check_is_fitted(self)
        write_word2vec(path, self.tokens_, self.embeddings_, binary=binary)

    @classmethod
    def load_word2vec(
        cls,
        path: PathLike,
        encoding: str = "utf-8",
        *,
        binary: bool | None = None,
        header: bool | Auto = "auto",
        errors: str = "strict",
        limit: int | None = None,
        max_dimensions: int | None = None,
        max_distinct_tokens: int | None = None,
        max_token_length: int | None = None,
    ) -> Self:
        """Make a fitted embedder from a file of vectors.

        It can :meth:`transform` and find neighbours. It cannot :meth:`score` or
        :meth:`predict`, since the file has no output vectors or counts. To keep it
        fixed in a pipeline, wrap it in :class:`~sklearn.frozen.FrozenEstimator`. To
        train the vectors further, pass the path as `init` instead.

        Parameters
        ----------
        path : str or path
            word2vec text or binary, GloVe or fastText ``.vec``, compressed or not.
            The dialect is detected.
        encoding : str, default="utf-8"
            The encoding of the tokens.
        binary : bool, default=None
            Whether the file is binary, if detection should fail.
        header : bool or "auto", default="auto"
            Whether the first line gives the numbers of entries and dimensions. "auto"
            takes a first line of exactly two integers for that.
        errors : str, default="strict"
            What to do with a token that cannot be decoded, as in :meth:`bytes.decode`:
            raise an error, or "replace" or "ignore" the bytes in question.
        limit : int, default=None
            Read only this many entries. Files list the commonest tokens first.
        max_dimensions, max_distinct_tokens, max_token_length : int, default=None
            Move the :doc:`limits </limits>` on the file's size.

        Returns
        -------
        embedder : NegativeSamplingEmbedder
            With `embeddings_`, `tokens_` and `vocabulary_`. Tokens are strings.
        """
        tokens, vectors = read_word2vec(
            path,
            encoding,
            binary=binary,
            header=header,
            errors=errors,
            limit=limit,
            max_dimensions=max_dimensions,
            max_distinct_tokens=max_distinct_tokens,
            max_token_length=max_token_length,
        )
        embedder = cls(n_components=vectors.shape[1])
        embedder.tokens_, embedder.embeddings_ = tokens, vectors
        embedder.has_vector_, embedder._subwords = np.ones(len(tokens), bool), None
        embedder._derive()
        return embedder

    def _look_up(self, query: Any) -> tuple[Vectors, Indices]:
        """Return the vectors of one token or several, and their rows (-1 if unseen)."""
        check_is_fitted(self)
        tokens = [query] if is_one_token(query) else as_list(query)
        for token in tokens:
            if not is_one_token(token):
                raise TypeError(
                    f"A query is a token or a flat list of tokens, not of {token!r}."
                )
            can_compose = self._subwords is not None and isinstance(token, str)
            if token not in self.vocabulary_ and not can_compose:
                token = token.item() if isinstance(token, np.generic) else token
                raise KeyError(
                    f"{token!r} is not in the vocabulary, whose first token is "
                    f"{self.tokens_[0]!r}. Test with `token in model.vocabulary_`."
                )
        rows = np.array([self.vocabulary_.get(token, -1) for token in tokens], np.intp)
        vectors = self.embeddings_[rows]
        if len(unseen := np.flatnonzero(rows < 0)):
            vectors[unseen], _ = self._compose([tokens[i] for i in unseen])
        return vectors, rows

    def _is_learned(self, vectors: Vectors, rows: Indices) -> Mask:
        """Mark the results of `_look_up` that are neither zero nor a random start."""
        return vectors.any(axis=1) & (self.has_vector_[rows] | (rows < 0))

    def _add_up(
        self, positive: object, negative: object = ()
    ) -> tuple[Floats, Indices, list[Token]]:
        """Return a query's direction, its tokens' rows, and its tokens with no vector.

        This is the vector offset method of Mikolov, Yih and Zweig (2013).
        """
        check_is_fitted(self)
        terms = [
            (term, sign * weight)
            for query, sign in [(positive, 1), (negative, -1)]
            for term, weight in read_terms(
                query, self.embeddings_.shape[1], self.vocabulary_
            )
        ]
        if not terms:
            raise ValueError("The query is empty. Pass a token or more as positive.")
        tokens = [(x, weight) for x, weight in terms if is_one_token(x)]
        vectors, rows = self._look_up([token for token, _ in tokens])
        is_learned = self._is_learned(vectors, rows)
        total = (is_learned * [weight for _, weight in tokens]) @ unit(vectors)
        total += sum(weight * x for x, weight in terms if not is_one_token(x))
        return unit(total), rows, [tokens[i][0] for i in np.flatnonzero(~is_learned)]

    def _restrict(self, restriction: int | Iterable[Token] | None) -> Mask:
        """Mark the rows that a `restrict_vocab` argument allows."""
        if restriction is None:
            return np.ones(len(self.tokens_), bool)
        if is_one_token(restriction):
            fix = "Pass a number of tokens, or a list of them."
            n = check_int("restrict_vocab", restriction, fix=fix)
            return np.arange(len(self.tokens_)) < n
        return mark_tokens("restrict_vocab", restriction, self.vocabulary_)

    def _nearest(
        self, queries: Floats, allowed: Mask, n: int, own_rows: Indices | None = None
    ) -> tuple[Floats, Indices]:
        """Return the cosines and rows of each query's `n` nearest allowed rows."""
        n_rows = len(allowed) - int(allowed[::-1].argmax())
        vectors, barred = self.embeddings_[:n_rows], np.flatnonzero(~allowed[:n_rows])
        scales = 1 / lengths(vectors)

        def find_cosines(part: slice) -> Floats:
            cosines = unit(queries[part]).astype(np.float32) @ vectors.T
            cosines *= scales
            cosines[:, barred] = -np.inf
            if own_rows is not None:
                (known,) = np.nonzero((own_rows[part] >= 0) & (own_rows[part] < n_rows))
                cosines[known, own_rows[part][known]] = -np.inf
            return cosines

        with Workers(self.n_jobs) as workers:
            return rank(find_cosines, (len(queries), n_rows), int(n), workers)
