import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from sknce import NCELanguageModel
from sknce._language.architecture import Architecture
from sknce._language.network import Network
from sknce._language.plan import Plan, make_plan
from sknce._language.spans import split, without_overlaps
from sknce._language.text import Text
from sknce._language.training import LanguageTask
from sknce._nn import OutputLoss
from sknce._training import Streams, Workers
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
    assert_allclose(batch.inputs.times(one_hot), rows)
    assert_array_equal(batch.ids, ids)
    assert_array_equal(text.ends, np.flatnonzero(batch.ids == -1))


@given(
    lengths=st.lists(st.integers(0, 90), min_size=2, max_size=30),
    share=st.floats(0, 1),
)
def test_a_split_uses_each_position_once(lengths, share):
    text = as_text([np.arange(length) % 4 for length in lengths])
    n_held_out = int(share * (text.n_positions - 1))
    training, held_out = split(text, n_held_out, np.random.default_rng(0))
    assert training.n_rows
    assert bool(held_out.n_rows) == bool(n_held_out)
    both = [*training.positions(), *held_out.positions()]
    assert sorted(both) == list(range(text.n_positions))


@pytest.mark.parametrize("length", [30, 3000])
def test_copies_of_a_document_stay_on_one_side(rng, length):
    text = as_text(rng.integers(4, size=(9000 // length, length)).tolist() * 5)
    held_out = split(text, 4500, rng)[1].positions()
    is_held = np.isin(np.arange(text.n_positions), held_out).reshape(5, -1)
    assert (is_held == is_held[0]).all()
    assert len(held_out) == pytest.approx(4500, rel=0.25)


def test_documents_that_share_phrases_by_chance_still_judge(rng):
    text = as_text(rng.integers(4, size=(1000, 30)))
    held_out = split(text, 3000, rng)[1]
    assert len(without_overlaps(text, held_out)) > 0.95 * held_out.n_rows


@pytest.mark.parametrize(
    ("name", "hidden", "pooled"),
    [
        ("feedforward", (), False),
        ("feedforward", (5,), False),
        ("lstm", (3,), True),
        ("lstm", (2, 3), False),
    ],
)
def test_the_whole_gradient_by_finite_differences(rng, name, hidden, pooled):
    network = Network(Architecture(name, 3, 2, 3, 4, 0.8, hidden), np.ones(4), rng)
    task = LanguageTask(
        network,
        as_text([[0, 1, 2, 0, 3], [], [1, 1]]),
        OutputLoss(network.output, BinaryNCE(), np.full(4, 0.25), k=5, pooled=pooled),
        normalizer="per_context",
        plan=Plan(11, 1, 0.0, 0.3, 0, 5, pooled, 0.99, None),
        streams=Streams.from_seed(0),
        workers=Workers(),
    )

    rows = next(task.order())

    def result():
        return task.loss_gradient(rows, np.random.default_rng(0))

    tables = {network.normalizer.offsets, network.ngrams.vectors}
    assert tables <= set(task.optimizer.parameters)
    for parameter in task.optimizer.parameters:
        expected = finite_differences(lambda: result()[0], parameter.value, 1e-3)
        assert np.abs(expected).max() > 0.01
        assert_allclose(multiplied_out(parameter, result()[2]), expected, atol=5e-3)


@pytest.mark.parametrize(
    ("name", "n_tokens", "expected"),
    [
        ("feedforward", 10_000, (128, 2048, 5)),
        ("feedforward", 50, (32, 2048, 5)),
        ("lstm", 10_000, (192, 1408, 13)),
        ("lstm", 50, (64, 1408, 13)),
    ],
)
def test_the_documented_defaults_for_words_and_characters(name, n_tokens, expected):
    model = NCELanguageModel(architecture=name, ngram_size=1)
    model.tokens_ = np.arange(n_tokens)
    model.token_counts_ = np.full(n_tokens, 10**6 // n_tokens)
    shape = Architecture.resolve(model, as_text([[0]]), {}, is_partial=True)
    plan = make_plan(model, shape, 10**6, is_partial=False)
    found = shape.n_components, plan.batch_size, plan.max_iter
    assert found == expected
