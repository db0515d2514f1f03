"""The embedder's probabilities: scores and recommendations."""

from collections.abc import Callable, Iterable
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.utils.validation import check_is_fitted

from sknce._embedding.base import BaseEmbedder
from sknce._embedding.model import Vectors
from sknce._embedding.scoring import Conditional
from sknce._kernels.documents import Sieve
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
        corpus, find_logits = self._read_contexts(X)
        with Workers(self.n_jobs) as workers:
            return top_tokens(
                lambda documents: softmax(find_logits(documents), axis=1),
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
