"""The language model's methods that say what follows a text."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from sknce._language.base import BaseLanguageModel
from sknce._language.generation import Decoding, generate
from sknce._language.text import Batch, Text
from sknce._language.vocabulary import UNKNOWN
from sknce._training import Workers, blocks
from sknce._utils.memory import check_memory
from sknce._utils.typing import Floats, Seed
from sknce._utils.validation import check_int, check_real, make_rng
from sknce.text.ranking import Top, top_tokens
from sknce.text.vocabulary import Token

_DOCUMENTS_AT_ONCE = 64
_BYTES_FOR_A_LIST = 72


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
            Each one of `tokens_`, but never ``"<unk>"`` or ``"</s>"``.
        """
        best = cast(NDArray[np.object_], self.predict_top(X, 1))
        if not best.size:
            raise ValueError(
                "The model has no word to predict, since its training text held only "
                "'<unk>' and '</s>'. Use predict_proba, or fit it to other text."
            )
        return best[:, 0]

    def predict_top(
        self,
        X: Any,
        n: int = 10,
        *,
        exclude_seen: bool = False,
        candidates: Iterable[Token] | None = None,
        return_scores: bool = False,
    ) -> Top:
        """Return the `n` likeliest next tokens after each document.

        Parameters
        ----------
        X : corpus
            Prefixes: strings, or sequences of tokens.
        n : int, default=10
            The number of tokens for each document, if there are that many to rank.
        exclude_seen : bool, default=False
            Whether to leave out the document's own tokens, as when recommending what a
            customer has not bought yet.
        candidates : collection of tokens, default=None
            Rank only these, such as the products in stock. Unknown ones are skipped.
        return_scores : bool, default=False
            Whether to return the tokens' probabilities too.

        Returns
        -------
        tokens : ndarray of shape (n_documents, n), dtype=object
            The likeliest first, and never ``"<unk>"`` or ``"</s>"``. None fills a row
            for which `exclude_seen` leaves too few.
        probabilities : ndarray of shape (n_documents, n)
            Only with `return_scores`. They are those of `predict_proba`, and do not
            depend on what is left out.
        """
        corpus, text = self._read(X)
        probabilities = self._next_probabilities(text)
        with Workers(self.n_jobs) as workers:
            return top_tokens(
                probabilities,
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
        result, probabilities = np.empty(shape), self._next_probabilities(text)

        def fill(documents: slice) -> None:
            result[documents] = probabilities(documents)

        with Workers(self.n_jobs) as workers:
            workers.map(fill, blocks(len(result), _DOCUMENTS_AT_ONCE))
        return result

    def log_partition(self, X: Any) -> NDArray[np.float64]:
        """Return the exact log Z of the network's scores after each document.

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
            How much too high the network's self-normalized score of the next token is.
            In the average with counts and cache, the error is smaller.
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
        top_k: int | None = None,
        top_p: float | None = None,
        max_tokens: int = 100,
        random_state: Seed = None,
    ) -> list[list[str | int]]:
        """Generate documents, drawing each token from `predict_proba`.

        ``"<unk>"`` is never drawn: the other tokens share out its probability.

        Parameters
        ----------
        n_samples : int, default=1
            The number of documents.
        prompt : str or sequence of tokens, default=None
            A beginning for all of them to continue.
        temperature : float, default=1.0
            Divides the log-probabilities. Lower is tamer; 0 takes the likeliest token.
        top_k : int, default=None
            Draw only from this many of the likeliest tokens.
        top_p : float, default=None
            Draw only from the fewest likeliest tokens that together have this share of
            the probability, after `temperature` and `top_k`. Above 0, and at most 1.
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
        n_samples = check_int("n_samples", n_samples)
        max_tokens = check_int("max_tokens", max_tokens, 0)
        decoding = Decoding(
            check_real("temperature", temperature, 0),
            None if top_k is None else check_int("top_k", top_k),
            1.0 if top_p is None else check_real("top_p", top_p, 0, 1, "right"),
            barred=self.vocabulary_[UNKNOWN],
        )
        counts = self.token_counts_
        length = min(max_tokens, int(counts.sum() // max(counts[text.lookup[-1]], 1)))
        check_memory(
            n_samples * (_BYTES_FOR_A_LIST + 8 * length),
            f"n_samples={n_samples:,} documents of about {length:,} tokens",
            "Draw fewer at a time.",
        )
        with Workers():
            samples = generate(
                self._network,
                self._mixture,
                text,
                n_samples,
                decoding=decoding,
                max_tokens=max_tokens,
                rng=make_rng(random_state),
            )
            return [self.tokens_[indices].tolist() for indices in samples]

    def _next_probabilities(self, text: Text) -> Callable[[slice], Floats]:
        """Return a function that gives some rows of `predict_proba`."""
        network, mixture, ends = self._network, self._mixture, text.ends
        hidden = np.empty((len(ends), network.width), np.float32)
        self._after(text, lambda _, vectors: vectors, hidden)

        def probabilities(documents: slice) -> Floats:
            result = network.probabilities(hidden[documents])
            if mixture is not None:
                mixture.blend(text.places(ends[documents]), result)
            return result

        return probabilities
