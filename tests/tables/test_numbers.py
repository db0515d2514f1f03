import numpy as np
import pytest
from numpy.testing import assert_allclose

from sknce._tables.numbers import fit_numbers
from sknce._tables.reading import RawColumn


@pytest.mark.parametrize("scale", [1, np.pi, 1 / 115_395.6])
def test_a_cap_off_the_grid_is_the_only_heap_in_any_units(scale, rng):
    prices = np.minimum(rng.gamma(4, 50_000, 1500).round(-2), 400_001)
    x = (prices - 206_855.8) * scale
    column = fit_numbers(RawColumn("price", "float", x), "auto", True, True)
    assert_allclose([column.step, column.width], [100 * scale, scale])
    assert_allclose(column.values, [x.max()])
