"""The densities that release 0.2.0 stored keep their results, and train on."""

import json
import pickle
from importlib.metadata import version

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

import sknce
from tests.persistence.densities import FOLDER, results, tables

RECORDS = json.loads((FOLDER / "records.json").read_text())
TABLES = tables()


def opened(name):
    if name.endswith(".sknce"):
        return sknce.load(FOLDER / name)
    if version("numpy").startswith("1."):
        pytest.skip("NumPy 1 cannot read the pickles of NumPy 2.")
    if (
        name in ("levels.joblib", "others.joblib")
        and version("scikit-learn") != "1.9.1"
    ):
        pytest.skip("It holds objects of scikit-learn 1.9.1.")
    return joblib.load(FOLDER / name)


@pytest.mark.parametrize("name", RECORDS)
def test_results_are_kept_and_survive_another_save(tmp_path, name):
    model, table = opened(name), TABLES[RECORDS[name]["table"]]
    found = results(model, table)
    for method, expected in RECORDS[name]["results"].items():
        assert_allclose(found[method], expected, 1e-5, 1e-5, err_msg=method)
    copies = [pickle.loads(pickle.dumps(model))]
    if name.endswith(".sknce"):
        sknce.save(model, tmp_path / "model")
        copies.append(sknce.load(tmp_path / "model"))
    for each in copies:
        assert_equal(results(each, table), found)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", RECORDS)
def test_an_old_model_draws_and_trains_on(name):
    model, table = opened(name), TABLES[RECORDS[name]["table"]]
    assert np.isfinite(
        model.score(model.sample(20, 0, as_frame=hasattr(table, "columns")))
    )
    before = model.score(table)
    assert model.set_params(warm_start=True).fit(table).score(table) > before - 0.15


def test_dequantize_becomes_the_types_that_it_stood_for():
    params = opened("plain.sknce").get_params()
    assert params["column_types"] == dict.fromkeys(range(4), "continuous")
    assert params["point_masses"] is False


def test_other_pickled_objects():
    others = opened("others.joblib")
    assert others["search"].score(TABLES["reals"]) == pytest.approx(others["score"])
    assert others["summary"].names[-1] == "log_partition"
    assert others["unfitted"].column_types == "continuous"
