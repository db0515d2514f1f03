"""The word2vec estimator."""

import warnings
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from sknce._base import BaseTextNCE, atomic_fit, clear_fitted
from sknce._embedding.frequencies import keep_probabilities, pooling_weights
from sknce._embedding.model import Model, Vectors
from sknce._embedding.neighbours import find_rows, is_one_token, nearest
from sknce._embedding.pooling import pool_documents
from sknce._embedding.ranking import rank
from sknce._embedding.scoring import Conditional
from sknce._embedding.spans import Windows, plan_spans
from sknce._embedding.training import WindowTask
from sknce._embedding.word2vec import read_word2vec, write_word2vec
from sknce._kernels.documents import Sieve
from sknce._training import (
    DivergenceError,
    EarlyStopping,
    History,
    Streams,
    Workers,
    blocks,
    describe_params,
    hold_out,
    or_auto,
    require_unchanged,
    run_epochs,
    warn_if_changed,
)
from sknce._utils import fields
from sknce._utils.files import PathLike
from sknce._utils.memory import check_memory
from sknce._utils.stored import Schema
from sknce._utils.typing import Auto, Rng, Seed
from sknce._utils.validation import (
    check_flag,
    check_int,
    check_option,
    check_real,
    check_shared_params,
    make_rng,
)
from sknce.noise.discrete import NOISE_FIELD, fit_discrete_noise
from sknce.text.encoding import Corpus, TokenizerParam, encode
from sknce.text.vocabulary import Token, Tokens, extend_vocabulary, select_vocabulary

_AUTO_LEARNING_RATES = {"skipgram": 0.025, "cbow": 0.05}
# The stored fields that a model has unless it came from a vector file.
_TRAINED_FIELDS: dict[str, Any] = {
    "token_counts_": fields.array(np.int64, "n_outcomes", non_negative=True),
    "context_embeddings_": fields.array(np.floating, "n_outcomes width"),
    "keep_probabilities_": fields.array(np.floating, "n_outcomes", non_negative=True),
    "noise_": NOISE_FIELD,
    "n_iter_": fields.count(),
    "loss_curve_": fields.CURVE,
}


