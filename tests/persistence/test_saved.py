"""Files that earlier versions wrote keep opening, and keep their scores.

If one of these tests fails, do not write the file again: add a migration.
"""

import json

import pytest

import sknce
from sknce._utils.stored import FORMAT_VERSION
from tests.persistence.add_saved import SAVED
from tests.persistence.models import ESTIMATORS, assert_kept, outputs


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_each_format_has_a_file_of_each_estimator(version):
    assert {path.stem for path in SAVED.glob(f"v{version}/*.sknce")} >= set(ESTIMATORS)


@pytest.mark.parametrize(
    "path",
    [x for x in sorted(SAVED.glob("*/*.sknce")) if x.with_suffix(".json").exists()],
    ids=lambda x: f"{x.parent.name}/{x.stem}",
)
def test_saved_model_keeps_its_scores(path):
    record = json.loads(path.with_suffix(".json").read_text())
    model = sknce.load(path)
    assert_kept(model, outputs(model, record["data"]), record["expected"])
    if hasattr(model, "partial_fit"):
        n_iter = model.n_iter_
        score = model.partial_fit(*record["data"]).score(*record["data"])
        assert model.n_iter_ == n_iter + 1
        assert score > record["expected"]["score"] - 0.15
