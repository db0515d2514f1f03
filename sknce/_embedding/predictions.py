"""The embedder's probabilities: scores and recommendations."""

from collections.abc import Callable, Iterable
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from sknce._embedding.base import BaseEmbedder
from sknce._embedding.contexts import weigh_histories
from sknce._embedding.model import Vectors
from sknce._embedding.scoring import Conditional
from sknce._training import Workers, blocks
from sknce._utils.memory import check_memory
from sknce._utils.typing import Mask
from sknce.noise.discrete import at_least_once
from sknce.text.encoding import Corpus, encode
from sknce.text.ranking import Top, top_tokens
from sknce.text.vocabulary import Token, Tokens

_DOCUMENTS_AT_ONCE = 64


class Predictions(BaseEmbedder):
    """The methods of `NegativeSamplingEmbedder` that need its output vectors."""

    def predict(self, X: Any) -> Tokens:
        """Return the likeliest token to go with each document.

        Parameters
        ----------
        X : iterable or mapping of documents, or LineCorpus
            Each document is a string, or a sequence of str or int tokens.

        Returns
        -------
        tokens : ndarray of shape (n_documents,), dtype=object
            The token of highest probability in :meth:`predict_proba`. It may be one
            of the document's own.
        """
        return cast(Tokens, self.predict_top(X, 1))[:, 0]

    def predict_top(
        self,
        X: Any,
        n: int = 10,
        *,
        exclude_seen: bool = False,
        candidates: Iterable[Token] | None = None,
        return_scores: bool = False,
    ) -> Top:
        """Return the likeliest tokens to go with each document.

        This recommends items for a history or a basket. It ranks the probabilities of
        :meth:`predict_proba`, but never holds them for all documents at once.

        Parameters
        ----------
        X : iterable or mapping of documents, or LineCorpus
            Each document is a string, or a sequence of str or int tokens.
        n : int, default=10
            The number of tokens for each document, if the vocabulary has that many.
        exclude_seen : bool, default=False
            Whether to leave out a document's own tokens. If fewer than `n` tokens
            remain, None fills the row.
        candidates : collection of tokens, default=None
            Choose only among these, such as the items in stock. Those that the model
            does not know cannot be ranked, and are passed over.
        return_scores : bool, default=False
            Whether to return the probabilities too.

        Returns
        -------
        tokens : ndarray of shape (n_documents, n), dtype=object
            The likeliest first, and never ``"<unk>"`` or ``"</s>"``. There are fewer
            than `n` columns if there are fewer tokens to choose from.
        scores : ndarray of shape (n_documents, n)
            Only with `return_scores`: each token's value in :meth:`predict_proba`, or 0
            for None. Leaving other tokens out does not raise it.
        """
        corpus, find_probabilities = self._read_histories(X)
        with Workers(self.n_jobs) as workers:
            return top_tokens(
                find_probabilities,
                corpus,
                self.tokens_,
                self.vocabulary_,
                workers,
                n=n,
                exclude_seen=exclude_seen,
                candidates=candidates,
                return_scores=return_scores,
            )

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Return each token's probability, given each document as its context.

        The context is a document's last five known tokens, each with 0.4 times the
        weight of the next. With ``window=None`` it is all of them, with equal weights.
        Skip-gram gives the weighted mean of those tokens' distributions, and CBOW the
        distribution for the weighted mean of their vectors.

        Parameters
        ----------
        X : iterable or mapping of documents, or LineCorpus
            Each document is a string, or a sequence of str or int tokens.

        Returns
        -------
        probabilities : ndarray of shape (n_documents, n_tokens)
            The columns follow `tokens_`, and each row sums to 1. A document with no
            known token gets the tokens' frequencies.
        """
        corpus, find_probabilities = self._read_histories(X)
        shape = corpus.n_documents, len(self.tokens_)
        check_memory(
            8 * shape[0] * shape[1],
            f"The probabilities of {shape[1]:,} tokens in {shape[0]:,} documents",
            "Use predict_top, or pass the documents in batches.",
        )
        result = np.empty(shape)

        def fill(part: slice) -> None:
            result[part] = find_probabilities(part)
            result[part] /= result[part].sum(axis=1, keepdims=True)  # In float64.

        with Workers(self.n_jobs) as workers:
            workers.map(fill, blocks(len(result), _DOCUMENTS_AT_ONCE))
        return result

    def score(self, X: Any, y: Any = None) -> float:
        """Return the mean log-probability of a token given its neighbours, in nats.

        A token's neighbours are the up to five tokens on either side of it, whatever
        `window` is, so scores compare between all models with the same `tokenizer`.
        Skip-gram predicts by the mean of the known neighbours' distributions, and CBOW
        from the mean of their vectors. Each distribution is normalized exactly. A token
        outside the vocabulary gets an equal share of the probability of the tokens that
        training left out. Documents of one token are not scored.

        Parameters
        ----------
        X : iterable or mapping of documents, or LineCorpus
            Held-out documents.
        y : None
            Ignored.

        Returns
        -------
        score : float
            The normalized mean log-likelihood. Higher is better.
        """
        self._check_can("score")
        corpus = encode(X, tokenizer=self.tokenizer)
        vectors = self.embeddings_, self.context_embeddings_
        with Workers(self.n_jobs) as workers:
            return self._score(corpus, *vectors, workers)

    def _check_can(self, verb: str) -> None:
        check_is_fitted(self)
        self._check_params()
        if not hasattr(self, "context_embeddings_"):
            raise ValueError(
                f"This model cannot {verb}: it was loaded from a word2vec file, which "
                "holds no context_embeddings_, counts or noise to make probabilities "
                "from. Use sknce.save and sknce.load to keep a whole model."
            )

    def _conditional(self, outputs: Vectors) -> Conditional:
        # The bias, log q - log keep, undoes the noise and the subsampling.
        q = np.maximum(self.noise_.probabilities_, np.finfo(np.float64).tiny)
        bias = np.log(q) - np.log(self.keep_probabilities_)
        counts = at_least_once(self.token_counts_)
        log_unigram = np.log(counts / counts.sum())
        return Conditional(outputs, bias, log_unigram, self.model == "cbow")

    def _read_histories(self, X: object) -> tuple[Corpus, Callable[[slice], Vectors]]:
        """Return the corpus, and a function from some documents to probabilities."""
        self._check_can("predict")
        corpus = encode(X, tokenizer=self.tokenizer)
        rows, vectors = self._vectors_of(corpus)
        conditional = self._conditional(self.context_embeddings_)
        is_known, is_ordered = rows >= 0, self.window is not None

        def find_probabilities(documents: slice) -> Vectors:
            weights, ids = weigh_histories(corpus, documents, is_known, is_ordered)
            return conditional.probabilities(weights, vectors[rows[ids]])

        return corpus, find_probabilities

    def _score(
        self,
        corpus: Corpus,
        inputs: Vectors,
        outputs: Vectors,
        workers: Workers,
        documents: Mask | bool = True,
    ) -> float:
        """Return the mean log-likelihood of the marked documents."""
        lengths = np.diff(corpus.offsets)
        is_scored = documents & (lengths > 1)
        if not is_scored.any():
            raise ValueError(
                "There is nothing to score: no document has two tokens. Pass more text."
            )
        ids = corpus.ids[np.repeat(is_scored, lengths)]
        rows = corpus.lookup(self.vocabulary_)[ids]
        offsets = np.append(0, np.cumsum(lengths[is_scored]))
        conditional = self._conditional(outputs)
        total = conditional.total_log_likelihood(rows, offsets, inputs, workers)
        known, unknown = self._left_out.log_shares(int(self.token_counts_.sum()))
        n_unknown = int(np.count_nonzero(rows < 0))
        total += (len(rows) - n_unknown) * known + n_unknown * unknown
        return total / len(rows)
