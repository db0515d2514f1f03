import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from sknce._language.contexts import Text
from sknce._language.network import Architecture, Network
from sknce._language.plan import Plan
from sknce._language.training import LanguageTask, Split
from sknce._nn import OutputLoss
from sknce._training import Workers
from sknce.objectives import BinaryNCE
from tests.core.test_nn import finite_differences, multiplied_out

LOOKUP = np.array([3, 0, 2, 2, 1], dtype=np.int32)  # The end token is word 1.


def as_text(documents):
    ids = np.array([i for document in documents for i in document], dtype=np.int32)
    return Text(ids, np.cumsum([0, *map(len, documents)], dtype=np.int64), LOOKUP)


@given(
    documents=st.lists(st.lists(st.integers(0, 3), max_size=8), min_size=1, max_size=5),
    context_size=st.integers(1, 4),
    n_history=st.integers(0, 5),
)
def test_contexts_equal_their_twin(documents, context_size, n_history):
    history = 0.5 ** np.arange(n_history, dtype=np.float32)
    one_hot = np.eye(4, dtype=np.float32)
    rows, ids = [], []
    for document in documents:
        for position, target in enumerate([*document, -1]):
            before = list(LOOKUP[document[:position]][::-1])
            rows.extend(one_hot[(before + [1] * context_size)[:context_size]])
            if n_history:
                rows.append(history[: len(before)] @ one_hot[before[:n_history]])
            ids.append(target)
    text = as_text(documents)
    batch = text.batch(np.arange(text.n_positions), context_size, history)
    assert_allclose(batch.contexts.times(one_hot), rows)
    assert_array_equal(batch.ids, ids)
    assert_array_equal(text.ends, np.flatnonzero(batch.ids == -1))


@given(n_training=st.integers(1, 500), n_held_out=st.integers(0, 500))
def test_a_split_uses_each_position_once(n_training, n_held_out):
    split = Split(n_training + n_held_out, n_held_out)
    both = [*split.training(np.arange(n_training)), *split.held_out()]
    assert sorted(both) == list(range(n_training + n_held_out))


@pytest.mark.parametrize("hidden", [(), (5,)])
def test_the_whole_gradient_by_finite_differences(rng, hidden):
    network = Network(Architecture(3, 2, 4, 0.8, hidden), np.ones(4), rng)
    task = LanguageTask(
        network,
        as_text([[0, 1, 2, 0, 3], [], [1, 1]]),
        OutputLoss(network.output, BinaryNCE(), np.full(4, 0.25), k=3),
        normalizer="per_context",
        plan=Plan(10, 1, 0.0, 0.2, 0),
        rng=rng,
        workers=Workers(),
    )

    def result():
        return task.loss_gradient(np.arange(10), np.random.default_rng(0))

    assert network.normalizer.offsets in task.optimizer.parameters
    for parameter in task.optimizer.parameters:
        expected = finite_differences(lambda: result()[0], parameter.value, 1e-3)
        assert_allclose(multiplied_out(parameter, result()[2]), expected, atol=5e-3)
