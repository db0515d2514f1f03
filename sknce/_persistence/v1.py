"""All that is known about format 1, which release 0.1.0 wrote.

Format 1 stored every attribute under its Python name, in archives and in pickles alike.
The three tables at the top say how today's classes differ from those of 0.1.0. They are
keyed by stored name. Moving or renaming a class or an attribute needs no entry.
"""

import sys
from collections.abc import Callable
from copy import deepcopy
from functools import cache
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from types import SimpleNamespace

import numpy as np

from sknce._training import describe_params
from sknce._utils.fields import of
from sknce._utils.stored import CLASSES, MIGRATIONS, Schema, State, Stored

#: Parameters that 0.1.0 lacked, each with the value that reproduces its behaviour.
NEW_PARAMETERS: dict[str, State] = {
    "NCEDensityEstimator": {
        "memory": None,
        "column_types": "auto",
        "point_masses": True,
        "novelty": False,
        "partition_tol": "auto",
    },
    # Energies
    "CustomEnergy": {"vjp": None},
    "ExponentialFamily": {"l1": 0.0},
    # Noises
    "MixtureNoise": {},
    # Text
    "NCELanguageModel": {
        "unknown": "share",
        "architecture": "feedforward",
        "ngram_size": 1,
    },
    "LineCorpus": {},
    "NegativeSamplingEmbedder": {
        "subwords": None,
        "max_subwords": 2_000_000,
        "unknown": "drop",
        "init": None,
    },
    # Tables
    "InfoNCEEncoder": {},
    "NCEClassifier": {},
}

#: Fields that 0.1.0 lacked, each with its value in a fitted instance of that release.
#: BinarySpace and SphereSpace were pickled with no state, so nothing migrates them.
NEW_FIELDS: dict[str, State] = {
    "MLPEnergy": {"ceiling": 3.0},
    "NetworkInputs": {"linear_clip": 1e3, "white_clip": 8.0},
    "StudentCover": {"degrees": np.array([1.0, 8.0])},
    "BinaryCover": {"rates": np.array([0.02, 0.1, 0.25, 0.5])},
    # Noises
    "HeavyTail": {"degrees": 3},
    # Text
    "NCELanguageModel": {"hold_out_seed": 0},
    "NegativeSamplingEmbedder": {"subwords": None},
    # Tables
    "InfoNCEEncoder": {"n_candidates": 128},
    "ClassifierNetwork": {"input_size": 2.0},
}

_Hook = Callable[[State, State], None]

#: For a class whose state has another form now, the function that converts it.
HOOKS: dict[str, _Hook] = {}


def _reshapes(name: str) -> Callable[[_Hook], _Hook]:
    """Register ``hook(fields, params)``, which edits a fitted instance's fields.

    It runs after the tables above are applied. A field has the name that its attribute
    had in 0.1.0, less any leading underscore. Parts are already today's objects; a part
    whose class no longer exists is a plain record of its fields, for the hook to
    replace. The fields themselves are only checked afterwards.
    """
    return lambda hook: HOOKS.setdefault(name, hook)


@_reshapes("NCEDensityEstimator")
def _add_started_with(fields: State, params: State) -> None:
    """Release 0.1.0 did not record the settings that a warm start keeps."""
    names = getattr(fields.get("energy_"), "kept_by_warm_start", ())
    fields["started_with"] = describe_params(SimpleNamespace(**params), names)


@_reshapes("ColumnScaler")
def _add_open_bounds(fields: State, _: State) -> None:
    """Release 0.1.0 did not pull in wild values, and kept no extremes.

    A few values that span each column stand in for those, so that a small batch of
    further training cannot make the earlier rows look wild.
    """
    high = np.full(len(fields["mean"]), np.inf)
    used = np.flatnonzero(np.isfinite(fields["scale"]))
    values = fields["offset"][used, None] + fields["scale"][used, None] * [-3, -1, 1, 3]
    fields.update(low=-high, high=high, extremes=(used.repeat(4), values.ravel()))


@_reshapes("NCELanguageModel")
def _add_first_settings(fields: State, params: State) -> None:
    """Release 0.1.0 did not record the settings that only a first fit follows."""
    names = "tokenizer", "min_count", "max_vocab_size", "vocabulary", "random_state"
    fields["started_with"] = describe_params(SimpleNamespace(**params), names)


