"""Stored models survive the ways in which the code may change."""

import copy
import inspect
import pickle
import subprocess
import sys
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal

import sknce
from sknce._persistence import steps, v1
from sknce._utils import fields, stored
from sknce._utils.stored import CLASSES, Schema, Stored
from sknce.noise import GaussianNoise, UnigramNoise
from tests.persistence.archives import pack, unpack
from tests.persistence.models import ROWS, fitted, outputs
from tests.persistence.release import FOLDER, open_file, results

needs_numpy_2 = pytest.mark.skipif(
    np.__version__.startswith("1."), reason="NumPy 1 cannot read NumPy 2's pickles."
)
OLD_FILES = ["classifier.sknce", pytest.param("classifier.pickle", marks=needs_numpy_2)]


def test_renaming_a_class_or_a_private_attribute_breaks_no_file(tmp_path, monkeypatch):
    model = open_file("classifier.sknce")
    sknce.save(model, tmp_path / "model")
    pickled, old = pickle.dumps(model), type(model)
    moved = {key: field.at(f"_new_{key}") for key, field in old._schema.fields.items()}
    monkeypatch.setitem(CLASSES, "NCEClassifier", old)  # Puts it back afterwards.

    class Renamed(old):
        _schema = Schema("NCEClassifier", **moved)

        def _check_state(self, check):
            pass

    for loaded in (
        open_file("classifier.sknce"),
        sknce.load(tmp_path / "model"),
        pickle.loads(pickled),
    ):
        assert type(loaded) is Renamed
        assert loaded._new_rng.random() == copy.deepcopy(model._rng).random()
        assert not hasattr(loaded, "_rng")


@pytest.mark.parametrize("name", OLD_FILES)
def test_a_new_parameter_takes_the_value_of_the_release_and_not_its_default(
    name, monkeypatch
):
    def init(self, exponent=1.0, *, smoothing=0.5):
        self.exponent, self.smoothing = exponent, smoothing

    monkeypatch.setattr(UnigramNoise, "__init__", init)
    monkeypatch.setitem(v1.STEP.new_parameters, "UnigramNoise", {"smoothing": 0.0})
    assert open_file(name).noise_.get_params()["smoothing"] == 0


@pytest.mark.parametrize("name", OLD_FILES)
def test_a_dropped_parameter_locks_no_file_out(name, monkeypatch):
    monkeypatch.setattr(UnigramNoise, "__init__", lambda self: None)
    monkeypatch.setitem(v1.STEP.dropped_parameters, "UnigramNoise", ["exponent"])
    assert not hasattr(open_file(name).noise_, "exponent")


@pytest.mark.parametrize("name", OLD_FILES)
def test_a_hook_replaces_a_class_that_is_gone(name, monkeypatch):
    expected, cls = results(open_file(name), "rows labels"), CLASSES["SampledOutput"]
    hooks, seen = v1.STEP.hooks["ClassifierNetwork"], []

    def replace_output(state, params):
        seen.append(type(state["output"]))
        state["output"] = cls.from_state(vars(state["output"]))

    monkeypatch.delitem(CLASSES, "SampledOutput")
    monkeypatch.delattr(inspect.getmodule(cls), cls.__name__)
    monkeypatch.setitem(v1.STEP.hooks, "ClassifierNetwork", [replace_output, *hooks])
    assert_equal(results(open_file(name), "rows labels"), expected)
    assert seen == [steps.record_class("SampledOutput")]


@pytest.mark.parametrize(
    ("name", "cls", "field", "value"),
    [
        ("density", "MLPEnergy", "ceiling", 1.0),
        ("density", "NetworkInputs", "linear_clip", 0.1),
        ("density", "NetworkInputs", "white_clip", 0.1),
        ("density", "HeavyTail", "degrees", 5),
        ("encoder", "InfoNCEEncoder", "n_candidates", 4),
        ("classifier", "ClassifierNetwork", "input_size", 50.0),
    ],
)
def test_scores_follow_the_stored_constants(tmp_path, name, cls, field, value):
    model, data = fitted(name)
    sknce.save(model, tmp_path / "model")
    document, arrays = unpack(tmp_path / "model")
    for entry in document["objects"]:
        if entry.get("class") == cls and "state" in entry:
            entry["state"][field] = value
    changed = sknce.load(pack(tmp_path / "model", document, arrays))
    score = getattr(changed, "log_likelihood", changed.score)(*data)
    assert score != getattr(model, "log_likelihood", model.score)(*data)


@needs_numpy_2
def test_an_old_pickle_opens_before_sknce_is_imported():
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer).n_features_in_)"
    data = b"csknce.noise._mixture\nMixtureNoise\n0"  # Pushes and pops a moved class.
    data += (FOLDER / "density.pickle").read_bytes()
    output = subprocess.check_output([sys.executable, "-c", code], input=data)
    assert output.strip() == b"3"


def test_a_newer_pickle_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(stored, "FORMAT_VERSION", stored.FORMAT_VERSION + 1)
        pickled = pickle.dumps(UnigramNoise())
    with pytest.raises(ValueError, match=r"pickled UnigramNoise .* newer.*Upgrade"):
        pickle.loads(pickled)


class DropsLock(GaussianNoise):
    def __getstate__(self):
        return {key: value for key, value in vars(self).items() if key != "lock"}


class MakesLock(DropsLock):
    def __setstate__(self, state):
        vars(self).update(state, lock=threading.Lock())


class Plain(GaussianNoise):
    pass


@pytest.mark.parametrize("cls", [Plain, DropsLock, MakesLock])
def test_subclasses_keep_their_hooks_and_attributes(cls):
    noise = cls().fit(ROWS)
    noise.itself, noise.lock = noise, None if cls is Plain else threading.Lock()
    for other in (pickle.loads(pickle.dumps(noise)), copy.deepcopy(noise)):
        assert type(other) is cls
        assert other.itself is other
        assert hasattr(other, "lock") == (cls is not DropsLock)
        assert_array_equal(other.score_samples(ROWS), noise.score_samples(ROWS))


def test_copies_and_pickles_are_not_checked(monkeypatch):
    model, data = fitted("language")
    monkeypatch.delattr(Schema, "check")
    half = copy.copy(model)
    del half.noise_
    assert vars(copy.deepcopy(half)).keys() == vars(half).keys()
    assert_equal(outputs(pickle.loads(pickle.dumps(model)), data), outputs(model, data))


def test_a_named_length_is_shared_by_all_fields():
    class Pair(Stored):
        _schema = Schema(None, left="n", right=fields.array(np.int32, "n 2"))

    with pytest.raises(fields.Damaged, match="right should be of n 3, not 4"):
        Pair.from_state({"left": np.zeros(3), "right": np.zeros((4, 2), np.int32)})
