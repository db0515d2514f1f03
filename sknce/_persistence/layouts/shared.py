"""Networks, discrete noise, and attributes that many estimators have."""

import numpy as np

from sknce._nn import MLP, Parameter, SampledOutput
from sknce._persistence.fields import Fields, stored
from sknce.noise import CategoricalNoise, UnigramNoise


def check_history(fields: Fields) -> None:
    fields.count("n_iter_")
    for name in ("loss_curve_", "validation_scores_"):
        if name == "loss_curve_" or name in fields:
            values = fields.of(name, list, type(None)) or []
            is_numeric = all(isinstance(x, float | np.floating) for x in values)
            fields.require(is_numeric, name, "a list of floats")


def check_features(fields: Fields) -> None:
    fields.count("n_features_in_", "d")
    if "feature_names_in_" in fields:
        names = fields.array("feature_names_in_", np.object_, "d")
        is_text = all(isinstance(name, str) for name in names)
        fields.require(is_text, "feature_names_in_", "strings")


def check_parameter(fields: Fields, name: str, shape: str, table: bool = False) -> None:
    parameter = fields.part(name, Parameter)
    fields.shape(name, parameter.value.shape, shape)
    fields.require(parameter.is_table == table, name, "a table" if table else "dense")


def check_discrete_noise(fields: Fields) -> None:
    fields.part("noise_", UnigramNoise, CategoricalNoise, n_outcomes="n_outcomes")


@stored(Parameter=Parameter)
def _parameter(fields: Fields) -> None:
    shape = fields.array("value", np.float32, None).shape
    for name in ("value", "square", "mean")[: 2 + fields.has("mean")]:
        array = fields.array(name, np.float32, None)
        is_right = array.shape == shape and array.flags.c_contiguous
        fields.require(is_right, name, f"of shape {shape}, in C order")
    fields.numbers("decay")
    fields.count("n_steps")


@stored(MLP=MLP)
def _mlp(fields: Fields) -> None:
    fields.option("activation", ("relu", "silu"))
    weights = fields.parts("weights", Parameter)
    biases = fields.parts("biases", Parameter)
    fields.require(len(weights) == len(biases) > 0, "biases", "as many as the layers")
    widths = ["n_inputs", *(f"width_{i}" for i in range(1, len(weights))), "n_outputs"]
    for i, (matrix, bias) in enumerate(zip(weights, biases, strict=True)):
        fields.shape("weights", matrix.value.shape, f"{widths[i]} {widths[i + 1]}")
        fields.shape("biases", bias.value.shape, widths[i + 1])
    is_dense = not any(each.is_table for each in [*weights[1:], *biases])
    fields.require(is_dense, "weights", "dense after the first")


@stored(SampledOutput=SampledOutput)
def _sampled_output(fields: Fields) -> None:
    check_parameter(fields, "weights", "n_outcomes n_components", table=True)
    check_parameter(fields, "bias", "n_outcomes 1", table=True)


@stored(UnigramNoise=UnigramNoise, CategoricalNoise=CategoricalNoise)
def _discrete_noise(fields: Fields) -> None:
    total = fields.weights("probabilities_", np.float64, "n_outcomes").sum()
    fields.require(abs(total - 1) < 1e-6, "probabilities_", "of sum 1")
    outcomes = fields.of("outcomes_", np.ndarray, list, tuple, range)
    shape = outcomes.shape if isinstance(outcomes, np.ndarray) else (len(outcomes),)
    fields.shape("outcomes_", shape, "n_outcomes")
