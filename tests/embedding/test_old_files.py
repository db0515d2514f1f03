"""Embedders that release 0.2.0 saved, beyond those in tests/persistence."""

from pathlib import Path

import numpy as np
import pytest

import sknce


@pytest.fixture
def model():
    """Fitted with unknown="drop" on 71 tokens. min_count left out 3, of two kinds."""
    return sknce.load(Path(__file__).with_name("saved") / "format2_drop.sknce")


def test_unknown_tokens_are_scored_by_the_one_rule(model):
    assert not hasattr(model, "unknown")
    assert model.score([[77, 78]]) == pytest.approx(np.log(4 / 72 / 3))
