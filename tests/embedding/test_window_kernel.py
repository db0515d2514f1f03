import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from sknce._embedding.model import PaddedMatrix
from sknce._kernels.window import ComposedRows, Rows, WindowKernel
from sknce.noise.discrete import AliasTable
from tests.embedding.twin import Twin, remaining_change, train_composed

DEFAULTS = {"k": 5, "window": 5, "group_size": 3, "block_inputs": 16, "is_cbow": False}


def make(
    rng, n_tokens, n_components, *, scale=1.0, n_private=0, has_rates=True, **options
):
    """Return a kernel, its twin, and the kernel's two matrices."""
    matrices = [PaddedMatrix(n_tokens, n_components) for _ in range(2)]
    for matrix in matrices:
        matrix.randomize(rng, scale / n_components**0.25)
    table = AliasTable(rng.dirichlet(np.ones(n_tokens)))
    noise, options = (table.threshold, table.alias), DEFAULTS | options
    if not options["is_cbow"] and has_rates:
        options["rates"] = rng.uniform(0.2, 1, n_tokens).astype(np.float32)
    rows = [Rows(matrix.padded, n_private) for matrix in matrices]
    copies = [matrix.values.astype(np.float64) for matrix in matrices]
    kernel = WindowKernel(*rows, *noise, **options)
    options.pop("cancelled", None)
    return kernel, Twin(*copies, *noise, **options), matrices


