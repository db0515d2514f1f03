import pickle

import numpy as np
import pytest
from sklearn import config_context
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score

from sknce import NCEClassifier, NCELanguageModel, NegativeSamplingEmbedder
from sknce.metrics import hit_rate_scorer, ndcg_scorer

# Each item is followed by one of the next six, around a ring of twelve.
_steps = np.random.default_rng(0).integers(1, 7, (300, 5))
WALKS = ((np.arange(300)[:, None] + _steps.cumsum(axis=1)) % 12).tolist()


@pytest.fixture(scope="module", params=["embedder", "language"])
def model(request):
    if request.param == "embedder":
        model = NegativeSamplingEmbedder(8, window=1, subsample=0, max_iter=10)
    else:
        model = NCELanguageModel(n_components=8, context_size=2, max_iter=3)
    return model.set_params(random_state=0).fit(WALKS)


@pytest.mark.parametrize("exclude_seen", [False, True])
@pytest.mark.parametrize("context_size", [None, 1, 2])
def test_scores_agree_with_their_definitions(model, context_size, exclude_seen):
    gains = []
    for *before, last in WALKS[:40]:
        context = before[-(context_size or 9) :]
        ranking = model.predict_top([context], 12)[0]
        guesses = [x for x in ranking if not (exclude_seen and x in context)][:3]
        gains.append(1 / np.log2(2 + guesses.index(last)) if last in guesses else 0)
    rate = np.count_nonzero(gains) / 40
    assert 0 < np.mean(gains) < rate < 1
    for make, expected in [(hit_rate_scorer, rate), (ndcg_scorer, np.mean(gains))]:
        scorer = make(3, context_size=context_size, exclude_seen=exclude_seen)
        scorer = pickle.loads(pickle.dumps(scorer))
        assert scorer(model, WALKS[:40]) == pytest.approx(expected)
        assert scorer(model, dict(enumerate(WALKS[:40]))) == pytest.approx(expected)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("make", [hit_rate_scorer, ndcg_scorer])
def test_a_scorer_works_without_the_call(make, routing):
    model = NegativeSamplingEmbedder(4, max_iter=2, random_state=0)
    scoring = {"called": make(), "bare": pickle.loads(pickle.dumps(make))}
    search = GridSearchCV(model, {"k": [1, 2]}, scoring=scoring, refit=False, cv=2)
    with config_context(enable_metadata_routing=routing):
        results = search.fit(WALKS).cv_results_
    assert (results["mean_test_bare"] > 0).all()
    assert list(results["mean_test_bare"]) == list(results["mean_test_called"])


def test_an_unknown_token_is_a_miss_and_a_short_document_is_left_out(model):
    scorer, documents = hit_rate_scorer(99), [[1, 2], [], [1, 77], [3], [77, 1]]
    assert scorer(model, documents) == 2 / 3
    assert scorer(model, documents, sample_weight=[1, 9, 6, 9, 1]) == pytest.approx(
        0.25
    )
    with pytest.raises(ValueError, match="No document of X has two tokens"):
        scorer(model, [[1], []])


def test_text_is_split_by_the_models_tokenizer():
    model = NegativeSamplingEmbedder(4, tokenizer="words", subsample=0, random_state=0)
    texts = ["Tea, milk.", "Milk: TEA!"] * 10
    assert list(cross_val_score(model, texts, scoring=hit_rate_scorer(2), cv=2)) == [
        1,
        1,
    ]


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="context_size must be a positive integer"):
        hit_rate_scorer(context_size=0)
    with pytest.raises(TypeError, match="got LogisticRegression"):
        hit_rate_scorer()(LogisticRegression(), WALKS)
    with pytest.raises(TypeError, match="got NCEClassifier"):
        ndcg_scorer(
            NCEClassifier(max_iter=1).partial_fit([[0]], [0], classes=[0, 1]), WALKS
        )