@_reshapes("LanguageNetwork")
def _add_window(fields: State, _: State) -> None:
    """Release 0.1.0 had no n-grams, and its one context's fields were the network's."""
    names = "context_size", "history", "layers"
    window = {name: fields.pop(name) for name in names}
    fields["context"] = CLASSES["LanguageWindow"].from_state(window)
    width = fields["output"].weights.value.shape[-1]
    make_ngrams: Callable[..., Stored] = CLASSES["LanguageNGrams"]
    fields["ngrams"] = make_ngrams(size=1, width=width)


@_reshapes("NegativeSamplingEmbedder")
def _complete_embedder(fields: State, _: State) -> None:
    """Release 0.1.0 recorded neither left-out nor untrained tokens."""
    fields["has_vector_"] = np.ones(np.shape(fields.get("tokens_", ())), bool)
    if "loss_curve_" in fields:
        fields.setdefault("validation_scores_", [])
        fields["left_out"] = CLASSES["LeftOut"]()


@_reshapes("LineCorpus")
def _list_paths(fields: State, attributes: State) -> None:
    """Release 0.1.0 read one file, and did not record its content."""
    fields.update(paths=(attributes.pop("path"),), taken_from=None)


_COLUMNS = "n_features_in_ feature_names_in_"
_HISTORY = "n_iter_ loss_curve_ validation_scores_"

# What 0.1.0 stored: for each stored name, the class's path and its attributes.
_RELEASED = {
    "NCEClassifier": (
        "_classifier.estimator.NCEClassifier",
        f"{_HISTORY} {_COLUMNS} classes_ _rng class_count_ alpha_ noise_ _network",
    ),
    "ClassifierNetwork": (
        "_classifier.network.ClassifierNetwork",
        "scaler body output log_partition",
    ),
    "ColumnScaler": (
        "_columns.ColumnScaler",
        "is_sparse n_rows mean deviation n_nonzero places offset scale width row_size",
    ),
    "FutureCritic": (
        "_contrastive.critics.FutureCritic",
        "context_size tower summary heads log_scale",
    ),
    "TowerCritic": ("_contrastive.critics.TowerCritic", "towers log_scale"),
    "InfoNCEEncoder": (
        "_contrastive.encoder.InfoNCEEncoder",
        f"{_HISTORY} {_COLUMNS} _layout _seed _scalers _critic temperature_ _y_names",
    ),
    "BinaryCover": ("_density.cover.BinaryCover", "centres"),
    "SphereCover": ("_density.cover.SphereCover", "log_area factor pole"),
    "StudentCover": ("_density.cover.StudentCover", "whitener"),
    "NCEDensityEstimator": (
        "_density.estimator.NCEDensityEstimator",
        f"{_HISTORY} {_COLUMNS} noise_ energy_ standard_errors_ _cover "
        "log_partition_estimate_ log_partition_se_ effective_sample_size_ "
        "log_partition_ offset_",
    ),
    "NegativeSamplingEmbedder": (
        "_embedding.embedder.NegativeSamplingEmbedder",
        f"{_HISTORY} tokens_ token_counts_ noise_ keep_probabilities_ embeddings_ "
        "context_embeddings_ log_partition_",
    ),
    "NCELanguageModel": (
        "_language.estimator.NCELanguageModel",
        f"{_HISTORY} tokens_ token_counts_ _unknown_words noise_ _rng _network "
        "log_partition_",
    ),
    "LanguageNetwork": (
        "_language.network.Network",
        "context_size history layers output normalizer",
    ),
    "LanguageNormalizer": ("_language.normalizer.Normalizer", "shared keys offsets"),
    "UnknownWords": ("_language.vocabulary.UnknownWords", "n_literal n_folded hashes"),
    "MLP": ("_nn.dense.MLP", "activation weights biases"),
    "SampledOutput": ("_nn.output.SampledOutput", "weights bias"),
    "Parameter": ("_nn.parameters.Parameter", "value decay mean square n_steps"),
    "BinarySpace": ("_spaces.Binary", ""),
    "BoxSpace": ("_spaces.Box", "low high"),
    "SphereSpace": ("_spaces.Sphere", ""),
    "Whitener": ("_statistics.Whitener", "mean scale factor inverse_factor"),
    "CustomEnergy": ("energy._custom.CustomEnergy", f"{_COLUMNS} space_ coef_"),
    "ExponentialFamily": (
        "energy._exponential.ExponentialFamily",
        f"{_COLUMNS} space_ column_names_ transformer_ coef_",
    ),
    "GaussianEnergy": (
        "energy._gaussian.GaussianEnergy",
        f"{_COLUMNS} space_ mean_ precision_",
    ),
    "ICAEnergy": ("energy._ica.ICAEnergy", f"{_COLUMNS} space_ components_ mean_"),
    "MLPEnergy": (
        "energy._mlp.MLPEnergy",
        f"{_COLUMNS} space_ noise_ inputs_ network_",
    ),
    "NetworkInputs": (
        "energy._mlp.NetworkInputs",
        "knots scores whitener middle spread",
    ),
    "EstimatorNoise": ("noise._adapters.EstimatorNoise", f"{_COLUMNS}"),
    "ScipyNoise": ("noise._adapters.ScipyNoise", f"{_COLUMNS} univariate_ shape_"),
    "CategoricalNoise": (
        "noise._discrete.CategoricalNoise",
        "probabilities_ outcomes_",
    ),
    "UnigramNoise": ("noise._discrete.UnigramNoise", "probabilities_ outcomes_"),
    "Gaussians": ("noise._em.Gaussians", "weights means factors"),
    "MixtureNoise": (
        "noise._mixture.MixtureNoise",
        f"{_COLUMNS} tail_ scale_ location_ n_components_ mixture_",
    ),
    "WarpedMixture": ("noise._search.WarpedMixture", "warp gaussians"),
    "BernoulliNoise": ("noise._simple.BernoulliNoise", f"{_COLUMNS} probabilities_"),
    "GaussianNoise": ("noise._simple.GaussianNoise", f"{_COLUMNS} whitener_"),
    "SphereNoise": ("noise._simple.SphereNoise", f"{_COLUMNS} log_area_"),
    "UniformNoise": ("noise._simple.UniformNoise", f"{_COLUMNS} low_ high_ tail_"),
    "HeavyTail": ("noise._tail.HeavyTail", "location scale weight"),
    "Warp": ("noise._warp.Warp", "knots slopes values"),
    "LineCorpus": ("text._line_corpus.LineCorpus", "_chosen"),
}
# Public names that pickles refer to by the path at which 0.1.0 defined them.
_RELEASED_NAMES = (
    "_classifier.scorer.log_likelihood_scorer",
    "_contrastive.information.MutualInformation",
    "_contrastive.information.mutual_information",
)


