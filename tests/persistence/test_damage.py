import copy
import io
import os
import pickle
import tracemalloc
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_equal

import sknce
from sknce._embedding.base import _TRAINED_FIELDS
from sknce._utils.stored import FORMAT_VERSION
from sknce.noise import UnigramNoise
from tests.persistence.archives import pack, unpack
from tests.persistence.models import ESTIMATORS, MODELS, fitted, outputs


@pytest.fixture
def path(tmp_path):
    sknce.save(UnigramNoise().fit([1, 3]), tmp_path / "model")
    return tmp_path / "model"


def test_any_changed_byte_is_noticed_or_harmless(path):
    whole, stored = path.read_bytes(), sknce.load(path).probabilities_.tolist()
    assert stored == pytest.approx([0.25, 0.75], rel=1e-15)
    for position in range(len(whole)):
        damaged = bytearray(whole)
        damaged[position] ^= 1 << position % 8
        path.write_bytes(damaged)
        try:
            noise, message = sknce.load(path), ""
        except ValueError as error:
            noise, message = None, str(error)
        assert path.name in message or noise.probabilities_.tolist() == stored


def test_other_files(path):
    whole, arrays = path.read_bytes(), io.BytesIO()
    np.savez(arrays, a=[1])
    for data in (b"", b"text", whole[:-1], whole[: len(whole) // 2], arrays.getvalue()):
        path.write_bytes(data)
        with pytest.raises(ValueError, match="is damaged"):
            sknce.load(path)
    path.write_bytes(pickle.dumps(UnigramNoise()))
    with pytest.raises(ValueError, match=r"pickle.*joblib\.load"):
        sknce.load(path)
    with pytest.raises(FileNotFoundError):
        sknce.load(path.with_name("absent"))


def test_newer_format(path):
    pack(path, {"format_version": FORMAT_VERSION + 1}, {})
    with pytest.raises(
        ValueError, match=r"format version \d+, which is newer.*Upgrade"
    ):
        sknce.load(path)


def test_size_limit(path):
    document, arrays = unpack(path)
    pack(path, document, {**arrays, "zeros": bytes(10**6)}, zipfile.ZIP_DEFLATED)
    assert sknce.load(path, max_archive_size=2 * 10**6).exponent == 1
    with pytest.raises(ValueError, match=r"limit of 1,000,000 bytes.*max_archive_size"):
        sknce.load(path, max_archive_size=10**6)


class Trap:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_pickle_inside_an_array_is_not_run(path):
    document, arrays = unpack(path)
    trap = path.with_name("ran")
    pack(path, document, dict.fromkeys(arrays, np.array([Trap(trap)])))
    with pytest.raises(ValueError, match="dtype object are not allowed"):
        sknce.load(path)
    assert not trap.exists()


def test_array_header_is_not_trusted_for_allocation(path):
    document, arrays = unpack(path)
    member = io.BytesIO()
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**9,)}
    np.lib.format.write_array_header_1_0(member, header)
    pack(path, document, dict.fromkeys(arrays, member.getvalue()))
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="does not fit the shape"):
            sknce.load(path)
        assert tracemalloc.get_traced_memory()[1] < 10**6
    finally:
        tracemalloc.stop()


def test_arrays_of_the_other_byte_order(path):
    stored = sknce.load(path).probabilities_.tolist()
    document, arrays = unpack(path)
    swapped = {key: x.astype(x.dtype.newbyteorder()) for key, x in arrays.items()}
    probabilities = sknce.load(pack(path, document, swapped)).probabilities_
    assert probabilities.dtype.isnative
    assert probabilities.tolist() == stored == pytest.approx([0.25, 0.75], rel=1e-15)


NOISE = {"class": "UnigramNoise", "params": {"exponent": 1}}


def generator(position):
    state = {"dict": [["key", "pos"], [[1] * 624, position]]}
    names = ["kind", "bit_generator", "state"]
    return {"generator": {"dict": [names, ["Generator", "MT19937", state]]}}


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"class": "os.system"}, "unknown class 'os.system'"),
        ({"class": "Pipeline"}, "unknown class"),
        ({"class": "Reals"}, "Reals.name should be present"),
        ({"items": []}, "holds no estimator"),
        ({"class": "UnigramNoise", "params": {"power": 1}}, "power"),
        ({"class": "UnigramNoise", "params": []}, "malformed"),
        ({"class": "CustomEnergy"}, "unknown class"),
        ({"class": "UnigramNoise"}, "UnigramNoise.exponent should be present"),
        ({**NOISE, "state": {"fit": 1}}, "has no field 'fit'"),
        ({**NOISE, "extras": {"fit": 1}}, "fit should not be set"),
        ({**NOISE, "extras": {"__class__": 1}}, "should not be set"),
        ({**NOISE, "extras": {"probabilities_": 1}}, "should not be set"),
        ({"class": "UnigramNoise", "params": {"exponent": {"object": 0}}}, "value"),
        ({"class": "UnigramNoise", "params": {"exponent": {"array": "a"}}}, "'a'"),
        ({"items": [{"set": [[]]}]}, "malformed"),
        (generator(624), "holds no estimator"),
        (generator(10**6), "impossible state"),
        (7, "unknown object"),
    ],
)
def test_crafted_objects(path, entry, message):
    pack(path, {**unpack(path)[0], "objects": [entry]}, {})
    with pytest.raises(ValueError, match=f"is damaged.*{message}"):
        sknce.load(path)


def test_deep_nesting(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model.json", "[" * 10**5)
    with pytest.raises(ValueError, match="is damaged"):
        sknce.load(path)


def load_or_none(path, document, arrays):
    try:
        return sknce.load(pack(path, document, arrays))
    except ValueError:
        return None


@pytest.mark.parametrize("name", MODELS)
def test_no_array_of_another_shape_is_accepted(path, name):
    sknce.save(fitted(name)[0], path)
    document, arrays = unpack(path)
    any_length = (
        "history",
        "hashes",
        "centres",
        "rates",
        "standard_errors_",
        "point_masses_",
    )
    states = [entry.get("state", {}) for entry in document["objects"]]
    free = str([state.get(key) for state in states for key in any_length])
    free += str([entry.get("params") for entry in document["objects"]])
    for key, array in arrays.items():
        if array.size and key not in free:
            shorter = {**arrays, key: array[:-1]}
            assert load_or_none(path, document, shorter) is None, key


@pytest.mark.parametrize("name", ESTIMATORS)
def test_no_needed_attribute_may_be_absent(path, name):
    model, data = fitted(name)
    sknce.save(model, path)
    document, arrays = unpack(path)
    expected = outputs(model, data)
    for key in document["objects"][-1]["state"]:
        changed = copy.deepcopy(document)
        del changed["objects"][-1]["state"][key]
        pack(path, changed, arrays)
        if model._schema.fields[key].is_optional and key not in _TRAINED_FIELDS:
            assert_equal(outputs(sknce.load(path), data), expected)
        else:
            with pytest.raises(ValueError, match=rf"\.{key} should be present"):
                sknce.load(path)


@pytest.mark.parametrize("place", [-2, 39, 2**31 - 1])
def test_no_index_may_point_outside_a_table(path, place):
    sknce.save(fitted("classifier, sparse")[0], path)
    document, arrays = unpack(path)
    (scaler,) = (x for x in document["objects"] if x.get("class") == "ColumnScaler")
    arrays[scaler["state"]["places"]["array"]][0] = place
    scaler["state"]["width"] = max(place + 1, scaler["state"]["width"])
    assert load_or_none(path, document, arrays) is None