def make_span(rng, n_tokens, lengths, margin=0):
    offsets = np.cumsum([0, *lengths], dtype=np.int64)
    tokens = rng.integers(n_tokens, size=offsets[-1], dtype=np.int32)
    margin = min(margin, len(tokens) // 2)
    return tokens, offsets, margin, len(tokens) - margin


def assert_agree(kernel, twin, matrices, span, learning_rate=0.01):
    loss, count = kernel.train(span, learning_rate, 7)
    twin_loss, twin_count = twin.train(span, learning_rate, 7)
    assert count == twin_count
    assert loss == pytest.approx(twin_loss, rel=1e-5)
    assert kernel.offset == pytest.approx(twin.offset, abs=1e-5)
    for matrix, expected in zip(matrices, (twin.inputs, twin.outputs), strict=True):
        assert_allclose(matrix.values, expected, atol=3e-5, rtol=1e-5)
        assert not matrix.padded[:, expected.shape[1] :].any()


@settings(max_examples=40)
@given(
    n_tokens=st.sampled_from([1, 3, 40]),
    n_components=st.integers(1, 50),
    lengths=st.lists(st.integers(0, 24), min_size=1, max_size=4),
    margin=st.integers(0, 3),
    options=st.fixed_dictionaries(
        {
            "k": st.integers(1, 14),
            "window": st.sampled_from([0, 1, 2, 3, 12, 2**31 - 1]),
            "group_size": st.integers(1, 3),
            "block_inputs": st.integers(1, 16),
            "is_cbow": st.booleans(),
            "offset_rate": st.sampled_from([0, 0.1]),
            "n_private": st.sampled_from([0, 2, 100]),
        }
    ),
)
def test_kernel_matches_twin_at_odd_sizes(
    level, n_tokens, n_components, lengths, margin, options
):
    rng = np.random.default_rng(n_components)
    span = make_span(rng, n_tokens, lengths, margin)
    assert_agree(*make(rng, n_tokens, n_components, **options), span, 0.004)


@pytest.mark.parametrize("is_cbow", [False, True])
@pytest.mark.parametrize(("k", "window"), [(5, 5), (15, 1), (2, 0)])
def test_kernel_matches_twin_on_longer_text(level, rng, is_cbow, k, window):
    parts = make(rng, 60, 100, is_cbow=is_cbow, k=k, window=window)
    assert_agree(*parts, make_span(rng, 60, [70, 1, 0, 2, 150, 19], margin=2))


@pytest.mark.parametrize("is_cbow", [False, True])
def test_extreme_scores_keep_their_loss_and_gradient(level, rng, is_cbow):
    kernel, twin, matrices = make(rng, 30, 16, scale=25.0, is_cbow=is_cbow)
    before = matrices[0].values.copy()
    assert_agree(kernel, twin, matrices, make_span(rng, 30, [12]), 1e-5)
    assert twin.loss > 1000
    assert abs(matrices[0].values - before).max() > 1e-4


@pytest.mark.parametrize("is_cbow", [False, True])
def test_steps_follow_the_gradient_of_the_loss(rng, is_cbow):
    # In documents of two tokens, CBOW's whole step is also its gradient.
    _, twin, _ = make(rng, 6, 3, is_cbow=is_cbow, offset_rate=1.0, has_rates=False)
    span = make_span(rng, 6, [2] * 8 if is_cbow else [9, 7])
    start = twin.inputs.copy(), twin.outputs.copy(), 0.3
    direction = rng.normal(size=(6, 3)), rng.normal(size=(6, 3)), 0.5

    def train_from(shift, learning_rate):
        moved = [x + shift * d for x, d in zip(start, direction, strict=True)]
        twin.inputs, twin.outputs, twin.offset = moved
        return twin.train(span, learning_rate, 0)[0]

    slope = (train_from(1e-6, 0) - train_from(-1e-6, 0)) / 2e-6
    train_from(0, 1e-8)
    parts = zip((twin.inputs, twin.outputs, twin.offset), start, direction, strict=True)
    along = sum(np.sum((new - old) * d) for new, old, d in parts)
    assert -along / 1e-8 == pytest.approx(slope, rel=1e-4)


@pytest.mark.parametrize("damping", [0.25, 1])
def test_merging_discounts_what_another_thread_has_changed(level, rng, damping):
    matrix = PaddedMatrix(5, 19)
    matrix.randomize(rng, 1)
    before, expected = matrix.values.copy(), matrix.values.copy()
    first, second = (Rows(matrix.padded, 4, damping) for _ in range(2))
    change = rng.normal(size=(4, 19))
    first.private_rows[:, :19] += change
    second.private_rows[:, :19] += change * [[-1], [0], [0.5], [2]] + change[::-1] / 9
    for rows in (first, second):
        for i, after in enumerate(rows.private_rows[:, :19]):
            expected[i] += remaining_change(after, before[i], expected[i], damping)
    for rows in (first, second, first):
        rows.merge()
    assert_allclose(matrix.values, expected, atol=1e-5)
    assert_array_equal(first.private_rows, matrix.padded[:4])
    assert_array_equal(second.private_rows, matrix.padded[:4])


def test_a_change_that_many_threads_make_is_made_once(level, rng):
    matrix, change = PaddedMatrix(1, 19), rng.normal(size=19)
    for rows in [Rows(matrix.padded, 1) for _ in range(64)]:
        rows.private_rows[:, :19] += change
        rows.merge()
    assert_allclose(matrix.values[0], change, atol=1e-5)


@pytest.mark.parametrize("n_merges", [2, 7, 99])
def test_merging_within_a_span_skips_no_window(rng, n_merges):
    kernel, _, _ = make(rng, 9, 4, window=1, n_private=3)
    span = make_span(rng, 9, [30, 0, 5])
    assert kernel.train(span, 0.01, 0, n_merges)[1] == 2 * (29 + 4)


@pytest.mark.parametrize("is_cbow", [False, True])
@pytest.mark.parametrize("n_components", [3, 37])
def test_composed_rows_match_twin(level, rng, is_cbow, n_components):
    _, twin, (_, outputs) = make(
        rng, 20, n_components, is_cbow=is_cbow, has_rates=False
    )
    weights = rng.integers(3, size=(20, 30)) * (rng.random((20, 30)) < 0.3) + np.eye(
        20, 30
    )
    weights /= weights.sum(axis=1, keepdims=True)
    table = PaddedMatrix(30, n_components)
    table.randomize(rng, 1)
    expected = table.values.astype(np.float64)
    inputs = ComposedRows(table.padded, csr_array(weights, dtype=np.float32))
    options = DEFAULTS | {"is_cbow": is_cbow}
    kernel = WindowKernel(
        inputs, Rows(outputs.padded), twin.threshold, twin.alias, **options
    )
    for lengths in ([25, 1, 9], [0], [4]):
        span = make_span(rng, 17, lengths, margin=1)
        totals = train_composed(twin, expected, weights, span, 0.02, 7)
        assert kernel.train(span, 0.02, 7) == pytest.approx(totals, rel=1e-5)
        assert_allclose(table.values, expected, atol=3e-5)
        assert_allclose(outputs.values, twin.outputs, atol=3e-5)


def test_composed_rows_out_of_range_are_refused():
    with pytest.raises(ValueError, match="do not match"):
        ComposedRows(PaddedMatrix(2, 4).padded, csr_array(np.eye(3, dtype=np.float32)))


def test_cancelled_kernel_does_nothing(rng):
    cancelled = np.zeros(1, dtype=np.uint8)
    kernel, twin, matrices = make(rng, 9, 4, cancelled=cancelled)
    cancelled[0] = True
    assert kernel.train(make_span(rng, 9, [30]), 0.1, 0) == (0, 0)
    assert_array_equal(matrices[0].values, twin.inputs)


@pytest.mark.parametrize(
    ("tokens", "offsets", "start", "stop"),
    [
        ([0, 9], [0, 2], 0, 2),
        ([0, -1], [0, 2], 0, 2),
        ([0, 1], [0, 3], 0, 2),
        ([0, 1], [0, 5, 2], 0, 2),
        ([0, 1], [], 0, 2),
        ([0, 1], [0, 2], -1, 2),
        ([0, 1], [0, 2], 0, 3),
    ],
)
def test_index_out_of_range_is_refused(rng, tokens, offsets, start, stop):
    kernel, _, _ = make(rng, 9, 4)
    span = np.array(tokens, np.int32), np.array(offsets, np.int64), start, stop
    with pytest.raises(ValueError, match="out of range"):
        kernel.train(span, 0.1, 0)


@pytest.mark.parametrize(
    "option", [{"k": 0}, {"window": -1}, {"group_size": 4}, {"block_inputs": 17}]
)
def test_size_out_of_range_is_refused(rng, option):
    with pytest.raises(ValueError, match="out of range"):
        make(rng, 9, 4, **option)
