"""The counts and the cache, against plain Python."""

import tracemalloc
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from sknce._language import runs
from sknce._language.kneser_ney import KneserNey, _discounts
from sknce._language.spans import split
from sknce._language.text import Text

END, N_WORDS = 0, 5
corpora = st.lists(st.lists(st.integers(1, 3), max_size=12), min_size=1, max_size=8)
queries = st.lists(st.lists(st.integers(0, 4), max_size=8), min_size=1, max_size=3)


def as_text(documents, n_words=N_WORDS):
    ids = np.array([i for document in documents for i in document], dtype=np.int32)
    offsets = np.cumsum([0, *map(len, documents)], dtype=np.int64)
    return Text(ids, offsets, np.append(np.arange(n_words), END).astype(np.int32))


def count(*calls, order=4, most=1000, n_words=N_WORDS):
    model = KneserNey.empty(order, END)
    for documents in calls:
        text = as_text(documents, n_words)
        model = model.add(text, split(text, 0, None)[0], n_words, most)
    return model


def stored(model):
    found, names = {}, [()]
    for level in model.levels:
        names = [
            (*names[i], w) for i, w in zip(level.parents, level.words, strict=True)
        ]
        found |= {x: n for x, n in zip(names, level.counts, strict=True) if n}
    return found


def all_runs(documents, order):
    return Counter(
        padded[start:stop]
        for padded in ((END, *words, END) for words in documents)
        for stop in range(2, len(padded) + 1)
        for start in range(max(0, stop - order), stop)
    )


def predictions(documents):
    return [(x[:i], [*x, END][i]) for x in documents for i in range(len(x) + 1)]


def everywhere(documents):
    text = as_text(documents)
    return text.places(np.arange(text.n_positions))


def kneser_ney(documents, order):
    """Smooth all runs; then leave the mass of long ones seen once to shorter ones."""
    plain = all_runs(documents, order)
    before = Counter(run[1:] for run in plain)
    adjusted = {run: before[run] or n for run, n in plain.items()}
    kept = {run for run, n in plain.items() if n > 1 or len(run) < 3}
    discounts = {}
    for length in range(2, order + 1):
        seen = [run for run in plain if len(run) == length and run[:-1] in kept]
        counts = np.array([adjusted[run] for run in seen if run in kept], np.int64)
        discounts[length] = _discounts(counts, len(seen) - len(counts))

    def probability(context, word):
        followers = [run for run in plain if run[:-1] == context]
        total = sum(adjusted[run] for run in followers)
        if not context:
            return adjusted.get((word,), 0) / total
        shares = {
            run[-1]: (adjusted[run] - discounts[len(run)][min(adjusted[run], 3)])
            / total
            for run in kept.intersection(followers)
        }
        rest = 1 - sum(shares.values())
        return shares.get(word, 0) + rest * probability(context[1:], word)

    return lambda words, word: probability((END, *words)[1 - order :], word)


@given(first=corpora, second=corpora)
def test_long_runs_are_stored_only_if_they_recur_in_one_call(first, second):
    expected = Counter()
    for documents in (first, second):
        for run, n in all_runs(documents, 4).items():
            if n > 1 or len(run) < 3 or run in expected:
                expected[run] += n
    assert stored(count(first, second)) == expected


@given(train=corpora, test=queries, order=st.integers(2, 5))
def test_probabilities_equal_their_twin(train, test, order):
    model, twin = count(train, order=order), kneser_ney(train, order)
    places, pairs = everywhere(test), predictions(test)
    expected = [[twin(words, word) for word in range(N_WORDS)] for words, _ in pairs]
    found = np.zeros((len(pairs), N_WORDS))
    model.add_all(places, np.ones(len(pairs)), found)
    assert_allclose(found, expected, atol=1e-8)
    assert_allclose(model.score(places), [twin(*each) for each in pairs], atol=1e-8)


def test_the_discounts_are_those_of_chen_and_goodman():
    counts = np.repeat([1, 2, 3, 4, 9], [199, 199, 99, 59, 7])
    # n = 600, 200, 100, 60, so that Y = 0.6.
    assert_allclose(_discounts(counts, 400), [0, 0.6, 1.1, 1.56])


@given(train=corpora, test=queries)
def test_followers_and_repeats_equal_their_twins(train, test):
    plain, history = all_runs(train, 2), np.array([0.5, 0.3, 0.1])
    shares = np.array([[plain[a, b] for b in range(5)] for a in range(5)], float)
    shares /= np.maximum(shares.sum(axis=1, keepdims=True), 1)
    contexts, words = zip(*predictions(test), strict=True)
    followers = np.array([history[: len(x)] @ shares[x[::-1][:3]] for x in contexts])
    repeats = np.array([[x[-4:].count(word) for word in range(5)] for x in contexts])

    model, places, scales = count(train), everywhere(test), np.full(len(words), 2.0)
    found = np.zeros((2, *repeats.shape))
    model.add_followers(places, history, scales, found[0])
    places.add_repeats(4, scales, found[1])
    assert_allclose(found / 2, [followers, repeats])
    sums = model.followers(places, history), places.repeats(4)
    for ours, theirs in zip(sums, [followers, repeats], strict=True):
        assert_allclose(ours, [theirs[range(len(words)), words], theirs.sum(axis=1)])


def test_counts_do_not_depend_on_the_size_of_a_block(rng, monkeypatch):
    documents = rng.integers(1, 5, (30, 20)).tolist()
    expected = stored(count(documents))
    monkeypatch.setattr(runs, "_POSITIONS_AT_ONCE", 37)
    assert stored(count(documents)) == expected


@pytest.mark.parametrize("most", [1, 6, 12])
def test_the_cap_keeps_the_commonest_runs_and_a_sum_of_one(rng, monkeypatch, most):
    monkeypatch.setattr(runs, "_POSITIONS_AT_ONCE", 200)
    first, second = (
        [*rng.integers(1, 5, (20, 15)).tolist(), *[usual] * n]
        for usual, n in [([1, 2, 3], 50), ([4, 4, 1], 200)]
    )
    model = count(first, second, most=most)
    assert max(len(level.keys) for level in model.levels[1:]) <= most
    assert ((4, 4, 1, END) in stored(model)) == (most > 1)
    assert Counter(stored(model)) <= all_runs(first + second, 4)
    places = everywhere(first)
    found = np.zeros((len(places), N_WORDS))
    model.add_all(places, np.ones(len(places)), found)
    assert_allclose(found.sum(axis=1), 1, rtol=1e-12)
    assert_allclose(model.score(places), found[range(len(found)), places.words()])


def test_memory_does_not_grow_with_the_text(rng, monkeypatch):
    monkeypatch.setattr(runs, "_POSITIONS_AT_ONCE", 5000)

    def peak(n_tokens):
        text = as_text([rng.integers(1, 1000, n_tokens)], 1000)
        spans = split(text, 0, rng)[0]
        tracemalloc.start()
        KneserNey.empty(3, END).add(text, spans, 1000, 2000)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(200_000) < 1.2 * peak(20_000)
