"""The classifier and the encoder. The size d counts columns."""

import numpy as np

from sknce._classifier import NCEClassifier
from sknce._classifier.network import ClassifierNetwork
from sknce._contrastive import InfoNCEEncoder
from sknce._contrastive.critics import FutureCritic, TowerCritic
from sknce._nn import MLP, SampledOutput
from sknce._persistence.fields import Fields, stored
from sknce._persistence.layouts.shared import (
    check_discrete_noise,
    check_features,
    check_history,
    check_parameter,
)
from sknce._tables.scaling import ColumnScaler


def _check_feeds(fields: Fields, name: str, scaler: ColumnScaler, network: MLP) -> None:
    first = network.weights[0]
    fits = len(first.value) == scaler.width and first.is_table == scaler.is_sparse
    fields.require(fits, name, "made for the scaled columns")


@stored(ColumnScaler=ColumnScaler)
def _column_scaler(fields: Fields) -> None:
    fields.floats(mean="d", deviation="d", n_nonzero="d", offset="d", scale="d")
    if "extremes" in fields:
        fields.floats(low="d", high="d")
        fields.of("extremes", tuple)
    fields.count("n_rows")
    fields.numbers("row_size")
    places = fields.array("places", np.int32, "d")
    width = (
        max(1, int(places.max()) + 1) if fields.of("is_sparse", bool) else len(places)
    )
    fields.require(
        -1 <= places.min() <= places.max() < len(places), "places", "columns"
    )
    fields.require(fields.count("width") == width, "width", str(width))


@stored(NCEClassifier=NCEClassifier)
def _classifier(fields: Fields) -> None:
    check_features(fields)
    check_history(fields)
    check_discrete_noise(fields)
    fields.array("classes_", np.generic, "n_outcomes")
    fields.weights("class_count_", np.float64, "n_outcomes")
    fields.numbers("alpha_")
    fields.part("_network", ClassifierNetwork, d="d", n_outcomes="n_outcomes")
    fields.of("_rng", np.random.Generator)


@stored(ClassifierNetwork=ClassifierNetwork)
def _classifier_network(fields: Fields) -> None:
    scaler = fields.part("scaler", ColumnScaler, d="d")
    _check_feeds(fields, "body", scaler, fields.part("body", MLP, n_outputs="width"))
    fields.part("output", SampledOutput, n_outcomes="n_outcomes", n_components="width")
    check_parameter(fields, "log_partition", "1")


@stored(InfoNCEEncoder=InfoNCEEncoder)
def _encoder(fields: Fields) -> None:
    check_features(fields)
    check_history(fields)
    fields.numbers("temperature_")
    fields.count("_seed")
    layout = fields.of("_layout", dict)
    pairs = layout.get("pairs")
    fields.require(pairs in ("augment", "y", "future"), "_layout", "of known pairs")
    critic = fields.part("_critic", FutureCritic if pairs == "future" else TowerCritic)
    towers = [critic.tower] if pairs == "future" else critic.towers
    scalers = fields.parts("_scalers", ColumnScaler)
    n_sides = 1 + (pairs == "y")
    fields.require(len(scalers) == len(towers) == n_sides, "_scalers", "one a side")
    fields.shape("_scalers", scalers[0].mean.shape, "d")
    for scaler, tower in zip(scalers, towers, strict=True):
        _check_feeds(fields, "_critic", scaler, tower)
    if pairs == "y":
        fields.of("_y_names", list, type(None))

    *hidden, width = (len(bias.value) for bias in towers[0].biases)
    actual = {
        "pairs": pairs,
        "n_components": width,
        "hidden_layer_sizes": tuple(hidden),
    }
    if pairs == "future":
        actual |= {
            "context_size": critic.context_size,
            "horizon": len(critic.heads) + 1,
        }
    fields.require(layout == actual, "_layout", str(actual))


@stored(TowerCritic=TowerCritic)
def _tower_critic(fields: Fields) -> None:
    fields.parts("towers", MLP, n_outputs="width")
    check_parameter(fields, "log_scale", "1")


@stored(FutureCritic=FutureCritic)
def _future_critic(fields: Fields) -> None:
    fields.part("tower", MLP, n_outputs="width")
    summary = fields.part("summary", MLP, n_inputs="n_inputs", n_outputs="width")
    heads = fields.parts("heads", MLP, n_inputs="width", n_outputs="width")
    is_dense = not any(each.weights[0].is_table for each in [summary, *heads])
    fields.require(is_dense, "heads", "dense")
    n_inputs = fields.count("context_size") * fields.sizes["width"]
    fields.shape("summary", (n_inputs,), "n_inputs")
    check_parameter(fields, "log_scale", "1")
