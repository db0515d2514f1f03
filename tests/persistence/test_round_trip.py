import copy
import os
import pickle
from collections import Counter
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_array_equal, assert_equal
from scipy import stats
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

import sknce
from sknce._persistence.values import Encoder
from sknce._utils.stored import CLASSES
from sknce.energy import CustomEnergy, ExponentialFamily, GaussianEnergy
from sknce.noise import CategoricalNoise, GaussianNoise, UnigramNoise
from tests.persistence.models import MODELS, ROWS, TEXT, fitted, outputs


@pytest.fixture
def again(tmp_path):
    def again(estimator):
        sknce.save(estimator, tmp_path / "model")
        return sknce.load(tmp_path / "model")

    return again


@pytest.mark.parametrize("name", MODELS)
def test_results_are_identical(tmp_path, again, name):
    model, data = fitted(name)
    joblib.dump(model, tmp_path / "dump")
    mapped = joblib.load(tmp_path / "dump", mmap_mode="r")
    expected = outputs(model, data)
    for other in (
        again(model),
        again(mapped),
        mapped,
        pickle.loads(pickle.dumps(model)),
    ):
        assert repr(other) == repr(model)
        assert vars(other).keys() == vars(model).keys()
        assert_equal(outputs(other, data), expected)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", MODELS)
def test_training_continues_as_if_nothing_had_happened(again, name):
    model, data = fitted(name)
    results = []
    for each in (copy.deepcopy(model), again(model)):
        each.set_params(warm_start=True)
        getattr(each, "partial_fit", each.fit)(*data)
        results.append(outputs(each, data))
    assert_equal(*results)


def test_every_fitted_attribute_is_a_field_and_every_class_is_tried():
    tried = {"ExponentialFamily"}  # Its transformer is never a class of sknce.
    tried.add("WarpedCover")  # Only a slow fit needs it, so tests/density saves it.
    tried.add("Phrases")  # It has no score, so tests/text saves it.
    for name in MODELS:
        encoder = Encoder()
        encoder.add_root(fitted(name)[0])
        for entry in encoder.objects:
            tried.add(entry.get("class"))
            assert "extras" not in entry, "Add these attributes to the class's schema."
    storable = {name for name, cls in CLASSES.items() if not cls._schema.pickle_only}
    assert not storable - tried, "Add a model that holds these to models.py."


def test_parts_and_unfitted_estimators(again):
    density, _ = fitted("density")
    assert_array_equal(
        again(density.energy_).energy(ROWS), density.energy_.energy(ROWS)
    )
    assert again(density.noise_).score(ROWS) == density.noise_.score(ROWS)
    assert again(UnigramNoise(-1).fit([1, 3])).probabilities_[0] == pytest.approx(0.75)
    unfitted = again(sknce.NCEDensityEstimator(GaussianEnergy(0.5), k=7))
    assert (unfitted.k, unfitted.energy.l1) == (7, 0.5)
    loaded = again(density)
    assert loaded.energy_.noise_ is loaded.noise_


def test_vectors_from_a_word2vec_file(tmp_path, again):
    fitted("embedder")[0].save_word2vec(tmp_path / "vectors")
    model = sknce.NegativeSamplingEmbedder.load_word2vec(tmp_path / "vectors")
    assert again(model).most_similar("cat") == model.most_similar("cat")


@pytest.mark.parametrize(
    "value",
    [
        [None, True, 1, 1.0, -0.0, "", "\x00\ud83d\ude00\U0001f600\n", b"\xff"],
        (np.inf, -np.inf, np.nan, -(2**70), (), [()]),
        [
            np.float32(0.1),
            np.float64("inf"),
            np.uint64(2**64 - 1),
            np.True_,
            np.int8(-1),
        ],
        [np.datetime64("2020-01-02"), np.array(["2020-01"], "M8[M]"), np.array(1.5)],
        {1: {"a": {2}}, (1, 2): range(1, 9, 2), "dict": Path("a/b")},
        [
            np.array(["a", "bc"]),
            np.array([(1, 2), "a"], dtype=object),
            np.empty((0, 2)),
        ],
        np.asfortranarray(np.arange(6).reshape(2, 3)),
    ],
    ids=range(7),
)
def test_parameter_values_keep_their_types(again, value):
    assert ascii(again(CategoricalNoise(value)).weights) == ascii(value)


