"""Far values keep their meaning, and a saved model keeps few of a column's values."""

import numpy as np
import pytest

import sknce
from sknce import InfoNCEEncoder, NCEClassifier, mutual_information
from tests.persistence.archives import unpack


@pytest.mark.parametrize("codes", [[-99, -98, -97], [999997, 999998, 999999]])
def test_codes_that_are_the_label_are_told_apart(rng, codes):
    y = rng.integers(4, size=1500)
    X = np.where(y < 3, np.take(codes, y % 3), rng.normal(size=1500))[:, None]
    model = NCEClassifier(k=8, random_state=0).fit(X[:1000], y[:1000])
    assert model.score(X[1000:], y[1000:]) == 1
    result = mutual_information(X, y, max_iter=40, random_state=0)
    assert result.estimate == pytest.approx(np.log(4), abs=0.1)


def test_rare_codes_are_told_apart_too(rng):
    y = rng.choice([0, -99, -98, -97], size=3000, p=[0.94, 0.02, 0.02, 0.02])
    X = np.where(y, y, rng.normal(size=3000))[:, None]
    model = NCEClassifier(random_state=0).fit(X[:1000], y[:1000])
    assert model.score(X[1000:], y[1000:]) > 0.998


@pytest.mark.parametrize("kind", [NCEClassifier, InfoNCEEncoder])
def test_a_saved_model_holds_only_the_range_of_each_column(rng, tmp_path, kind):
    X = rng.normal(size=(60, 3))
    sknce.save(kind(4, max_iter=1).fit(X, np.arange(60) % 2), tmp_path / "model")
    stored = b"".join(unpack(tmp_path / "model")[1].values())
    found = {cell for cell in X.ravel() if cell.tobytes() in stored}
    assert found == {*X.min(axis=0), *X.max(axis=0)}
