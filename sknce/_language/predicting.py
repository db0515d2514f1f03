"""The language model's methods that say what follows a text."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sknce._language.base import BaseLanguageModel
from sknce._language.generation import generate
from sknce._language.text import Batch
from sknce._language.vocabulary import UNKNOWN
from sknce._training import Workers
from sknce._utils.memory import check_memory
from sknce._utils.typing import Floats, Seed
from sknce._utils.validation import check_int, check_real, make_rng


class PredictingMixin(BaseLanguageModel):
    """The next token after each document, and new documents."""

    def predict(self, X: Any) -> NDArray[np.object_]:
        """Return the likeliest next token after each document.

        Parameters
        ----------
        X : corpus
            Prefixes: strings, or sequences of tokens.

        Returns
        -------
        tokens : ndarray of shape (n_documents,), dtype=object
            Each one of `tokens_`, but never ``"<unk>"``.
        """
        return self.predict_top(X, 1)[:, 0]

    def predict_top(self, X: Any, n: int = 10) -> NDArray[np.object_]:
        """Return the `n` likeliest next tokens after each document.

        ``"<unk>"`` is left out. ``"</s>"`` says that the document may end there.

        Parameters
        ----------
        X : corpus
            Prefixes: strings, or sequences of tokens.
        n : int, default=10
            The number of tokens for each document, if the vocabulary has that many.

        Returns
        -------
        tokens : ndarray of shape (n_documents, min(n, n_tokens - 1)), dtype=object
            The likeliest first.
        """
        corpus, text = self._read(X)
        n = min(check_int("n", n), len(self.tokens_) - 1)
        check_memory(
            16 * n * corpus.n_documents,
            f"predict_top's result of {corpus.n_documents:,} documents by {n:,} tokens",
            "Pass fewer documents at a time, or lower n.",
        )

        def best(_: Batch, hidden: Floats) -> Floats:
            top = self._network.output.top(hidden, n + 1)
            is_unknown = top == self.vocabulary_[UNKNOWN]
            order = np.argsort(is_unknown, axis=1, kind="stable")
            return np.take_along_axis(top, order[:, :n], axis=1)

        out = np.empty((corpus.n_documents, n), dtype=np.intp)
        return self.tokens_[self._after(text, best, out)]

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Return the exact distribution of the next token after each document.

        Parameters
        ----------
        X : corpus
            Prefixes: strings, or sequences of tokens.

        Returns
        -------
        probabilities : ndarray of shape (n_documents, n_tokens)
            Columns follow `tokens_`; ``"<unk>"`` has the mass of all unknown words.
        """
        corpus, text = self._read(X)
        shape = corpus.n_documents, len(self.tokens_)
        check_memory(
            8 * math.prod(shape),
            f"predict_proba's result of {shape[0]:,} documents by {shape[1]:,} tokens",
            "Pass fewer documents at a time, or use predict or score_tokens.",
        )
        log_proba = self._after(
            text,
            lambda _, hidden: self._network.output.log_proba(hidden),
            np.empty(shape),
        )
        return np.exp(log_proba, out=log_proba)

    def log_partition(self, X: Any) -> NDArray[np.float64]:
        """Return the exact log Z of the next token's scores after each document.

        Parameters
        ----------
        X : corpus
            Prefixes: strings, or sequences of tokens.

        Returns
        -------
        log_z : ndarray of shape (n_documents,)
            The log-sum-exp of the scores of all tokens.
        """
        return self._after(self._read(X)[1], self._network.log_partition)

    def log_partition_error(self, X: Any) -> NDArray[np.float64]:
        """Return the exact log Z after each document, minus the learned one.

        Parameters
        ----------
        X : corpus
            Prefixes: strings, or sequences of tokens.

        Returns
        -------
        error : ndarray of shape (n_documents,)
            How much too high a self-normalized score of the next token is.
        """

        def error(batch: Batch, hidden: Floats) -> NDArray[np.float64]:
            exact = self._network.output.log_partition(hidden)
            return exact - self._network.learned_log_partition(batch)

        return self._after(self._read(X)[1], error)

    def sample(
        self,
        n_samples: int = 1,
        *,
        prompt: str | Sequence[str | int] | None = None,
        temperature: float = 1.0,
        max_tokens: int = 100,
        random_state: Seed = None,
    ) -> list[list[str | int]]:
        """Generate documents, drawing each token from `predict_proba`.

        Parameters
        ----------
        n_samples : int, default=1
            The number of documents.
        prompt : str or sequence of tokens, default=None
            A beginning for all of them to continue.
        temperature : float, default=1.0
            Divides the log-probabilities. Lower is tamer; 0 takes the likeliest token.
        max_tokens : int, default=100
            Stop a document that has not ended after this many new tokens.
        random_state : int, RandomState, Generator or None, default=None
            Seeds the draws.

        Returns
        -------
        documents : list of lists of tokens
            The new tokens, without the prompt and without the closing ``"</s>"``.
        """
        _, text = self._read([[] if prompt is None else prompt])
        with Workers():
            samples = generate(
                self._network,
                text,
                check_int("n_samples", n_samples),
                temperature=check_real("temperature", temperature, 0),
                max_tokens=check_int("max_tokens", max_tokens, 0),
                rng=make_rng(random_state),
            )
        return [self.tokens_[indices].tolist() for indices in samples]