@pytest.mark.skipif(not hasattr(np.dtypes, "StringDType"), reason="needs NumPy 2")
def test_labels_of_variable_width(again):
    labels = np.where(ROWS[:, 0] > 0, "caf\xe9", "").astype("T")
    model = sknce.NCEClassifier(4, max_iter=2, random_state=0).fit(ROWS, labels)
    loaded = again(model)
    assert loaded.classes_.dtype == model.classes_.dtype
    assert_array_equal(loaded.predict(ROWS), model.predict(ROWS))
    assert loaded.partial_fit(ROWS, labels).n_iter_ == 3


def test_other_containers_become_plain_ones(again):
    value = [Counter("aab"), {"a": 1}.keys(), frozenset("a"), np.str_("a"), -(7**9000)]
    expected = [{"a": 2, "b": 1}, ["a"], {"a"}, "a", -(7**9000)]
    assert again(CategoricalNoise(value)).weights == expected


@pytest.mark.parametrize("kind", [np.random.RandomState, np.random.Generator])
@pytest.mark.parametrize("bits", ["MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64"])
def test_random_generators_go_on_where_they_were(again, kind, bits):
    generator = kind(getattr(np.random, bits)(3))
    generator.standard_normal(3)
    loaded = again(sknce.NCEClassifier(random_state=generator)).random_state
    assert_array_equal(loaded.standard_normal(5), generator.standard_normal(5))


def test_column_names_output_and_routing_are_kept(again):
    frame = pd.DataFrame(ROWS, columns=list("abc"))
    with sklearn.config_context(enable_metadata_routing=True):
        model = clone(fitted("encoder")[0]).set_fit_request(groups="session")
    loaded = again(model.set_output(transform="pandas").fit(frame))
    pd.testing.assert_frame_equal(loaded.transform(frame), model.transform(frame))
    assert loaded.get_metadata_routing().fit.requests == {"groups": "session"}
    with pytest.raises(ValueError, match="feature names"):
        loaded.transform(frame[list("cba")])


def test_equal_models_give_equal_files(tmp_path, again):
    loaded = again(fitted("language")[0])
    sknce.save(loaded, tmp_path / "second")
    assert (tmp_path / "second").read_bytes() == (tmp_path / "model").read_bytes()


class Subclass(sknce.NCEClassifier):
    pass


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (sknce.NCELanguageModel(tokenizer=str.split), r"\.tokenizer: .*str\.split"),
        (sknce.InfoNCEEncoder(augment=lambda X, _: X), r"\.augment: .*lambda"),
        (sknce.NCEDensityEstimator(CustomEnergy(max, [0])), r"energy\.function"),
        (ExponentialFamily(PolynomialFeatures()), "transformer: .*PolynomialFeatures"),
        (sknce.NCEDensityEstimator(noise=stats.norm()), r"\.noise: .*scipy"),
        (sknce.NCEDensityEstimator(noise=FrozenEstimator(GaussianNoise())), "Frozen"),
        (CategoricalNoise({"a": object()}), r"an item of CategoricalNoise\.weights"),
        (make_pipeline(sknce.NCEClassifier()), "Pipeline"),
        (Subclass(), "Subclass"),
    ],
)
def test_part_that_needs_code_is_named_and_the_old_file_stays(
    tmp_path, estimator, message
):
    (tmp_path / "model").write_bytes(b"old")
    with pytest.raises(TypeError, match=rf"{message}.*joblib\.dump"):
        sknce.save(estimator, tmp_path / "model")
    assert os.listdir(tmp_path) == ["model"]
    assert (tmp_path / "model").read_bytes() == b"old"


def test_model_that_would_not_load_is_not_saved(tmp_path):
    model = clone(fitted("embedder")[0]).fit(TEXT)
    model.embeddings_ = model.embeddings_[:2]
    with pytest.raises(ValueError, match="embeddings_ should be"):
        sknce.save(model, tmp_path / "model")


def test_arguments_in_the_wrong_order(tmp_path):
    with pytest.raises(TypeError, match="path must be"):
        sknce.save(tmp_path / "model", sknce.NCEClassifier())
