"""The word2vec estimator: its parameters, and how it is fitted."""

import math
import reprlib
import warnings
from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from sknce._base import atomic_fit, clear_fitted
from sknce._embedding.frequencies import keep_probabilities
from sknce._embedding.holdout import hold_out_documents
from sknce._embedding.left_out import LeftOut
from sknce._embedding.model import Model, Vectors
from sknce._embedding.predictions import Predictions
from sknce._embedding.pretrained import Init, look_up_init, summarize_init
from sknce._embedding.queries import Queries
from sknce._embedding.spans import plan_spans
from sknce._embedding.subwords import Subwords, check_lengths
from sknce._embedding.training import WindowTask
from sknce._kernels.documents import Sieve
from sknce._training import (
    DivergenceError,
    EarlyStopping,
    History,
    Rule,
    Streams,
    Workers,
    describe_params,
    or_auto,
    require_same_params,
    require_unchanged,
    run_epochs,
)
from sknce._utils.files import PathLike
from sknce._utils.stored import Schema, State
from sknce._utils.typing import Auto, Mask, Rng, Seed
from sknce._utils.validation import check_flag, is_auto, make_rng
from sknce.noise import OutcomeNoise
from sknce.noise.discrete import fit_discrete_noise
from sknce.text.encoding import Corpus, TokenizerParam, encode
from sknce.text.vocabulary import (
    Token,
    VocabularyRules,
    extend_vocabulary,
    select_vocabulary,
)

# By the number of epochs.
_AUTO_LEARNING_RATES = {
    "skipgram": Rule({1: 0.05, 5: 0.04, 20: 0.025}),
    "cbow": Rule({1: 0.05}),
}
# By the number of tokens.
_AUTO_EPOCHS = Rule({500: 100, 100_000: 20, 500_000: 20, 5_000_000: 5})
# A factor for the rate of partial_fit, by the mean count of a token in the piece. Rare
# tokens get few steps there, and keep only a part of those.
_AUTO_HASTE = Rule({2: 2, 5: 1})


