"""NCELanguageModel."""

import copy
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from sknce._base import atomic_fit
from sknce._language.architecture import Architecture
from sknce._language.mixture import Mixture
from sknce._language.network import Network
from sknce._language.ngrams import MAX_SIZE
from sknce._language.normalizer import Normalizer
from sknce._language.plan import Plan, make_plan
from sknce._language.predicting import PredictingMixin
from sknce._language.scoring import ScoringMixin
from sknce._language.text import Text
from sknce._language.training import LanguageTask, fit_mixture
from sknce._language.unknown import Masking, UnknownWords
from sknce._language.vocabulary import END, UNKNOWN, choose_tokens, is_word
from sknce._nn import OutputLoss
from sknce._training import (
    EarlyStopping,
    Streams,
    Workers,
    describe_params,
    require_same_params,
    require_unchanged,
    run_epochs,
)
from sknce._utils import fields
from sknce._utils.files import PathLike
from sknce._utils.memory import check_memory
from sknce._utils.stored import Schema
from sknce._utils.typing import Auto, Floats, Rng, Seed
from sknce._utils.validation import (
    ParameterError,
    check_flag,
    check_int,
    check_layer_sizes,
    check_option,
    check_real,
    check_shared_params,
    is_auto,
    make_rng,
)
from sknce.noise import OutcomeNoise
from sknce.noise.discrete import NOISE_FIELD, fit_discrete_noise
from sknce.objectives import Objective, make_objective
from sknce.text.encoding import Corpus, TokenizerParam, encode
from sknce.text.vocabulary import Counts, Tokens

_AUTOMATIC = (
    "n_components",
    "hidden_layer_sizes",
    "k",
    "max_iter",
    "batch_size",
    "alpha",
    "dropout",
    "early_stopping",
)
# A continued fit keeps the words that these gave the first, and its generator.
_USED_AT_START = (
    "tokenizer",
    "min_count",
    "max_vocab_size",
    "vocabulary",
    "random_state",
)
_WARMUP = 0.02


