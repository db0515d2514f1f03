"""What release 0.1.0 stored keeps opening, whole and with the same results.

If one of these tests fails, do not write the file again. Add the missing line or hook
to sknce/_persistence/v1.py.
"""

import pickle
from importlib.metadata import version

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

import sknce
from sknce.energy import MLPEnergy
from tests.persistence.models import assert_kept
from tests.persistence.release import (
    FOLDER,
    open_file,
    read_json,
    results,
    training_set,
)
from tests.persistence.signatures import DROPPED

RECORDS = read_json("records.json")
FITTED = [name for name, record in RECORDS.items() if record["data"]]
# A pickle that has a twin in another format would only repeat the twin's training.
TRAINABLE = [
    name
    for name in FITTED
    if "warm_start" in RECORDS[name].get("params", {})
    and (name.endswith(".sknce") or f"{name.split('.')[0]}.sknce" not in RECORDS)
]


def opened(name):
    """Open a file, unless it holds the objects of another version of a library."""
    for library, needed in RECORDS[name].get("needs", {}).items():
        if version(library) != needed:
            pytest.skip(f"It holds objects of {library} {needed}.")
    if not name.endswith(".sknce") and version("numpy").startswith("1."):
        pytest.skip("NumPy 1 cannot read the pickles of NumPy 2.")
    return open_file(name)


@pytest.mark.parametrize("name", RECORDS)
def test_parameters_and_fitted_attributes_are_kept(name):
    model, record = opened(name), RECORDS[name]
    params = {k: x for k, x in record.get("params", {}).items() if k not in DROPPED}
    assert model.get_params().items() >= params.items()
    for attribute, value in record.get("attributes", {}).items():
        assert hasattr(model, attribute), attribute
        assert value is None or getattr(model, attribute) == value, attribute


@pytest.mark.parametrize("name", FITTED)
def test_results_are_kept_and_survive_another_save(tmp_path, name):
    model, record = opened(name), RECORDS[name]
    found = results(model, record["data"])
    assert_kept(model, found, record["results"])

    copies = [pickle.loads(pickle.dumps(model))]
    if f"{name.split('.')[0]}.sknce" in RECORDS:
        sknce.save(model, tmp_path / "model")
        copies.append(sknce.load(tmp_path / "model"))
    for each in copies:
        assert_equal(results(each, record["data"]), found)


def fingerprint(model, data):
    """Return numbers that follow from the weights, and hardly from anything else."""
    if hasattr(model, "embeddings_"):
        return model.embeddings_[np.argsort(model.tokens_.astype(str))]
    if hasattr(model, "energy_"):
        return model.energy_.energy(data[0])
    method = model.transform if hasattr(model, "transform") else model.predict_proba
    return np.asarray(method(data[0]))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", TRAINABLE)
def test_training_goes_on_from_the_stored_weights(name):
    model, data = opened(name), training_set(RECORDS[name]["data"])
    model.set_params(warm_start=True, random_state=1)
    if hasattr(model, "energy_") and not isinstance(model.energy_, MLPEnergy):
        before = model.score(*data)  # A full-batch solver has no learning rate.
        assert before - 0.1 < model.fit(*data).score(*data) < before + 1
        return
    before = fingerprint(model, data)
    model.set_params(learning_rate=1e-9).fit(*data)
    assert_allclose(fingerprint(model, data), before, atol=1e-5)
    if not model.early_stopping:  # Early stopping may rightly keep the old weights.
        model.set_params(learning_rate=0.01).fit(*data)
        assert 1e-4 < np.abs(fingerprint(model, data) - before).max() < np.inf


def test_attributes_of_the_user_are_kept(tmp_path):
    sknce.save(opened("classifier_noted.sknce"), tmp_path / "model")
    assert sknce.load(tmp_path / "model").note == "trained in May"
    assert opened("classifier_subclass.pickle").network == 4


@pytest.mark.parametrize("name", ["vectors.txt", "vectors.bin.gz", "vectors.sknce"])
def test_vector_files(name):
    read = sknce.NegativeSamplingEmbedder.load_word2vec
    loaded = open_file(name) if name.endswith(".sknce") else read(FOLDER / name)
    model = open_file("embedder.sknce")
    assert_array_equal(loaded.tokens_, model.tokens_)
    assert_array_equal(loaded.embeddings_, model.embeddings_)
    assert loaded.most_similar("cat") == model.most_similar("cat")


@pytest.mark.skipif(
    version("numpy").startswith("1."), reason="NumPy 1 cannot read NumPy 2's pickles."
)
def test_other_pickled_objects(monkeypatch):
    monkeypatch.chdir(FOLDER)
    others = open_file("others.pickle")
    assert list(others["corpus"]) == ["the cat", "", "sat on", "a mat"]
    assert list(others["slice"]) == ["sat on", "the cat"]
    assert float(others["information"]) == 1.5
    assert others["scorer"] is sknce.log_likelihood_scorer
    assert others["objective"].learns_log_partition
    assert others["sphere"].fit(np.eye(2)).score(np.eye(2)) == pytest.approx(-1.837877)
