"""The embedder's probabilities: scores and recommendations."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.utils.validation import check_is_fitted

from sknce._embedding.base import BaseEmbedder
from sknce._embedding.model import Vectors
from sknce._embedding.ranking import rank
from sknce._embedding.scoring import Conditional
from sknce._kernels.documents import Sieve
from sknce._training import Workers, blocks
from sknce._utils.memory import check_memory
from sknce._utils.typing import Mask
from sknce._utils.validation import check_flag, check_int
from sknce.noise.discrete import at_least_once
from sknce.text.encoding import Corpus, encode
from sknce.text.vocabulary import Tokens

_DOCUMENTS_AT_ONCE = 64


class Predictions(BaseEmbedder):
    """The methods of `NegativeSamplingEmbedder` that need its output vectors."""

    def predict(self, X: Any) -> Tokens:
        """Return the likeliest token, given each document's mean vector as context.

        Parameters
        ----------
        X : iterable of documents, or LineCorpus
            Each document is a string, or a sequence of str or int tokens.

        Returns
        -------
        tokens : ndarray of shape (n_documents,), dtype=object
            The token of highest probability, as :meth:`score` defines it. It may be
            one of the document's own.
        """
        return self.predict_top(X, 1)[:, 0]

    def predict_top(self, X: Any, n: int = 10, *, exclude_seen: bool = False) -> Tokens:
        """Return the likeliest tokens, given each document's mean vector as context.

        This recommends items for a basket. It works in blocks, and never holds the
        probability of every token for every document.

        Parameters
        ----------
        X : iterable of documents, or LineCorpus
            Each document is a string, or a sequence of str or int tokens.
        n : int, default=10
            The number of tokens for each document, if the vocabulary has that many.
        exclude_seen : bool, default=False
            Whether to leave out a document's own tokens. If fewer than `n` tokens
            remain, None fills the row.

        Returns
        -------
        tokens : ndarray of shape (n_documents, min(n, n_tokens)), dtype=object
            The tokens in the order of :meth:`predict_proba`, likeliest first.
        """
        check_int("n", n)
        check_flag("exclude_seen", exclude_seen)
        corpus, find_logits = self._read_contexts(X)
        rows = corpus.lookup(self.vocabulary_)
        shape = corpus.n_documents, len(self.tokens_)

        def score(part: slice) -> Vectors:
            logits = find_logits(part)
            if exclude_seen:
                offsets = corpus.offsets[part.start : part.stop + 1]
                seen = rows[corpus.ids[offsets[0] : offsets[-1]]]
                documents = np.repeat(np.arange(len(logits)), np.diff(offsets))
                logits[documents[seen >= 0], seen[seen >= 0]] = -np.inf
            return logits

        with Workers(self.n_jobs) as workers:
            logits, best = rank(score, shape, min(n, shape[1]), workers)
        tokens = self.tokens_[best]
        tokens[logits == -np.inf] = None
        return tokens

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Return each token's probability, given a document's mean vector as context.

        Parameters
        ----------
        X : iterable of documents, or LineCorpus
            Each document is a string, or a sequence of str or int tokens.

        Returns
        -------
        probabilities : ndarray of shape (n_documents, n_tokens)
            The columns follow `tokens_`, and each row sums to 1. A document with no
            known token gets the tokens' frequencies.
        """
        corpus, find_logits = self._read_contexts(X)
        shape = corpus.n_documents, len(self.tokens_)
        check_memory(
            8 * shape[0] * shape[1],
            f"The probabilities of {shape[1]:,} tokens in {shape[0]:,} documents",
            "Use predict_top, or pass the documents in batches.",
        )
        result = np.empty(shape)

        def fill(part: slice) -> None:
            result[part] = softmax(find_logits(part).astype(np.float64), axis=1)

        with Workers(self.n_jobs) as workers:
            workers.map(fill, blocks(len(result), _DOCUMENTS_AT_ONCE))
        return result

    def score(self, X: Any, y: Any = None) -> float:
        """Return the mean log-probability of a token given its context, in nats.

        ``p(w | c)`` is ``q(w) exp(s(w, c)) / keep(w)``, normalized exactly over the
        vocabulary. Skip-gram averages over all pairs within `window`; CBOW over the
        tokens, each given the mean of its context. Nothing is subsampled. A token
        outside the vocabulary gets an equal share of the probability of the tokens that
        training left out. Scores compare between models with the same `model`, `window`
        and `tokenizer`.

        Parameters
        ----------
        X : iterable of documents, or LineCorpus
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
        conditional = self._conditional(self.embeddings_, self.context_embeddings_)
        with Workers(self.n_jobs) as workers:
            return self._score(conditional, corpus, workers)

    def _check_can(self, verb: str) -> None:
        check_is_fitted(self)
        self._check_params()
        if not hasattr(self, "context_embeddings_"):
            raise ValueError(
                f"This model cannot {verb}: it was loaded from a word2vec file, which "
                "holds no context_embeddings_, counts or noise to make probabilities "
                "from. Use sknce.save and sknce.load to keep a whole model."
            )

    def _conditional(self, inputs: Vectors, outputs: Vectors) -> Conditional:
        # The bias, log q - log keep, undoes the noise and the subsampling.
        q = np.maximum(self.noise_.probabilities_, np.finfo(np.float64).tiny)
        bias = np.log(q) - np.log(self.keep_probabilities_)
        counts = at_least_once(self.token_counts_)
        return Conditional(inputs, outputs, bias, np.log(counts / counts.sum()))

    def _read_contexts(self, X: object) -> tuple[Corpus, Callable[[slice], Vectors]]:
        """Return the corpus, and a function from some of its documents to logits."""
        self._check_can("predict")
        corpus = encode(X, tokenizer=self.tokenizer)
        contexts = self._pool(corpus, "mean")
        conditional = self._conditional(self.embeddings_, self.context_embeddings_)

        def find_logits(documents: slice) -> Vectors:
            logits = conditional.logits(contexts[documents])
            logits[~contexts[documents].any(axis=1)] = conditional.log_unigram
            return logits

        return corpus, find_logits

    def _score(
        self,
        conditional: Conditional,
        corpus: Corpus,
        workers: Workers,
        documents: Mask | bool = True,
    ) -> float:
        """Return the mean log-likelihood of the marked documents."""
        rows = corpus.lookup(self.vocabulary_, len(self.tokens_))
        total = n_known = n_unknown = 0.0
        if n_tokens := len(corpus.ids):
            windows = self._windows()
            reach = windows.reach(n_tokens)
            sieve = Sieve(corpus.ids, corpus.offsets, rows, 1.0, documents)
            total, n_known, n_unknown = conditional.log_likelihood_of_windows(
                sieve.select(0, n_tokens, reach, 0), reach, windows.is_cbow, workers
            )
        if not n_known + n_unknown:
            raise ValueError(
                "There is nothing to score: no document has two tokens. Pass more text."
            )
        shares = self._left_out.log_shares(int(self.token_counts_.sum()))
        total += n_known * shares[0] + n_unknown * shares[1]
        return total / (n_known + n_unknown)