class NCELanguageModel(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, ScoringMixin, PredictingMixin
):
    """A neural language model, trained without a sum over the vocabulary.

    Each token is predicted from the words before it, by a feed-forward network or an
    LSTM. Context restarts with each document, which ends in one predicted ``"</s>"``.
    The network's probabilities are averaged with those of Kneser-Ney counts and of a
    cache of the document's earlier tokens. Scores are exactly normalized unless
    you ask for the fast path.

    Read more in the :doc:`guide </language>`.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        The length of the word vectors, which input and output share. ``"auto"`` is
        128, or 192 for the LSTM, and less for a vocabulary of under 1,000 tokens.
    architecture : {"feedforward", "lstm"}, default="feedforward"
        The network. The first reads the last few words and a decayed sum of earlier
        ones. The LSTM reads the whole document; it predicts clearly better, and takes
        several times as long.
    mixture : bool, default=True
        Whether to average the network with counts and a cache. The counts store every
        pair of neighbouring tokens, and the runs of up to eight that recur. Setting
        this to False on a fitted model shows its network alone.
    max_runs : int, default=1_000_000
        The most runs of each length, from two to eight, that the counts keep. The
        rarest go first. A run takes about 45 bytes.
    context_size : int, default=3
        How many of the last words the feed-forward network reads one by one.
    ngram_size : int or "auto", default="auto"
        Each run of the last 2 to `ngram_size` tokens that recurs in training gets a
        vector, which adds to the network's output; 1 is none, and 32 the most.
        ``"auto"`` is 1 for words, and up to 8 for a text in few distinct tokens, such
        as characters, if long runs help to predict it.
    history_decay : float, default=0.85
        The weight of each word in the feed-forward network's history, relative to the
        word after it; from 0 to 1. With 0 there is no history.
    history_size : int, default=16
        How many words that history reaches back.
    hidden_layer_sizes : tuple of int or "auto", default="auto"
        The widths of the ReLU or LSTM layers. ``"auto"`` is one layer of 384, or of as
        few as 96 for the feed-forward network on a small text. ``()`` with
        ``history_decay=0`` is the log-bilinear model of Mnih and Teh (2012).
    k : int or "auto", default="auto"
        Noise words for each token. More come closer to maximum likelihood, and cost
        little until `k` nears a thousand. ``"auto"`` is 256, or 1,024 for the LSTM.
    noise : {"unigram", "flattened", "uniform"} or object, default="unigram"
        The distribution of the noise words: a name,
        :class:`~sknce.noise.UnigramNoise` or :class:`~sknce.noise.CategoricalNoise`.
    objective : {"binary", "ranking", "importance", "negative_sampling", \
"softmax"}, default="binary"
        The loss; see :mod:`sknce.objectives`. Only ``"binary"`` teaches the model to
        normalize itself. ``"negative_sampling"`` is left uncorrected, and makes a
        poor language model.
    normalizer : {"global", "fixed", "per_context"}, default="global"
        The log Z of binary NCE: one learned value, 0, or one learned value plus a
        weight-decayed offset for each run of `context_size` tokens seen in training.
    min_count : int, default=1
        Rarer words are folded into ``"<unk>"``. Whatever the value, that token gets
        about the probability that a word of new text is unknown.
    max_vocab_size : int, default=None
        Keep only this many of the commonest words, besides ``"<unk>"`` and ``"</s>"``.
    vocabulary : collection of tokens, default=None
        The words to model, in place of those that the two above would choose.
    unknown : {"share", "token"}, default="share"
        How a word outside the vocabulary is scored. ``"share"`` gives it a share of
        the probability of ``"<unk>"``, so that scores compare between vocabularies.
        ``"token"`` gives it all, as KenLM does, so that models of different corpora
        compare. That needs the same fixed `vocabulary` for all of them.
    tokenizer : {"words", "characters"} or callable, default=None
        Turns a string into a list of tokens. By default, ``str.split``. ``"words"``
        gives the case-folded runs of letters and digits.
    cache_dir : str or path, default=None
        A folder in which `fit` keeps the encoded corpus as a memory-mapped file,
        which later fits of the same :class:`~sknce.text.LineCorpus` reuse.
    max_iter : int or "auto", default="auto"
        The number of epochs, over which the learning rate falls to zero. ``"auto"``
        takes fewer for a larger corpus: 5 for a million tokens, or 13 for the LSTM.
    batch_size : int or "auto", default="auto"
        Tokens for each step. ``"auto"`` grows with the corpus, up to 2,048, or 1,408
        for the LSTM, which never takes fewer than 64.
    learning_rate : float, default=0.006
        AdamW's highest step size.
    alpha : float or "auto", default="auto"
        Weight decay. ``"auto"`` takes less for a larger corpus.
    dropout : float or "auto", default="auto"
        The share of inputs and hidden units dropped in training. ``"auto"`` takes
        less for a larger corpus.
    early_stopping : bool or "auto", default="auto"
        Whether to watch the exact likelihood of held-out text, stop when it no longer
        rises, and restore the best weights. ``"auto"`` does so from 2,000 tokens up,
        holds out up to about 10,000, and does not warn if the likelihood rises to the
        end.
    validation_fraction : float, default=0.05
        The share of tokens held out, for early stopping and to choose
        `mixture_weights_`: a few blocks of neighbouring text, with any copies.
    n_iter_no_change : int, default=3
        Stop after this many epochs without a gain of `tol`.
    tol : float, default=1e-4
        The least gain in held-out log-likelihood that counts, in nats per token.
    warm_start : bool, default=False
        Whether `fit` goes on from the present weights, adding any new words.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the weights, the order of the tokens, the noise and dropout.
    n_jobs : int, default=None
        Threads for training and scoring, BLAS included. None is one; -1 is all cores.
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    tokens_ : ndarray of shape (n_tokens,), dtype=object
        The tokens by falling count, ``"</s>"`` and ``"<unk>"`` among them.
        `partial_fit` and a warm start append new words.
    token_counts_ : ndarray of shape (n_tokens,)
        How often each occurred in training.
    vocabulary_ : dict
        The index of each token.
    embeddings_ : ndarray of shape (n_tokens, n_components)
        The word vectors.
    mixture_weights_ : ndarray of shape (3,)
        The weights of the network, the counts and the cache, which sum to 1. The
        cache gets less than its weight early in a document.
    log_partition_ : float
        The network's learned log Z, which trades off against the output bias. Under an
        objective that does not learn it, the mean exact value over at most 2,000
        training contexts. Always 0 with ``normalizer="fixed"``.
    noise_ : object
        The fitted noise, whose `probabilities_` follow `tokens_`.
    loss_curve_ : list of float
        The mean training loss of each epoch. It does not compare across `k`, `noise`
        or `objective`; `score` does.
    validation_scores_ : list of float or None
        The network's held-out log-likelihood after each epoch that watched it, with
        all unknown words as ``"<unk>"``. None if nothing was held out.
    n_iter_ : int
        The number of epochs of the last `fit`, and of `partial_fit` since.

    Examples
    --------
    >>> from sknce import NCELanguageModel
    >>> text = ["the cat sat on the mat", "a dog ran to a park"] * 50
    >>> model = NCELanguageModel(16, hidden_layer_sizes=(32,), k=8, random_state=0)
    >>> model.fit(text).predict(["the cat", "a dog"]).tolist()
    ['sat', 'ran']
    >>> model.perplexity(text) < 1.5
    True
    """

    _schema = Schema(
        "NCELanguageModel",
        **fields.HISTORY,
        token_counts_=fields.array(np.int64, "n_outcomes", non_negative=True),
        noise_=NOISE_FIELD,
        log_partition_=fields.NUMBER,
        network=fields.part(Network, n_outcomes="n_outcomes").at("_network"),
        average=fields.part(Mixture, n_outcomes="n_outcomes").at("_average").or_none(),
        unknown_words=fields.part(UnknownWords).at("_unknown_words"),
        rng=fields.GENERATOR.at("_rng"),
        hold_out_seed=fields.count().at("_hold_out_seed"),
        started_with=fields.of(dict).at("_started_with"),
    )

    tokens_: Tokens
    token_counts_: Counts

    def __init__(
        self,
        n_components: int | Auto = "auto",
        *,
        architecture: str = "feedforward",
        mixture: bool = True,
        max_runs: int = 1_000_000,
        context_size: int = 3,
        ngram_size: int | Auto = "auto",
        history_decay: float = 0.85,
        history_size: int = 16,
        hidden_layer_sizes: Sequence[int] | Auto = "auto",
        k: int | Auto = "auto",
        noise: str | OutcomeNoise = "unigram",
        objective: str = "binary",
        normalizer: str = "global",
        min_count: int = 1,
        max_vocab_size: int | None = None,
        vocabulary: Collection[str | int] | None = None,
        unknown: str = "share",
        tokenizer: TokenizerParam = None,
        cache_dir: PathLike | None = None,
        max_iter: int | Auto = "auto",
        batch_size: int | Auto = "auto",
        learning_rate: float = 0.006,
        alpha: float | Auto = "auto",
        dropout: float | Auto = "auto",
        early_stopping: bool | Auto = "auto",
        validation_fraction: float = 0.05,
        n_iter_no_change: int = 3,
        tol: float = 1e-4,
        warm_start: bool = False,
        random_state: Seed = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.architecture = architecture
        self.mixture = mixture
        self.max_runs = max_runs
        self.context_size = context_size
        self.ngram_size = ngram_size
        self.history_decay = history_decay
        self.history_size = history_size
        self.hidden_layer_sizes = hidden_layer_sizes
        self.k = k
        self.noise = noise
        self.objective = objective
        self.normalizer = normalizer
        self.min_count = min_count
        self.max_vocab_size = max_vocab_size
        self.vocabulary = vocabulary
        self.unknown = unknown
        self.tokenizer = tokenizer
        self.cache_dir = cache_dir
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.alpha = alpha
        self.dropout = dropout
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.tol = tol
        self.warm_start = warm_start
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @property
    def embeddings_(self) -> Floats:
        """The word vectors, whose rows follow `tokens_`."""
        check_is_fitted(self)
        return self._network.output.weights.value

    @property
    def mixture_weights_(self) -> Floats:
        """The weights of the network, the counts and the cache."""
        check_is_fitted(self)
        if (mixture := self._mixture) is None:
            return np.array([1.0, 0.0, 0.0])
        network, runs, pairs, cache = mixture.weights
        return np.array([network, runs + pairs, cache])

    @atomic_fit
    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the vocabulary and train the model.

        Parameters
        ----------
        X : corpus
            Documents: strings, or sequences of tokens. See :doc:`/text`.
        y : None
            Ignored.

        Returns
        -------
        self : object
            The fitted model.
        """
        self._fit(X, is_partial=False)
        return self

    @atomic_fit
    def fit_transform(self, X: Any, y: Any = None) -> Floats:
        """Fit, and return a vector for each document, reading `X` only once.

        Parameters
        ----------
        X : corpus
            Documents: strings, or sequences of tokens.
        y : None
            Ignored.

        Returns
        -------
        vectors : ndarray of shape (n_documents, n_components), dtype=float32
            As `transform` gives them.
        """
        return self._mean_contexts(self._fit(X, is_partial=False))

    @atomic_fit
    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add the new words of `X` and train for one epoch on it.

        Nothing is held out. The learning rate falls to zero within each call, and
        each call copies the model, so pass many documents at a time.

        Parameters
        ----------
        X : corpus
            Documents: strings, or sequences of tokens.
        y : None
            Ignored.

        Returns
        -------
        self : object
            The updated model.
        """
        self._fit(X, is_partial=True)
        return self

    def transform(self, X: Any) -> Floats:
        """Return each document's mean context vector, as features for another model.

        A context vector is what the network makes of the words before a prediction.
        The mean is over all of a document's predictions, its end included.

        Parameters
        ----------
        X : corpus
            Documents: strings, or sequences of tokens.

        Returns
        -------
        vectors : ndarray of shape (n_documents, n_components), dtype=float32
            In the space of `embeddings_`.
        """
        return self._mean_contexts(self._read(X)[1])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = []
        return tags

    @property
    def _n_features_out(self) -> int:
        return self.embeddings_.shape[1]

    def _mean_contexts(self, text: Text) -> Floats:
        with Workers(self.n_jobs) as workers:
            return self._network.mean_contexts(text, workers)

    def _check_params(self) -> None:
        check_shared_params(self, auto=_AUTOMATIC)
        check_option("normalizer", self.normalizer, ("global", "fixed", "per_context"))
        self._shares_unknown()
        check_option("architecture", self.architecture, ("feedforward", "lstm"))
        check_flag("mixture", self.mixture)
        check_int("max_runs", self.max_runs)
        check_int("context_size", self.context_size)
        check_int("history_size", self.history_size)
        check_real("history_decay", self.history_decay, 0, 1)
        size = self.ngram_size
        if not is_auto(size) and check_int("ngram_size", size) > MAX_SIZE:
            raise ParameterError(
                f"ngram_size must be at most {MAX_SIZE}, got {size}. Longer runs "
                "seldom recur; try ngram_size=8."
            )
        sizes = self.hidden_layer_sizes
        has_layers = is_auto(sizes) or check_layer_sizes("hidden_layer_sizes", sizes)
        if self.architecture == "lstm" and not has_layers:
            raise ParameterError(
                "hidden_layer_sizes must hold at least one width with "
                "architecture='lstm', got (). Use hidden_layer_sizes=(384,)."
            )

    def _fit(self, X: Any, is_partial: bool) -> Text:
        self._check_params()
        objective = make_objective(self.objective)
        resumes = (is_partial or self.warm_start) and hasattr(self, "tokens_")
        seed = describe_params(self, ["random_state"])
        if resumes:
            require_same_params(self, self._started_with | seed)
        if resumes and is_partial:
            has_counts = self._average is not None
            require_unchanged({"mixture": has_counts}, {"mixture": self.mixture})
        # A continued fit goes on with its generator, unless it is given a new seed.
        is_same_seed = resumes and seed.items() <= self._started_with.items()
        self._rng: Rng = (
            copy.deepcopy(self._rng) if is_same_seed else make_rng(self.random_state)
        )
        self._started_with: dict[str, str] = describe_params(self, _USED_AT_START)
        corpus = encode(X, tokenizer=self.tokenizer, cache_dir=self.cache_dir)
        text = self._fit_vocabulary(corpus, resumes, adds_counts=is_partial)
        expected = self.token_counts_ + text.shift(self.token_counts_)
        self.noise_ = fit_discrete_noise(self.noise, expected, self.tokens_)

        kept = self._network.settings if resumes else {}
        architecture = Architecture.resolve(self, text, kept, is_partial)
        plan = make_plan(self, architecture, text.n_positions, is_partial)
        check_memory(
            architecture.n_bytes(len(self.tokens_), plan.k, plan.batch_size),
            f"Training with n_components={architecture.n_components} and k={plan.k} on "
            f"{len(self.tokens_):,} tokens",
            "Lower n_components, k, hidden_layer_sizes, batch_size or max_vocab_size.",
        )
        streams = self._start(architecture, expected, resumes)
        if not (resumes and is_partial):
            self._average = (
                Mixture.empty(self.vocabulary_[END]) if self.mixture else None
            )
            self.loss_curve_: list[float] = []
            self.validation_scores_: list[float] | None = None
        self._train(text, objective, plan, streams)
        return text

    def _fit_vocabulary(self, corpus: Corpus, resumes: bool, adds_counts: bool) -> Text:
        earlier = self.token_counts_ if resumes else np.zeros(0, np.int64)
        old = (self.tokens_, earlier * adds_counts) if resumes else None
        self.tokens_, self.token_counts_ = choose_tokens(
            corpus, old, self.min_count, self.max_vocab_size, self.vocabulary
        )
        self.vocabulary_ = {token: index for index, token in enumerate(self.tokens_)}
        text = self._as_text(corpus)

        # A warm start counts anew, but a word that was common has not turned rare.
        earlier = np.pad(earlier, (0, len(self.tokens_) - len(earlier)))
        seen = np.maximum(self.token_counts_, earlier) * is_word(self.tokens_)
        unknown = self.vocabulary_[UNKNOWN]
        if self.vocabulary is None:
            masking = Masking.of(seen, self.min_count, unknown)
            # Text with its own "<unk>" has a fixed vocabulary, whatever its subject.
            if UNKNOWN not in corpus.tokens:
                masking = masking.with_bursts(text.ids, text.lookup)
            text = replace(text, masking=masking)
        goes_on = resumes and adds_counts
        self._unknown_words = (
            copy.copy(self._unknown_words) if goes_on else UnknownWords()
        )
        n_masked = text.shift(self.token_counts_)[unknown]
        self._unknown_words.add(corpus, self._is_unknown(text), seen, n_masked)
        return text

    def _start(
        self, architecture: Architecture, counts: Floats, resumes: bool
    ) -> Streams:
        """Make a new network or a copy of the fitted one; return this fit's streams."""
        streams = Streams.from_seed(self._rng)
        if resumes:
            wanted = architecture.context(streams.weights).settings
            wanted["ngram_size"] = architecture.ngram_size
            require_unchanged(self._network.settings, wanted)
            self._network = copy.deepcopy(self._network)
            self._network.grow(counts, streams.weights)
        else:
            self._network = Network(architecture, counts, streams.weights)
            self._hold_out_seed = int(streams.hold_out.integers(2**62))
        # A warm start on the same text must not hold out what it has trained on.
        return streams._replace(hold_out=np.random.default_rng(self._hold_out_seed))

    def _train(
        self, text: Text, objective: Objective, plan: Plan, streams: Streams
    ) -> None:
        network = self._network
        if self.normalizer == "fixed" or not objective.learns_log_partition:
            network.normalizer = Normalizer()
        with Workers(self.n_jobs) as workers:
            task = LanguageTask(
                network,
                text,
                OutputLoss(
                    network.output,
                    objective,
                    self.noise_.probabilities_,
                    plan.k,
                    pooled=plan.pools_draws,
                ),
                normalizer=self.normalizer,
                plan=plan,
                streams=streams,
                workers=workers,
            )
            stopping = EarlyStopping.watching(
                task, task.held_out_score, self, warn=not is_auto(self.early_stopping)
            )
            history = run_epochs(
                task,
                max_iter=plan.max_iter,
                learning_rate=self.learning_rate,
                stopping=stopping if plan.n_held_out else None,
                verbose=self.verbose,
                warmup=_WARMUP,
            )
            if self.normalizer != "fixed" and not objective.learns_log_partition:
                network.normalizer.shared.value[0] = task.mean_log_partition()
            if self._average is not None:
                self._average = fit_mixture(self._average, task, int(self.max_runs))
        self.log_partition_ = float(network.normalizer.shared.value[0])
        self.loss_curve_ = self.loss_curve_ + history.loss_curve
        self.validation_scores_ = history.validation_scores or self.validation_scores_
        self.n_iter_ = len(self.loss_curve_)

    def _check_state(self, check: fields.Check) -> None:
        super()._check_state(check)
        has_reserved = set(self.tokens_) >= {UNKNOWN, END}
        check.require(has_reserved, "tokens_", "a list that has <unk> and </s>")