class NegativeSamplingEmbedder(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseTextNCE
):
    """Vectors for words or items, learned by negative sampling (word2vec).

    The score of a word `w` in the context of a word `c` is
    ``s(w, c) = context_embeddings_[w] @ embeddings_[c]``. Training raises it for
    pairs in the text, and lowers it for words drawn from the noise.

    Read more in the :ref:`guide <embedding>`.

    Parameters
    ----------
    n_components : int, default=100
        The length of each vector.
    model : {"skipgram", "cbow"}, default="skipgram"
        Predict a word from each of its context words, or from their mean. CBOW is
        faster; skip-gram is better for rare words and small corpora.
    window : int or None, default=5
        How far context reaches on either side, within a document. Training draws
        each word's reach from 1 to `window`, which favours near words. None is the
        whole document, for baskets; its cost is the square of a document's length.
    k : int, default=5
        Noise words for each observation. Time grows in proportion to ``k + 1``.
    noise : {"flattened", "unigram", "uniform"} or noise object, default="flattened"
        The noise distribution q: counts to the power 0.75, 1 or 0, or a
        :class:`~sknce.noise.UnigramNoise` with any exponent, or a
        :class:`~sknce.noise.CategoricalNoise`.
    objective : {"negative_sampling", "binary"}, default="negative_sampling"
        Negative sampling learns ``s = log p - log kq``. Binary NCE takes
        ``s + log q`` as the log-score, and learns `log_partition_`.
    subsample : float, default=1e-3
        In each epoch, a token of frequency f is kept with probability
        ``min(1, sqrt(subsample / f) + subsample / f)``. 0 keeps all, which suits
        vocabularies of a few hundred tokens or fewer.
    min_count : int, default=5
        Tokens that occur less often are dropped.
    max_vocab_size : int, default=None
        Keep only this many of the commonest tokens.
    vocabulary : collection of tokens, default=None
        Keep exactly these tokens, whatever `min_count` and `max_vocab_size` are.
    tokenizer : {"words", "characters"} or callable, default=None
        Turns a string into a list of tokens. By default, :meth:`str.split`. "words"
        gives the case-folded runs of letters and digits.
    pooling : {"mean", "weighted"}, default="mean"
        How :meth:`transform` averages a document's vectors. "weighted" gives a token
        of frequency f the weight ``a / (a + f)``, so common words count for less.
    pooling_smoothing : float, default=1e-3
        The ``a`` of weighted pooling: the frequency at which a token counts half.
    max_iter : int, default=5
        The number of epochs.
    learning_rate : float or "auto", default="auto"
        The first step size; "auto" is 0.025 for skip-gram and 0.05 for CBOW. It falls
        linearly to 0 over each call of :meth:`fit` or :meth:`partial_fit`. In
        skip-gram, the commonest tokens take shorter steps.
    early_stopping : bool, default=False
        Whether :meth:`fit` holds out stretches of the text, stops when their exact
        :meth:`score` no longer rises, and keeps the best epoch. With a large
        vocabulary, that score costs more than the epoch.
    validation_fraction : float, default=0.1
        The share of the text that early stopping holds out.
    n_iter_no_change : int, default=2
        Stop after this many epochs without a gain of `tol`.
    tol : float, default=1e-4
        The least gain in the held-out score that counts.
    warm_start : bool, default=False
        Whether :meth:`fit` starts from the present vectors. The vocabulary is still
        chosen from the new corpus; :meth:`partial_fit` keeps the old tokens too.
    cache_dir : str or path, default=None
        A folder in which training keeps the encoded corpus as a memory-mapped file.
        Later fits of an unchanged :class:`~sknce.text.LineCorpus` reuse it.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the starting vectors and every draw.
    n_jobs : int, default=None
        The number of threads; None is one and -1 is all cores. Several threads
        update the vectors without locks, so only one gives reproducible results.
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    embeddings_ : ndarray of shape (n_tokens, n_components), dtype=float32
        The vector of each token: word2vec's input vectors.
    context_embeddings_ : ndarray of shape (n_tokens, n_components), dtype=float32
        The output vectors, which score a token against a context.
    tokens_ : ndarray of shape (n_tokens,), dtype=object
        The tokens by falling count, ties by first appearance. :meth:`partial_fit`
        appends new ones.
    token_counts_ : ndarray of shape (n_tokens,)
        How often each token occurred in training.
    vocabulary_ : dict
        The row of each token.
    keep_probabilities_ : ndarray of shape (n_tokens,)
        The probability with which subsampling kept each token.
    noise_ : noise object
        The fitted noise; its `probabilities_` follow `tokens_`.
    log_partition_ : float
        The learned log Z. Only with ``objective="binary"``.
    loss_curve_ : list of float
        The mean training loss of each epoch, for a pair (skip-gram) or a token (CBOW).
    validation_scores_ : list of float
        The held-out score after each epoch; empty without `early_stopping`.
    n_iter_ : int
        The number of epochs of the last :meth:`fit`, and of :meth:`partial_fit` since.

    References
    ----------
    Mikolov, Sutskever, Chen, Corrado and Dean (2013). Distributed representations of
    words and phrases and their compositionality.

    Examples
    --------
    >>> from sknce import NegativeSamplingEmbedder
    >>> text = ["cats chase mice", "dogs chase mice", "tea is hot", "soup is hot"] * 100
    >>> model = NegativeSamplingEmbedder(8, subsample=0, random_state=0).fit(text)
    >>> model.most_similar("tea", n=1)
    [('soup', 0.9...)]
    >>> model.transform(["hot tea", "cats"]).shape
    (2, 8)
    """

    _schema = Schema(
        "NegativeSamplingEmbedder",
        embeddings_=fields.array(np.floating, "n_outcomes width"),
        log_partition_=fields.NUMBER.optional(),
        validation_scores_=fields.CURVE.optional(),
        started_with=fields.of(dict).optional().at("_started_with"),
        **{name: field.optional() for name, field in _TRAINED_FIELDS.items()},
    )

    def __init__(
        self,
        n_components: int = 100,
        *,
        model: str = "skipgram",
        window: int | None = 5,
        k: int = 5,
        noise: Any = "flattened",
        objective: str = "negative_sampling",
        subsample: float = 1e-3,
        min_count: int = 5,
        max_vocab_size: int | None = None,
        vocabulary: Iterable[Token] | None = None,
        tokenizer: TokenizerParam = None,
        pooling: str = "mean",
        pooling_smoothing: float = 1e-3,
        max_iter: int = 5,
        learning_rate: float | Auto = "auto",
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 2,
        tol: float = 1e-4,
        warm_start: bool = False,
        cache_dir: PathLike | None = None,
        random_state: Seed = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.model = model
        self.window = window
        self.k = k
        self.noise = noise
        self.objective = objective
        self.subsample = subsample
        self.min_count = min_count
        self.max_vocab_size = max_vocab_size
        self.vocabulary = vocabulary
        self.tokenizer = tokenizer
        self.pooling = pooling
        self.pooling_smoothing = pooling_smoothing
        self.max_iter = max_iter
        self.learning_rate = learning_rate
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.tol = tol
        self.warm_start = warm_start
        self.cache_dir = cache_dir
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @atomic_fit
    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the vocabulary and its vectors.

        Parameters
        ----------
        X : iterable of documents, or LineCorpus
            Each document is a string, or a sequence of str or int tokens.
        y : None
            Ignored.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self._fit(X)
        return self

    @atomic_fit
    def fit_transform(self, X: Any, y: Any = None) -> Vectors:
        """Fit, and return a vector for each document, reading `X` only once.

        Parameters
        ----------
        X : iterable of documents, or LineCorpus
            Each document is a string, or a sequence of str or int tokens.
        y : None
            Ignored.

        Returns
        -------
        vectors : ndarray of shape (n_documents, n_components), dtype=float32
            As :meth:`transform` gives them.
        """
        return self._pool(self._fit(X), self.pooling)

    @atomic_fit
    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Train for one epoch on more text, and add its new tokens.

        Old tokens keep their rows. A new one is appended if it occurs `min_count`
        times in this `X`. Counts add up, and the noise and subsampling follow them.

        Parameters
        ----------
        X : iterable of documents, or LineCorpus
            Each document is a string, or a sequence of str or int tokens.
        y : None
            Ignored.

        Returns
        -------
        self : object
            The updated estimator.
        """
        resume = self.__sklearn_is_fitted__()
        self._check_params(resume)
        corpus = encode(X, tokenizer=self.tokenizer, cache_dir=self.cache_dir)
        earlier_losses = getattr(self, "loss_curve_", [])
        # The count of epochs enters the seed, so that each call makes new draws.
        seed = int(make_rng(self.random_state).integers(2**62))
        streams = Streams.from_seed(seed + len(earlier_losses))
        model = self._start(corpus, streams.weights, resume=resume, extend=resume)
        history = self._train(model, corpus, streams, n_epochs=1, early_stopping=False)
        self._finish(model, History(earlier_losses + history.loss_curve))
        return self

    def transform(self, X: Any) -> Vectors:
        """Average the vectors of each document's known tokens, as `pooling` says.

        Parameters
        ----------
        X : iterable of documents, or LineCorpus
            Each document is a string, or a sequence of str or int tokens.

        Returns
        -------
        vectors : ndarray of shape (n_documents, n_components), dtype=float32
            A row for each document; zeros if none of its tokens is known.
        """
        check_is_fitted(self)
        self._check_params()
        return self._pool(encode(X, tokenizer=self.tokenizer), self.pooling)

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
        conditional = self._conditional("predict")
        n = min(check_int("n", n), len(self.tokens_))
        check_flag("exclude_seen", exclude_seen)
        corpus = encode(X, tokenizer=self.tokenizer)
        contexts, rows = self._pool(corpus, "mean"), corpus.lookup(self.vocabulary_)

        def score(part: slice) -> Vectors:
            logits = conditional.logits(contexts[part])
            if exclude_seen:
                offsets = corpus.offsets[part.start : part.stop + 1]
                seen = rows[corpus.ids[offsets[0] : offsets[-1]]]
                documents = np.repeat(np.arange(len(logits)), np.diff(offsets))
                logits[documents[seen >= 0], seen[seen >= 0]] = -np.inf
            return logits

        with Workers(self.n_jobs) as workers:
            logits, best = rank(score, (len(contexts), len(self.tokens_)), n, workers)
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
            The columns follow `tokens_`, and each row sums to 1.
        """
        conditional = self._conditional("predict")
        contexts = self._pool(encode(X, tokenizer=self.tokenizer), "mean")
        shape = len(contexts), len(self.tokens_)
        check_memory(
            8 * shape[0] * shape[1],
            f"The probabilities of {shape[1]:,} tokens in {shape[0]:,} documents",
            "Use predict_top, or pass the documents in batches.",
        )
        result = np.empty(shape)

        def fill(part: slice) -> None:
            logits = conditional.logits(contexts[part])
            result[part] = softmax(logits.astype(np.float64), axis=1)

        with Workers(self.n_jobs) as workers:
            workers.map(fill, blocks(len(contexts), 64))
        return result

    def score(self, X: Any, y: Any = None) -> float:
        """Return the mean log-probability of a token given its context, in nats.

        ``p(w | c)`` is ``q(w) exp(s(w, c)) / keep(w)``, normalized exactly over the
        vocabulary. Skip-gram averages over all pairs within `window`; CBOW over the
        tokens, each given the mean of its context. Unknown tokens are dropped and
        nothing is subsampled. Scores compare between models with the same `model`,
        `window` and vocabulary.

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
        conditional = self._conditional("score")
        corpus = encode(X, tokenizer=self.tokenizer)
        everything = [(0, len(corpus.ids))] if len(corpus.ids) else []
        with Workers(self.n_jobs) as workers:
            return self._score(conditional, corpus, everything, workers)

    def get_vectors(self, tokens: Any) -> Vectors:
        """Look up vectors by token.

        Parameters
        ----------
        tokens : str, int or iterable of them
            A token, or several. An unknown one raises KeyError.

        Returns
        -------
        vectors : ndarray of shape (n_components,) or (len(tokens), n_components)
            A copy of their rows of `embeddings_`.
        """
        check_is_fitted(self)
        vectors = self.embeddings_[find_rows(tokens, self.vocabulary_)]
        return vectors[0] if is_one_token(tokens) else vectors

    def most_similar(
        self, positive: Any, negative: Any = (), n: int = 10
    ) -> list[tuple[Token, float]]:
        """Find the tokens nearest to a token, or to a sum and difference of tokens.

        ``most_similar(["king", "woman"], ["man"])`` completes an analogy. The query
        adds up vectors of unit length, and its own tokens are left out of the result.

        Parameters
        ----------
        positive : str, int or iterable of them
            The tokens to add. An unknown one raises KeyError.
        negative : str, int or iterable of them, default=()
            The tokens to subtract.
        n : int, default=10
            The most neighbours to return.

        Returns
        -------
        neighbours : list of (token, float)
            Tokens with their cosines, nearest first.
        """
        check_is_fitted(self)
        added = find_rows(positive, self.vocabulary_)
        subtracted = find_rows(negative, self.vocabulary_)
        if not added + subtracted:
            raise ValueError("The query is empty. Pass a token or more as positive.")
        with Workers(None):
            rows, cosines = nearest(
                self.embeddings_, added, subtracted, check_int("n", n)
            )
        return list(zip(self.tokens_[rows], cosines.tolist(), strict=True))

    def save_word2vec(self, path: PathLike, binary: bool = False) -> None:
        """Write `tokens_` and `embeddings_` in word2vec's format, which gensim reads.

        The file holds nothing else; :func:`sknce.save` keeps the whole model.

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
        fixed in a pipeline, wrap it in :class:`~sklearn.frozen.FrozenEstimator`.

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
        embedder._set_tokens(tokens)
        embedder.embeddings_ = vectors
        return embedder

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "embeddings_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = []
        return tags

    @property
    def _n_features_out(self) -> int:
        return self.embeddings_.shape[1]

    def _check_params(self, resume: bool = False) -> None:
        check_shared_params(self, auto=["learning_rate"])
        check_option("model", self.model, ("skipgram", "cbow"))
        check_option("objective", self.objective, ("negative_sampling", "binary"))
        check_option("pooling", self.pooling, ("mean", "weighted"))
        check_real("pooling_smoothing", self.pooling_smoothing, 0, closed="neither")
        check_real("subsample", self.subsample, 0)
        if self.window is not None:
            fix = "Use window=1 or more, or None for the whole document."
            check_int("window", self.window, fix=fix)
        check_memory(
            4 * (int(self.k) + 1) * int(self.n_components),
            f"The rows of one window, with k={self.k} and "
            f"n_components={self.n_components},",
            "Lower k or n_components.",
        )
        if resume:
            fitted = {"n_components": self._n_features_out}
            require_unchanged(fitted, {"n_components": self.n_components})
            warn_if_changed(self, getattr(self, "_started_with", {}))

    def _windows(self) -> Windows:
        window = None if self.window is None else int(self.window)
        return Windows(
            self.model == "cbow", window, int(self.k), int(self.n_components)
        )

    def _first_step(self) -> float:
        return or_auto(self.learning_rate, _AUTO_LEARNING_RATES[self.model])

    def _set_tokens(self, tokens: Tokens) -> None:
        self.tokens_ = tokens
        self.vocabulary_ = {token: row for row, token in enumerate(tokens)}

    def _fit(self, X: Any) -> Corpus:
        resume = (
            check_flag("warm_start", self.warm_start) and self.__sklearn_is_fitted__()
        )
        self._check_params(resume)
        corpus = encode(X, tokenizer=self.tokenizer, cache_dir=self.cache_dir)
        streams = Streams.from_seed(self.random_state)
        model = self._start(corpus, streams.weights, resume=resume, extend=False)
        history = self._train(
            model, corpus, streams, self.max_iter, self.early_stopping
        )
        self._finish(model, history)
        if not any(history.loss_curve):
            warnings.warn(
                "Nothing was learned: no document had two tokens left after min_count "
                f"and subsample={self.subsample}. Lower min_count, or use subsample=0.",
                UserWarning,
                stacklevel=4,
            )
        return corpus

    def _start(self, corpus: Corpus, rng: Rng, *, resume: bool, extend: bool) -> Model:
        """Replace the fit by a vocabulary and its noise; return the starting model."""
        old = dict(vars(self)) if resume else {}
        rules: dict[str, Any] = {
            "min_count": self.min_count,
            "max_vocab_size": self.max_vocab_size,
            "vocabulary": self.vocabulary,
        }
        if extend:
            old_counts = old.get("token_counts_", np.zeros(len(self.tokens_), np.int64))
            tokens, counts = extend_vocabulary(
                self.tokens_, old_counts, corpus.tokens, corpus.counts, **rules
            )
        else:
            tokens, counts = select_vocabulary(corpus.tokens, corpus.counts, **rules)
        clear_fitted(self)
        # A continued fit follows a change of any other parameter in full.
        started_with = describe_params(self, ["model", "tokenizer"])
        self._started_with = old.get("_started_with", started_with)
        self._set_tokens(tokens)
        self.token_counts_ = counts
        self.noise_ = fit_discrete_noise(self.noise, counts, tokens)
        self.keep_probabilities_ = keep_probabilities(counts, self.subsample)

        model = Model(len(tokens), int(self.n_components), rng)
        if self.objective == "binary":
            model.log_partition = old.get("log_partition_", 0.0)
        if resume:
            origins = np.array([old["vocabulary_"].get(token, -1) for token in tokens])
            model.inputs.copy_rows(old["embeddings_"], origins)
            if "context_embeddings_" in old:
                model.outputs.copy_rows(old["context_embeddings_"], origins)
        return model

    def _train(
        self,
        model: Model,
        corpus: Corpus,
        streams: Streams,
        n_epochs: int,
        early_stopping: bool,
    ) -> History:
        rows = corpus.lookup(self.vocabulary_)
        sieve = Sieve(corpus.ids, corpus.offsets, rows, self.keep_probabilities_[rows])
        plan = plan_spans(corpus.offsets, self._windows())
        with Workers(self.n_jobs) as workers:
            stopping = None
            if early_stopping:
                if len(plan.spans) < 2:
                    raise ValueError(
                        f"A corpus of {plan.n_tokens} tokens is too short to hold some "
                        "out. Pass more text, or use early_stopping=False."
                    )
                count = round(self.validation_fraction * len(plan.spans))
                is_held = hold_out(np.arange(len(plan.spans)), count, streams.hold_out)
                held_out = plan.spans[is_held].tolist()
                plan = replace(plan, spans=plan.spans[~is_held])

                def score() -> float:
                    inputs, outputs = model.inputs.padded, model.outputs.padded
                    conditional = Conditional(inputs, outputs, self._output_bias())
                    return self._score(conditional, corpus, held_out, workers)

                stopping = EarlyStopping.watching(model, score, self)
            task = WindowTask(
                model,
                sieve,
                plan,
                noise=self.noise_.probabilities_,
                kept_counts=self.token_counts_ * self.keep_probabilities_,
                learning_rate=self._first_step(),
                n_epochs=n_epochs,
                workers=workers,
                streams=streams,
            )
            return run_epochs(
                task,
                max_iter=n_epochs,
                learning_rate=self._first_step(),
                stopping=stopping,
                verbose=self.verbose,
            )

    def _finish(self, model: Model, history: History) -> None:
        if not (model.inputs.is_finite() and model.outputs.is_finite()):
            raise DivergenceError.at(self._first_step(), "the vectors are not finite")
        self.embeddings_: Vectors = model.inputs.compact()
        self.context_embeddings_ = model.outputs.compact()
        if model.log_partition is not None:
            self.log_partition_ = model.log_partition
        self.loss_curve_, self.n_iter_ = history.loss_curve, history.n_iter
        self.validation_scores_ = history.validation_scores

    def _output_bias(self) -> NDArray[np.float64]:
        """Return log q - log keep, which undoes the noise and the subsampling."""
        q = np.maximum(self.noise_.probabilities_, np.finfo(np.float64).tiny)
        return np.log(q) - np.log(self.keep_probabilities_)

    def _conditional(self, verb: str) -> Conditional:
        check_is_fitted(self)
        self._check_params()
        if not hasattr(self, "context_embeddings_"):
            raise ValueError(
                f"This model cannot {verb}: it was loaded from a word2vec file, which "
                "holds no context_embeddings_, counts or noise to make probabilities "
                "from. Use sknce.save and sknce.load to keep a whole model."
            )
        inputs = np.ascontiguousarray(self.embeddings_, dtype=np.float32)
        return Conditional(inputs, self.context_embeddings_, self._output_bias())

    def _score(
        self,
        conditional: Conditional,
        corpus: Corpus,
        ranges: list[tuple[int, int]],
        workers: Workers,
    ) -> float:
        sieve = Sieve(corpus.ids, corpus.offsets, corpus.lookup(self.vocabulary_), 1.0)
        windows = self._windows()
        reach = windows.reach(len(corpus.ids))
        spans = (sieve.select(start, stop, reach, 0) for start, stop in ranges)
        return conditional.mean_log_likelihood(spans, reach, windows.is_cbow, workers)

    def _pool(self, corpus: Corpus, pooling: str) -> Vectors:
        rows = corpus.lookup(self.vocabulary_)
        weights = np.ones(len(rows))
        if pooling == "weighted":
            counts = getattr(self, "token_counts_", None)
            weights = pooling_weights(counts, len(self.tokens_), self.pooling_smoothing)
            weights = weights[rows]
        return pool_documents(corpus, rows, weights, self.embeddings_)

    def _check_state(self, check: fields.Check) -> None:
        super()._check_state(check)
        absent = _TRAINED_FIELDS.keys() - self.to_state()
        check.require(
            len(absent) in (0, len(_TRAINED_FIELDS)), min(absent, default=""), "present"
        )
