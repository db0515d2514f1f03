"""The embedder's fitted state, which its training, queries and predictions share."""

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from sknce._base import BaseTextNCE
from sknce._embedding.frequencies import pooling_weights
from sknce._embedding.left_out import LeftOut
from sknce._embedding.model import Vectors
from sknce._embedding.pooling import pool_documents
from sknce._embedding.spans import Windows
from sknce._embedding.subwords import Subwords, check_lengths
from sknce._utils import fields
from sknce._utils.memory import check_memory
from sknce._utils.stored import Schema
from sknce._utils.typing import Auto, Mask
from sknce._utils.validation import (
    check_int,
    check_option,
    check_real,
    check_shared_params,
    is_auto,
)
from sknce.noise.discrete import NOISE_FIELD, BaseOutcomeNoise
from sknce.text.encoding import Corpus, TokenizerParam
from sknce.text.vocabulary import Counts

# The stored fields that a model has unless it came from a vector file.
_TRAINED_FIELDS = {
    "token_counts_": fields.array(np.int64, "n_outcomes", non_negative=True),
    "context_embeddings_": fields.array(np.floating, "n_outcomes width"),
    "keep_probabilities_": fields.array(np.floating, "n_outcomes", non_negative=True),
    "noise_": NOISE_FIELD,
    "n_iter_": fields.count(),
    "loss_curve_": fields.CURVE,
    "left_out": fields.part(LeftOut).at("_left_out"),
}


class BaseEmbedder(BaseTextNCE):
    """The stored state and the checks of `NegativeSamplingEmbedder`."""

    _schema = Schema(
        None,
        derived=(),
        pickle_only=False,
        embeddings_=fields.array(np.floating, "n_outcomes width"),
        has_vector_=fields.array(np.bool_, "n_outcomes"),
        subwords=fields.part(Subwords, width="width").or_none().at("_subwords"),
        log_partition_=fields.NUMBER.optional(),
        validation_scores_=fields.CURVE.optional().or_none(),
        started_with=fields.of(dict).optional().at("_started_with"),
        **{name: field.optional() for name, field in _TRAINED_FIELDS.items()},
    )

    n_components: int
    model: str
    window: int | None
    k: int
    objective: str
    subsample: float | Auto
    subwords: tuple[int, int] | None
    max_subwords: int
    tokenizer: TokenizerParam
    pooling: str
    pooling_smoothing: float
    n_jobs: int | None

    embeddings_: Vectors
    context_embeddings_: Vectors
    has_vector_: Mask
    token_counts_: Counts
    keep_probabilities_: NDArray[np.float64]
    noise_: BaseOutcomeNoise
    _left_out: LeftOut
    _subwords: Subwords | None

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "embeddings_")

    def _check_params(self) -> None:
        check_shared_params(self, auto=["learning_rate", "max_iter"])
        check_option("model", self.model, ("skipgram", "cbow"))
        check_option("objective", self.objective, ("negative_sampling", "binary"))
        check_option("pooling", self.pooling, ("centred", "weighted", "mean"))
        check_real("pooling_smoothing", self.pooling_smoothing, 0, closed="neither")
        if not is_auto(self.subsample):
            check_real("subsample", self.subsample, 0)
        check_int("max_subwords", self.max_subwords)
        if self.subwords is not None:
            check_lengths(self.subwords)
        if self.window is not None:
            fix = "Use window=1 or more, or None for the whole document."
            check_int("window", self.window, fix=fix)
        check_memory(
            4 * (int(self.k) + 1) * int(self.n_components),
            f"The rows of one window, with k={self.k} and "
            f"n_components={self.n_components},",
            "Lower k or n_components.",
        )

    def _check_state(self, check: fields.Check) -> None:
        super()._check_state(check)
        absent = _TRAINED_FIELDS.keys() - self.to_state()
        check.require(
            len(absent) in (0, len(_TRAINED_FIELDS)), min(absent, default=""), "present"
        )

    def _windows(self) -> Windows:
        window = None if self.window is None else int(self.window)
        return Windows(
            self.model == "cbow", window, int(self.k), int(self.n_components)
        )

    def _compose(self, words: Collection[str]) -> tuple[Vectors, Mask]:
        """Return the vectors of unseen words, and which have a known n-gram."""
        assert self._subwords is not None
        weights = self._subwords.weigh(words)
        return weights @ self._subwords.table, np.diff(weights.indptr) > 0

    def _vectors_of(self, corpus: Corpus) -> tuple[NDArray[np.int32], Vectors]:
        """Return a row for each id of the corpus, or -1, and the vectors in the rows.

        With subwords, an unseen word has a vector too, if one of its n-grams is known.
        """
        rows, vectors = corpus.lookup(self.vocabulary_), self.embeddings_
        if self._subwords is not None and (is_unseen := rows < 0).any():
            vectors, is_known = vectors[rows], ~is_unseen
            composed = self._compose(corpus.tokens[is_unseen])
            vectors[is_unseen], is_known[is_unseen] = composed
            rows = np.where(is_known, np.arange(len(rows), dtype=np.int32), -1)
        return rows, vectors

    def _pool(self, corpus: Corpus) -> Vectors:
        """Return the vector of each document, as `pooling` says."""
        rows, vectors = self._vectors_of(corpus)
        if self.pooling == "mean":
            return pool_documents(corpus, rows, np.ones(len(rows)), vectors)
        counts = getattr(self, "token_counts_", None)
        known, shares = pooling_weights(
            counts, len(self.tokens_), self.pooling_smoothing
        )
        # The row -1, of an unseen word, picks the full weight that is appended here.
        weights = np.append(known, 1.0)[corpus.lookup(self.vocabulary_)]
        pooled = pool_documents(corpus, rows, weights, vectors)
        if self.pooling == "centred":
            centre = shares.astype(np.float32) @ self.embeddings_
            has_tokens = pooled.any(axis=1, keepdims=True)
            np.subtract(pooled, centre, out=pooled, where=has_tokens)
        return pooled
