"""Embedders that release 0.2.0 saved, beyond those in tests/persistence."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sknce
from tests.persistence.add_saved import SAVED


@pytest.fixture
def model():
    """Fitted with unknown="drop" on 71 tokens. min_count left out 3, of two kinds."""
    return sknce.load(Path(__file__).with_name("saved") / "format2_drop.sknce")


def test_unknown_tokens_are_scored_by_the_one_rule(model):
    assert not hasattr(model, "unknown")
    assert model.score([[77, 78]]) == pytest.approx(np.log(4 / 72 / 3))


def test_left_out_tokens_are_forgotten(model):
    assert model._left_out.to_state() == {"count": 3, "n_kinds": 2}


@pytest.mark.parametrize(
    "path", sorted(SAVED.glob("v2/embedder*.json")), ids=lambda x: x.stem
)
def test_stored_probabilities_are_those_of_cbow_without_order(path):
    record = json.loads(path.read_text())
    model = sknce.load(path.with_suffix(".sknce"))
    found = model.set_params(model="cbow", window=None).predict_proba(record["data"][0])
    assert_allclose(found, record["expected"]["predict_proba"], rtol=1e-5, atol=1e-6)
