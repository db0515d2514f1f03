"""The default settings, on the small corpora that most users bring."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics.pairwise import cosine_similarity

from sknce import NegativeSamplingEmbedder
from sknce._embedding.frequencies import keep_probabilities
from sknce.metrics import hit_rate_scorer


def walks(rng, n_walks, n_items=200):
    """Each item is followed by one of the next three, around a ring."""
    steps = rng.integers(1, 4, (n_walks, 12))
    return (
        (rng.integers(n_items, size=(n_walks, 1)) + steps.cumsum(1)) % n_items
    ).tolist()


def embedder(**params):
    return NegativeSamplingEmbedder(random_state=0, **params)


def fit_in_pieces(X, **params):
    model, size = embedder(**params), len(X) // 5
    for start in range(0, len(X), size):
        model.partial_fit(X[start : start + size])
    return model


@pytest.mark.parametrize("n_baskets", [60, 1000])
@pytest.mark.parametrize("model", ["skipgram", "cbow"])
def test_two_items_of_a_triple_name_the_third(rng, model, n_baskets):
    X = [(3 * (i % 10) + rng.permutation(3)).tolist() for i in range(n_baskets)]
    assert hit_rate_scorer(1, exclude_seen=True)(embedder(model=model).fit(X), X) == 1


def test_only_a_large_vocabulary_is_subsampled():
    counts = 10**6 // np.arange(1, 1501)
    assert_array_equal(keep_probabilities(counts[:500], "auto"), 1)
    assert_allclose(
        keep_probabilities(counts, "auto"), keep_probabilities(counts, 1e-3)
    )
    assert keep_probabilities(counts, "auto")[0] < 0.2


@pytest.mark.parametrize("model", ["skipgram", "cbow"])
def test_a_whole_history_recommends_as_well_as_its_last_item(rng, model):
    fitted, test = embedder(model=model).fit(walks(rng, 500)), walks(rng, 500)
    whole, last = (hit_rate_scorer(context_size=n)(fitted, test) for n in (None, 1))
    assert whole > last - 0.1 > 0.8


def test_documents_on_different_topics_are_not_alike(rng):
    topics = np.arange(200) % 4
    words = 10 * topics[:, None] + rng.integers(10, size=(200, 12))
    X = np.where(rng.random(words.shape) < 0.5, -rng.integers(1, 4, words.shape), words)
    cosines = cosine_similarity(embedder().fit_transform(X))
    is_same = topics[:, None] == topics
    assert cosines[~is_same].mean() < 0 < 0.8 < cosines[is_same].mean()


@pytest.mark.parametrize("params", [{}, {"model": "cbow"}, {"subwords": (4, 4)}])
def test_pieces_teach_nearly_as_much_as_one_fit(rng, params):
    X, test = (np.array(walks(rng, n)).astype(str).tolist() for n in (1000, 300))
    scorer = hit_rate_scorer(context_size=1)
    whole = scorer(embedder(**params).fit(X), test)
    assert scorer(fit_in_pieces(X, **params), test) > whole - 0.05 > 0.8


def test_pieces_in_which_most_items_are_rare_teach_them_too(rng):
    X, model = walks(rng, 100, 10) + walks(rng, 600, 400), embedder()
    for piece in [X[:100], *(X[i : i + 20] for i in range(100, 700, 20))]:
        model.partial_fit(piece)
    assert len(model.tokens_) > 390
    assert hit_rate_scorer(context_size=1)(model, walks(rng, 300, 400)) > 0.8


def test_later_pieces_about_other_items_do_not_erase_the_first(rng):
    model = fit_in_pieces(sorted(walks(rng, 1000)))
    assert hit_rate_scorer(context_size=1)(model, walks(rng, 300)) > 0.6


def test_a_piece_moves_only_its_own_tokens(rng):
    model = embedder().partial_fit(walks(rng, 100, 20))
    before = np.hstack([model.embeddings_, model.context_embeddings_])
    model.partial_fit([[0, 7]] * 10).partial_fit([[]])
    after = np.hstack([model.embeddings_, model.context_embeddings_])
    assert set(model.tokens_[(before != after).any(axis=1)]) == {0, 7}


def test_a_search_by_score_is_not_won_by_the_narrowest_window(rng):
    X, test = walks(rng, 500), walks(rng, 200)
    narrow, wide = (embedder(window=window).fit(X).score(test) for window in (1, 5))
    assert wide > narrow
