"""All that is known about format 1, which release 0.1.0 wrote.

Format 1 stored every attribute under its Python name, in archives and in pickles alike.
In the hooks here, a field has the name of that attribute, less any leading underscore.
"""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from types import SimpleNamespace

import numpy as np

from sknce._persistence.steps import Step, build, record_class, register_paths
from sknce._training import describe_params
from sknce._utils.stored import CLASSES, MIGRATIONS, State, Stored

STEP = Step()
STEP.new_parameters |= {
    "NCEDensityEstimator": {
        "memory": None,
        "column_types": "auto",
        "point_masses": True,
        "novelty": False,
        "partition_tol": "auto",
    },
    "CustomEnergy": {"vjp": None},
    "ExponentialFamily": {"l1": 0.0},
    "NCELanguageModel": {
        "unknown": "share",
        "architecture": "feedforward",
        "ngram_size": 1,
    },
    "NegativeSamplingEmbedder": {
        "subwords": None,
        "max_subwords": 2_000_000,
        "init": None,
    },
}
STEP.new_fields |= {
    "MLPEnergy": {"ceiling": 3.0},
    "NetworkInputs": {"linear_clip": 1e3, "white_clip": 8.0},
    "StudentCover": {"degrees": np.array([1.0, 8.0])},
    "BinaryCover": {"rates": np.array([0.02, 0.1, 0.25, 0.5])},
    "HeavyTail": {"degrees": 3},
    "NCELanguageModel": {"hold_out_seed": 0},
    "NegativeSamplingEmbedder": {"subwords": None},
    "InfoNCEEncoder": {"n_candidates": 128},
    "ClassifierNetwork": {"input_size": 2.0},
}


@STEP.reshapes("NCEDensityEstimator")
def _add_started_with(fields: State, params: State) -> None:
    """Release 0.1.0 did not record the settings that a warm start keeps."""
    names = getattr(fields.get("energy_"), "kept_by_warm_start", ())
    fields["started_with"] = describe_params(SimpleNamespace(**params), names)


@STEP.reshapes("ColumnScaler")
def _add_open_bounds(fields: State, _: State) -> None:
    """Release 0.1.0 did not pull in wild values, and kept no extremes.

    A few values that span each column stand in for those, so that a small batch of
    further training cannot make the earlier rows look wild.
    """
    high = np.full(len(fields["mean"]), np.inf)
    used = np.flatnonzero(np.isfinite(fields["scale"]))
    values = fields["offset"][used, None] + fields["scale"][used, None] * [-3, -1, 1, 3]
    fields.update(low=-high, high=high, extremes=(used.repeat(4), values.ravel()))


@STEP.reshapes("NCELanguageModel")
def _add_first_settings(fields: State, params: State) -> None:
    """Release 0.1.0 did not record the settings that only a first fit follows."""
    names = "tokenizer", "min_count", "max_vocab_size", "vocabulary", "random_state"
    fields["started_with"] = describe_params(SimpleNamespace(**params), names)


@STEP.reshapes("LanguageNetwork")
def _add_window(fields: State, _: State) -> None:
    """Release 0.1.0 had no n-grams, and its one context's fields were the network's."""
    names = "context_size", "history", "layers"
    window = {name: fields.pop(name) for name in names}
    fields["context"] = build("LanguageWindow", window, 2)
    width = fields["output"].weights.value.shape[-1]
    make_ngrams: Callable[..., Stored] = CLASSES["LanguageNGrams"]
    fields["ngrams"] = make_ngrams(size=1, width=width)


@STEP.reshapes("NegativeSamplingEmbedder")
def _complete_embedder(fields: State, _: State) -> None:
    """Release 0.1.0 recorded neither left-out nor untrained tokens."""
    fields["has_vector_"] = np.ones(np.shape(fields.get("tokens_", ())), bool)
    if "loss_curve_" in fields:
        fields.setdefault("validation_scores_", [])
        fields["left_out"] = CLASSES["LeftOut"]()


@STEP.reshapes("LineCorpus")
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
    if name in _RELEASED:
        STEP(name, fields, attributes)


def find_class(name: str) -> type[Stored] | None:
    """Return the class for a stored name of format 1, or None for an unknown name."""
    return (CLASSES.get(name) or record_class(name)) if name in _RELEASED else None


def _public(path: str) -> object:
    return getattr(import_module("sknce"), path.rpartition(".")[2])


MIGRATIONS[1] = _migrate
register_paths({path: partial(find_class, x) for x, (path, _) in _RELEASED.items()})
register_paths({path: partial(_public, path) for path in _RELEASED_NAMES})