def _migrate(name: str | None, fields: State, attributes: State) -> None:
    """Turn the attributes in `fields` into the fields and attributes of format 2."""
    known = _RELEASED[name][1].split() if name in _RELEASED else []
    old = dict(fields)
    fields.clear()
    for key, value in old.items():
        if key in known:
            fields[key.removeprefix("_")] = value
        elif key not in ("vocabulary_", "_scan"):  # These are derived.
            attributes[key] = value
    if name not in _RELEASED:
        return
    attributes.update(deepcopy(NEW_PARAMETERS.get(name, {})) | attributes)
    if fields or not known:
        fields.update(deepcopy(NEW_FIELDS.get(name, {})))
        if name in HOOKS:
            HOOKS[name](fields, attributes)


def find_class(name: str) -> type[Stored] | None:
    """Return the class for a stored name of format 1, or None for an unknown name."""
    if name not in _RELEASED:
        return None
    return CLASSES.get(name) or _record_class(name)


@cache
def _record_class(name: str) -> type[Stored]:
    """Return a stand-in for a class that no longer exists, with unchecked fields."""
    keys = [key.removeprefix("_") for key in _RELEASED[name][1].split()]
    unchecked: State = dict.fromkeys(keys, of(object))
    schema = Schema(None, **unchecked)
    cls = type(name, (Stored,), {"_schema": schema})
    schema.name = name  # Set afterwards, so that the stand-in is not registered.
    return cls


def _register_old_paths() -> None:
    """Let pickle find each class of 0.1.0 at the path that it had then."""
    paths = {path: name for name, (path, _) in _RELEASED.items()}
    modules: dict[str, dict[str, str | None]] = {}
    for path in [*paths, *_RELEASED_NAMES]:
        module, _, attribute = f"sknce.{path}".rpartition(".")
        modules.setdefault(module, {})[attribute] = paths.get(path)
    for module, names in modules.items():
        try:
            import_module(module)
        except ModuleNotFoundError:
            sys.modules[module] = module_from_spec(ModuleSpec(module, None))
        vars(sys.modules[module])["__getattr__"] = _finder(module, names)


def _finder(module: str, names: dict[str, str | None]) -> Callable[[str], object]:
    """Return a module's ``__getattr__``, which Python asks for names that it lacks."""

    def find(attribute: str) -> object:
        if attribute not in names:
            raise AttributeError(f"module {module!r} has no attribute {attribute!r}")
        name = names[attribute]
        return find_class(name) if name else getattr(import_module("sknce"), attribute)

    return find


MIGRATIONS[1] = _migrate
_register_old_paths()
