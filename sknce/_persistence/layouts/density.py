"""The density estimator, its energies and noises. The size d counts columns."""

from sklearn.base import BaseEstimator

from sknce._density import NCEDensityEstimator
from sknce._density.cover import BinaryCover, SphereCover, StudentCover
from sknce._nn import MLP
from sknce._persistence.fields import Fields, stored
from sknce._persistence.layouts.shared import check_features, check_history
from sknce._tables.spaces import Binary, Box, Sphere
from sknce._tables.statistics import Whitener
from sknce.energy import (
    CustomEnergy,
    ExponentialFamily,
    GaussianEnergy,
    ICAEnergy,
    MLPEnergy,
)
from sknce.energy.base import Energy
from sknce.energy.mlp import NetworkInputs
from sknce.noise import (
    BernoulliNoise,
    GaussianNoise,
    MixtureNoise,
    SphereNoise,
    UniformNoise,
)
from sknce.noise._tail import HeavyTail
from sknce.noise.base import BaseRowNoise
from sknce.noise.mixture.em import Gaussians
from sknce.noise.mixture.search import WarpedMixture
from sknce.noise.mixture.warp import Warp


def _check_noise(fields: Fields) -> None:
    fields.part("noise_", BaseRowNoise, NCEDensityEstimator, d="d")


def _check_energy(fields: Fields) -> None:
    check_features(fields)
    fields.part("space_", Box, Binary, Sphere, d="d")


@stored(NCEDensityEstimator=NCEDensityEstimator)
def _estimator(fields: Fields) -> None:
    check_features(fields)
    check_history(fields)
    _check_noise(fields)
    fields.part("energy_", Energy, d="d")
    fields.part("_cover", StudentCover, BinaryCover, SphereCover, d="d")
    fields.numbers("log_partition_", "log_partition_estimate_", "log_partition_se_")
    fields.numbers("effective_sample_size_", "offset_")
    if "standard_errors_" in fields:
        fields.of("standard_errors_", dict)


@stored(MLPEnergy=MLPEnergy)
def _mlp_energy(fields: Fields) -> None:
    _check_energy(fields)
    _check_noise(fields)
    fields.part("inputs_", NetworkInputs, d="d")
    network = fields.part("network_", MLP, n_outputs="1")
    fields.require(not network.weights[0].is_table, "network_", "dense")


@stored(NetworkInputs=NetworkInputs)
def _network_inputs(fields: Fields) -> None:
    fields.floats(knots="d n_knots", scores="n_knots", middle="d", spread="d")
    fields.part("whitener", Whitener, d="d")


@stored(GaussianEnergy=GaussianEnergy)
def _gaussian_energy(fields: Fields) -> None:
    _check_energy(fields)
    fields.floats(mean_="d", precision_="d d")


@stored(ICAEnergy=ICAEnergy)
def _ica_energy(fields: Fields) -> None:
    _check_energy(fields)
    fields.floats(mean_="d", components_="d d")


@stored(CustomEnergy=CustomEnergy)
def _custom_energy(fields: Fields) -> None:
    fields.require(False, "function", "a function, which no file holds")


@stored(ExponentialFamily=ExponentialFamily)
def _exponential_family(fields: Fields) -> None:
    _check_energy(fields)
    fields.floats(coef_="n_statistics")
    fields.part("transformer_", BaseEstimator, d="d")
    fields.of("column_names_", list, type(None))


@stored(GaussianNoise=GaussianNoise)
def _gaussian_noise(fields: Fields) -> None:
    check_features(fields)
    fields.part("whitener_", Whitener, d="d")


@stored(UniformNoise=UniformNoise)
def _uniform_noise(fields: Fields) -> None:
    check_features(fields)
    fields.floats(low_="d", high_="d")
    if fields.has("tail_"):
        fields.part("tail_", HeavyTail, d="d")


@stored(BernoulliNoise=BernoulliNoise)
def _bernoulli_noise(fields: Fields) -> None:
    check_features(fields)
    fields.floats(probabilities_="d")


@stored(SphereNoise=SphereNoise)
def _sphere_noise(fields: Fields) -> None:
    check_features(fields)
    fields.numbers("log_area_")


@stored(MixtureNoise=MixtureNoise)
def _mixture_noise(fields: Fields) -> None:
    check_features(fields)
    fields.floats(location_="d", scale_="d")
    fields.part("mixture_", WarpedMixture, d="d")
    fields.part("tail_", HeavyTail, d="d")
    fields.count("n_components_")


@stored(WarpedMixture=WarpedMixture)
def _warped_mixture(fields: Fields) -> None:
    fields.part("gaussians", Gaussians, d="d")
    if fields.has("warp"):
        fields.part("warp", Warp, d="d")


@stored(Gaussians=Gaussians)
def _gaussians(fields: Fields) -> None:
    fields.floats(weights="size", means="size d", factors="size d d")


@stored(Warp=Warp)
def _warp(fields: Fields) -> None:
    fields.floats(knots="d n_knots", slopes="d n_knots", values="d n_knots")
    fields.require(fields.sizes["n_knots"] > 1, "knots", "two or more")


@stored(HeavyTail=HeavyTail)
def _heavy_tail(fields: Fields) -> None:
    fields.floats(location="d", scale="d")
    fields.numbers("weight")


@stored(Whitener=Whitener)
def _whitener(fields: Fields) -> None:
    fields.floats(mean="d", scale="d", factor="d d", inverse_factor="d d")


@stored(BoxSpace=Box)
def _box(fields: Fields) -> None:
    fields.floats(low="d", high="d")


@stored(BinarySpace=Binary, SphereSpace=Sphere)
def _fixed_space(fields: Fields) -> None:
    """These have no attributes."""


@stored(StudentCover=StudentCover)
def _student_cover(fields: Fields) -> None:
    fields.part("whitener", Whitener, d="d")


@stored(BinaryCover=BinaryCover)
def _binary_cover(fields: Fields) -> None:
    fields.floats(centres="n_centres d")


@stored(SphereCover=SphereCover)
def _sphere_cover(fields: Fields) -> None:
    fields.floats(pole="d", factor="d d")
    fields.numbers("log_area")
