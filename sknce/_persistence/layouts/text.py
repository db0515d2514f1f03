"""The language model and the embedder."""

import numpy as np

from sknce._embedding import NegativeSamplingEmbedder
from sknce._language import NCELanguageModel
from sknce._language.network import Network
from sknce._language.normalizer import Normalizer
from sknce._language.vocabulary import UnknownWords
from sknce._nn import MLP, SampledOutput
from sknce._persistence.fields import Fields, stored
from sknce._persistence.layouts.shared import (
    check_discrete_noise,
    check_history,
    check_parameter,
)
from sknce.text.vocabulary import RESERVED_TOKENS


def _check_tokens(fields: Fields) -> set[str | int]:
    tokens = fields.array("tokens_", np.object_, "n_outcomes")
    fields.require(set(map(type, tokens)) <= {str, int}, "tokens_", "str or int")
    distinct = set(tokens)
    fields.require(len(distinct) == len(tokens), "tokens_", "distinct")
    return distinct


@stored(NCELanguageModel=NCELanguageModel)
def _language_model(fields: Fields) -> None:
    has_reserved = _check_tokens(fields) >= RESERVED_TOKENS
    fields.require(has_reserved, "tokens_", "a list that has <unk> and </s>")
    fields.weights("token_counts_", np.int64, "n_outcomes")
    check_discrete_noise(fields)
    check_history(fields)
    fields.numbers("log_partition_")
    fields.part("_network", Network, n_outcomes="n_outcomes")
    fields.part("_unknown_words", UnknownWords)
    fields.of("_rng", np.random.Generator)


@stored(LanguageNetwork=Network)
def _network(fields: Fields) -> None:
    fields.part("output", SampledOutput, n_outcomes="n_outcomes", n_components="width")
    layers = fields.part("layers", MLP, n_outputs="width", n_inputs="n_inputs")
    fields.require(not layers.weights[0].is_table, "layers", "dense")
    fields.part("normalizer", Normalizer)
    has_history = len(fields.array("history", np.float32, "history_size?")) > 0
    n_slots = fields.count("context_size", "context_size") + has_history
    fields.shape("layers", (n_slots * fields.sizes["width"],), "n_inputs")


@stored(LanguageNormalizer=Normalizer)
def _normalizer(fields: Fields) -> None:
    check_parameter(fields, "shared", "1")
    check_parameter(fields, "offsets", "n_contexts? 1", table=True)
    fields.array("keys", np.uint64, "n_contexts?")


@stored(UnknownWords=UnknownWords)
def _unknown_words(fields: Fields) -> None:
    fields.count("n_literal")
    fields.count("n_folded")
    fields.array("hashes", np.uint64, "n_words?")


@stored(NegativeSamplingEmbedder=NegativeSamplingEmbedder)
def _embedder(fields: Fields) -> None:
    _check_tokens(fields)
    fields.array("embeddings_", np.floating, "n_outcomes width")
    trained = ("token_counts_", "context_embeddings_", "noise_")
    if not any(name in fields for name in trained):  # It came from a word2vec file.
        return
    fields.weights("token_counts_", np.int64, "n_outcomes")
    fields.array("context_embeddings_", np.floating, "n_outcomes width")
    fields.weights("keep_probabilities_", np.floating, "n_outcomes")
    check_discrete_noise(fields)
    check_history(fields)
    if "log_partition_" in fields:
        fields.numbers("log_partition_")