class NegativeSamplingEmbedder(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, Queries, Predictions
):
    """Vectors for words or items, learned by negative sampling (word2vec, fastText).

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
    subsample : float or "auto", default="auto"
        In each epoch, a token of frequency f is kept with probability
        ``min(1, sqrt(subsample / f) + subsample / f)``; 0 keeps all. "auto" keeps all
        in a vocabulary of up to 500 tokens, and reaches 1e-3 at 1,500.
    subwords : (int, int), default=None
        The shortest and longest character n-grams to learn vectors for, such as
        ``(3, 6)``. A word's vector is then the mean of its own and its n-grams', so
        related forms learn from each other, and unseen words get vectors too.
    max_subwords : int, default=2_000_000
        Keep only this many of the commonest n-grams.
    min_count : int, default=5
        Tokens that occur less often are dropped.
    max_vocab_size : int, default=None
        Keep only this many of the commonest tokens.
    vocabulary : collection of tokens, default=None
        Keep exactly these tokens, whatever `min_count` and `max_vocab_size` are.
    tokenizer : {"words", "characters"} or callable, default=None
        Turns a string into a list of tokens. By default, :meth:`str.split`. "words"
        gives the case-folded runs of letters and digits.
    pooling : {"centred", "weighted", "mean"}, default="centred"
        How :meth:`transform` averages a document's vectors. "weighted" gives a token
        of frequency f the weight ``a / (a + f)``, so common words count for less.
        "centred" then subtracts the weighted mean of the training corpus, which all
        documents share. "mean" is the plain mean.
    pooling_smoothing : float, default=1e-3
        The ``a`` of weighted pooling: the frequency at which a token counts half.
    init : path, or pair of tokens and vectors, default=None
        Vectors to start from: a file that :meth:`load_word2vec` reads, or
        ``(tokens, vectors)``. The vocabulary is still chosen from the corpus, and its
        other tokens start at random.
    max_iter : int or "auto", default="auto"
        The number of epochs. "auto" is 20 for 100,000 to 500,000 tokens. It rises to
        100 for a tiny corpus, and falls to 5 for five million tokens or more.
    learning_rate : float or "auto", default="auto"
        The first step size; it falls linearly to 0 over each call of :meth:`fit` or
        :meth:`partial_fit`. "auto" is 0.05 for CBOW. For skip-gram it is 0.05 for one
        epoch, 0.04 for five, and 0.025 for 20 or more and for a single epoch of
        :meth:`partial_fit`. In skip-gram, the commonest tokens take shorter steps.
        On a piece whose tokens are mostly rare, :meth:`partial_fit` up to doubles it.
    early_stopping : bool, default=False
        Whether :meth:`fit` holds out some of the documents, stops when their exact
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
    has_vector_ : ndarray of shape (n_tokens,), dtype=bool
        False for a token that never shared a document with another, and so has only
        its random start. It has no neighbours, and is never given as one.
    keep_probabilities_ : ndarray of shape (n_tokens,)
        The probability with which subsampling kept each token.
    noise_ : noise object
        The fitted noise; its `probabilities_` follow `tokens_`.
    log_partition_ : float
        The learned log Z. Only with ``objective="binary"``.
    loss_curve_ : list of float
        The mean training loss of each epoch, for a pair (skip-gram) or a token (CBOW).
    validation_scores_ : list of float or None
        The held-out score after each epoch; None without `early_stopping`.
    n_iter_ : int
        The number of epochs of the last :meth:`fit`, and of :meth:`partial_fit` since.

    References
    ----------
    Mikolov, Sutskever, Chen, Corrado and Dean (2013). Distributed representations of
    words and phrases and their compositionality.

    Bojanowski, Grave, Joulin and Mikolov (2017). Enriching word vectors with subword
    information.

    Examples
    --------
    >>> from sknce import NegativeSamplingEmbedder
    >>> text = ["cats chase mice", "dogs chase mice", "tea is hot", "soup is hot"] * 100
    >>> model = NegativeSamplingEmbedder(8, random_state=0).fit(text)
    >>> model.most_similar("tea", n=1)
    [('soup', 0.9...)]
    >>> model.transform(["hot tea", "cats"]).shape
    (2, 8)
    """

    _schema = Schema("NegativeSamplingEmbedder")

    def __init__(
        self,
        n_components: int = 100,
        *,
        model: str = "skipgram",
        window: int | None = 5,
        k: int = 5,
        noise: str | OutcomeNoise = "flattened",
        objective: str = "negative_sampling",
        subsample: float | Auto = "auto",
        subwords: tuple[int, int] | None = None,
        max_subwords: int = 2_000_000,
        min_count: int = 5,
        max_vocab_size: int | None = None,
        vocabulary: Iterable[Token] | None = None,
        tokenizer: TokenizerParam = None,
        pooling: str = "centred",
        pooling_smoothing: float = 1e-3,
        init: Init | None = None,
        max_iter: int | Auto = "auto",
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
        self.subwords = subwords
        self.max_subwords = max_subwords
        self.min_count = min_count
        self.max_vocab_size = max_vocab_size
        self.vocabulary = vocabulary
        self.tokenizer = tokenizer
        self.pooling = pooling
        self.pooling_smoothing = pooling_smoothing
        self.init = init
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
        X : iterable or mapping of documents, or LineCorpus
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
        X : iterable or mapping of documents, or LineCorpus
            Each document is a string, or a sequence of str or int tokens.
        y : None
            Ignored.

        Returns
        -------
        vectors : ndarray of shape (n_documents, n_components), dtype=float32
            As :meth:`transform` gives them.
        """
        return self._pool(self._fit(X))

    @atomic_fit
    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Train on more text, and add its new tokens.

        Old tokens keep their rows. A new one is appended once it has occurred
        `min_count` times in the calls since the model was fitted, loaded or copied.
        Counts add up, and the noise and subsampling follow them.

        With ``max_iter="auto"``, pass each piece of a corpus once. A call runs as many
        epochs as :meth:`fit` would for all the text so far, and a token moves less the
        more often earlier calls have seen it. With a number for `max_iter`, a call is
        one plain epoch, for a loop of your own.

        Parameters
        ----------
        X : iterable or mapping of documents, or LineCorpus
            Each document is a string, or a sequence of str or int tokens.
        y : None
            Ignored.

        Returns
        -------
        self : object
            The updated estimator.
        """
        old = self._check_fit(resume=True)
        corpus = encode(X, tokenizer=self.tokenizer, cache_dir=self.cache_dir)
        earlier_losses = getattr(self, "loss_curve_", [])
        # The count of epochs enters the seed, so that each call makes new draws.
        seed = int(make_rng(self.random_state).integers(2**62))
        streams = Streams.from_seed(seed + len(earlier_losses))
        model = self._start(corpus, streams.weights, old, is_partial=True)
        if is_auto(self.max_iter):
            history = self._absorb(model, corpus, streams, old)
        else:
            rate = self._choose_rate(n_epochs=math.inf)  # More epochs may follow.
            history = self._train(model, corpus, streams, 1, rate, early_stopping=False)
        self._finish(model, History(earlier_losses + history.loss_curve))
        return self

    def transform(self, X: Any) -> Vectors:
        """Average the vectors of each document's known tokens, as `pooling` says.

        With `subwords`, an unseen word counts too, if one of its n-grams is known.

        Parameters
        ----------
        X : iterable or mapping of documents, or LineCorpus
            Each document is a string, or a sequence of str or int tokens.

        Returns
        -------
        vectors : ndarray of shape (n_documents, n_components), dtype=float32
            A row for each document; zeros if none of its tokens is known.
        """
        check_is_fitted(self)
        self._check_params()
        return self._pool(encode(X, tokenizer=self.tokenizer))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = []
        return tags

    @property
    def _n_features_out(self) -> int:
        return self.embeddings_.shape[1]

    def _check_fit(self, resume: bool) -> State:
        """Check the parameters; return the attributes to continue from, if any."""
        self._check_params()
        if not (resume and self.__sklearn_is_fitted__()):
            return {}
        fitted = {"n_components": self._n_features_out}
        require_unchanged(fitted, {"n_components": self.n_components})
        require_same_params(self._starting_params(), getattr(self, "_started_with", {}))
        return dict(vars(self))

    def _starting_params(self) -> SimpleNamespace:
        """Return the parameters whose change a continued fit cannot follow in full."""
        init = summarize_init(self.init)
        return SimpleNamespace(model=self.model, tokenizer=self.tokenizer, init=init)

    def _choose_rate(self, n_epochs: float) -> float:
        return or_auto(
            self.learning_rate, _AUTO_LEARNING_RATES[self.model].at(n_epochs)
        )

    def _fit(self, X: object) -> Corpus:
        old = self._check_fit(resume=check_flag("warm_start", self.warm_start))
        corpus = encode(X, tokenizer=self.tokenizer, cache_dir=self.cache_dir)
        streams = Streams.from_seed(self.random_state)
        model = self._start(corpus, streams.weights, old, is_partial=False)
        n_epochs = _AUTO_EPOCHS.count(self.max_iter, len(corpus.ids))
        rate = self._choose_rate(n_epochs)
        history = self._train(
            model, corpus, streams, n_epochs, rate, self.early_stopping
        )
        self._finish(model, history)
        lonely = self.tokens_[~self.has_vector_ & (self.token_counts_ > 0)]
        if not any(history.loss_curve):
            warnings.warn(
                "Nothing was learned: no document had two tokens left after min_count="
                f"{self.min_count} and subsample={self.subsample!r}. Pass longer "
                "documents, lower min_count, or use subsample=0.",
                stacklevel=4,
            )
        elif len(lonely):
            warnings.warn(
                f"{len(lonely):,} of the {len(self.tokens_):,} tokens never shared a "
                f"training document with another: {reprlib.repr(lonely.tolist())}. "
                "Nothing could be learned about them, so they have no neighbours. "
                "has_vector_ marks the others.",
                stacklevel=4,
            )
        return corpus

    def _choose_tokens(self, corpus: Corpus, old: State, is_partial: bool) -> None:
        """Replace the fit by a vocabulary that extends the `old` one, and its noise."""
        rules = VocabularyRules(
            min_count=self.min_count,
            max_vocab_size=self.max_vocab_size,
            vocabulary=self.vocabulary,
        )
        left_out = old.get("_left_out", LeftOut())
        if old:
            old_counts = old.get("token_counts_", np.zeros(len(self.tokens_), np.int64))
            new_counts = corpus.counts + left_out.counts_of(corpus.tokens)
            tokens, counts = extend_vocabulary(
                self.tokens_, old_counts, corpus.tokens, new_counts, **rules
            )
        else:
            tokens, counts = select_vocabulary(corpus.tokens, corpus.counts, **rules)
        clear_fitted(self)
        self.tokens_, self.token_counts_ = tokens, counts
        self._derive()
        self.noise_ = fit_discrete_noise(self.noise, counts, tokens)
        self.keep_probabilities_ = keep_probabilities(counts, self.subsample)
        is_out = corpus.lookup(self.vocabulary_) < 0
        self._left_out = left_out.plus(corpus, is_out, is_partial)

    def _start(self, corpus: Corpus, rng: Rng, old: State, is_partial: bool) -> Model:
        """Choose the vocabulary, and return the model that training starts from."""
        self._choose_tokens(corpus, old if is_partial else {}, is_partial)
        params = self._starting_params()
        started_with = describe_params(params, vars(params))
        self._started_with = old.get("_started_with", started_with)

        tokens, n_components = self.tokens_, int(self.n_components)
        subwords = None
        if self.subwords is not None:
            lengths, limit = check_lengths(self.subwords), int(self.max_subwords)
            subwords = Subwords.index(tokens, self.token_counts_, lengths, limit)
        model = Model(len(tokens), n_components, rng, subwords)
        if self.objective == "binary":
            model.log_partition = old.get("log_partition_", 0.0)
        origins = np.full(len(tokens), -1)
        if old:
            origins = np.array([old["vocabulary_"].get(token, -1) for token in tokens])
        if self.init is not None and origins.min() < 0:
            model.adopt(*look_up_init(self.init, tokens, n_components))
        if old:
            model.adopt(old["embeddings_"], origins, old["_subwords"])
            model.has_vector[origins >= 0] = old["has_vector_"][origins[origins >= 0]]
        if "context_embeddings_" in old:
            model.outputs.copy_rows(old["context_embeddings_"], origins)
        return model

    def _train(
        self,
        model: Model,
        corpus: Corpus,
        streams: Streams,
        n_epochs: int,
        rate: float,
        early_stopping: bool,
    ) -> History:
        def score() -> float:
            vectors = model.word_vectors(), model.outputs.padded
            return self._score(corpus, *vectors, workers, is_held)

        stopping = None
        is_trained: Mask | bool = True
        if early_stopping:
            fraction = self.validation_fraction
            corpus, is_held = hold_out_documents(corpus, fraction, streams.hold_out)
            stopping, is_trained = EarlyStopping.watching(model, score, self), ~is_held
        rows = corpus.lookup(self.vocabulary_)
        keep = self.keep_probabilities_
        sieve = Sieve(corpus.ids, corpus.offsets, rows, keep[rows], is_trained)
        model.mark_trained(sieve.find_paired(len(keep)))
        with Workers(self.n_jobs) as workers:
            task = WindowTask(
                model,
                sieve,
                plan_spans(corpus.offsets, self._windows()),
                noise=self.noise_.probabilities_,
                kept_counts=self.token_counts_ * keep,
                learning_rate=rate,
                n_epochs=n_epochs,
                workers=workers,
                streams=streams,
            )
            history = run_epochs(
                task,
                max_iter=n_epochs,
                learning_rate=rate,
                stopping=stopping,
                verbose=self.verbose,
            )
        if not (model.inputs.is_finite() and model.outputs.is_finite()):
            raise DivergenceError.at(rate, "the vectors are not finite")
        return history

    def _absorb(
        self, model: Model, corpus: Corpus, streams: Streams, old: State
    ) -> History:
        """Learn all that a piece of text teaches, without forgetting earlier pieces."""
        if (outputs := old.get("context_embeddings_")) is not None:
            # A new token starts as an average one. At zero, it would outscore most old
            # tokens in the contexts that this piece lacks.
            model.outputs.values[len(outputs) :] = outputs.mean(axis=0)
        n_seen = int(self.token_counts_.sum()) + self._left_out.count
        n_epochs = _AUTO_EPOCHS.count("auto", max(n_seen, 1))
        start, rate = model.snapshot(), self._choose_rate(n_epochs)
        if is_auto(self.learning_rate) and len(corpus.counts):
            rate *= _AUTO_HASTE.at(corpus.counts.mean())
        history = self._train(model, corpus, streams, n_epochs, rate, False)
        rows, new_counts = corpus.lookup(self.vocabulary_), 0 * self.token_counts_
        new_counts[rows[rows >= 0]] = corpus.counts[rows >= 0]
        n_old = len(old.get("tokens_", ()))
        new_counts[n_old:] = self.token_counts_[n_old:]  # With the time spent waiting.
        model.temper(start, new_counts, self.token_counts_)
        return history

    def _finish(self, model: Model, history: History) -> None:
        self.embeddings_, self.context_embeddings_ = model.finish()
        self.has_vector_, self._subwords = model.has_vector, model.subwords
        if model.log_partition is not None:
            self.log_partition_ = model.log_partition
        self.loss_curve_, self.n_iter_ = history.loss_curve, history.n_iter
        self.validation_scores_ = history.validation_scores
