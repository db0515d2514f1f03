import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit

from sknce._kernels import layers, simd
from sknce._kernels.shuffle import shuffled
from sknce._nn import SparseRows

DTYPES = [np.float32, np.float64]


def activate_twin(x, activation, dropout, seed):
    slope = np.ones_like(x)
    if activation == "relu":
        x, slope = np.maximum(x, 0), (x > 0) * slope
    elif activation == "silu":
        x, slope = x * expit(x), expit(x) * (1 + x * expit(-x))
    bits = np.arange(x.size, dtype=np.uint32).reshape(x.shape) + np.uint32(seed)
    bits = (bits ^ bits >> 16) * np.uint32(0x7FEB352D)
    bits = (bits ^ bits >> 15) * np.uint32(0x846CA68B)
    mask = ((bits ^ bits >> 16) >> 1 >= int(dropout * 2**31)) / (1 - dropout)
    return x * mask, slope * mask


@given(
    shape=st.tuples(st.integers(1, 4), st.integers(1, 70)),
    activation=st.sampled_from(["identity", "relu", "silu"]),
    dropout=st.sampled_from([0, 0.3]),
    scale=st.sampled_from([1, 100]),
    dtype=st.sampled_from(DTYPES),
    seed=st.integers(0, 2**32 - 1),
)
def test_activate_equals_its_twin(
    level, shape, activation, dropout, scale, dtype, seed
):
    rng = np.random.default_rng(seed)
    values = (scale * rng.normal(size=shape)).astype(dtype)
    bias, slopes = rng.normal(size=shape[1]).astype(dtype), np.empty_like(values)
    expected = activate_twin((values + bias).astype(float), activation, dropout, seed)
    layers.activate(values, bias, slopes, activation, dropout, seed)
    assert_allclose([values, slopes], expected, rtol=1e-5, atol=1e-5)


def test_dropout_drops_its_share_independently():
    values = np.ones((1000, 100), dtype=np.float32)
    layers.activate(values, None, None, "identity", 0.2, 7)
    assert (values == 0).mean() == pytest.approx(0.2, abs=0.005)
    assert values.mean() == pytest.approx(1, abs=0.006)
    assert np.abs(np.corrcoef(values.T) - np.eye(100)).max() < 0.15


@given(
    width=st.integers(1, 300), dtype=st.sampled_from(DTYPES), seed=st.integers(0, 99)
)
def test_sparse_product_equals_scipy(level, width, dtype, seed):
    rng = np.random.default_rng(seed)
    dense = (rng.normal(size=(6, 9)) * (rng.random((6, 9)) < 0.3)).astype(dtype)
    table = rng.normal(size=(9, width)).astype(np.float32)
    product = SparseRows.from_csr(sparse.csr_matrix(dense)).times(table)
    assert product.dtype == dtype
    assert_allclose(product, dense @ table, atol=1e-5)


@given(n=st.integers(1, 3000), seed=st.integers(0, 2**63))
def test_shuffled_pieces_make_a_permutation(n, seed):
    pieces = [shuffled(n, seed, 0, n // 3), shuffled(n, seed, n // 3, n)]
    assert_array_equal(np.sort(np.concatenate(pieces)), np.arange(n))


def test_shuffled_puts_any_entry_anywhere():
    orders = np.array([shuffled(10, seed, 0, 10) for seed in range(5000)])
    shares = [np.bincount(column) / 5000 for column in orders.T]
    assert_allclose(shares, 0.1, atol=0.02)


def test_the_environment_forces_a_level():
    # The module is loaded alone, because importing all of sknce takes seconds.
    code = (
        "from importlib import util;"
        f"spec = util.spec_from_file_location('simd', {simd.__file__!r});"
        "simd = util.module_from_spec(spec); spec.loader.exec_module(simd);"
        "print(simd.get_level())"
    )
    environment = {**os.environ, "SKNCE_SIMD": "portable"}
    output = subprocess.check_output([sys.executable, "-c", code], env=environment)
    assert output.decode().strip() == simd.supported_levels()[0]


def test_an_unknown_level_is_refused():
    with pytest.raises(ValueError, match=r"SKNCE_SIMD='sse9'.*use one of"):
        simd.set_level("sse9")
