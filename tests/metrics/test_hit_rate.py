import pickle

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score

from sknce import NCELanguageModel, NegativeSamplingEmbedder
from sknce.metrics import hit_rate_scorer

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
def test_the_rate_agrees_with_its_definition(model, context_size, exclude_seen):
    hits = []
    for *before, last in WALKS[:40]:
        context = before[-(context_size or 9) :]
        ranking = model.predict_top([context], 12)[0]
        hits.append(
            last in [x for x in ranking if not (exclude_seen and x in context)][:2]
        )
    scorer = hit_rate_scorer(2, context_size=context_size, exclude_seen=exclude_seen)
    assert 0 < np.mean(hits) < 1
    assert pickle.loads(pickle.dumps(scorer))(model, WALKS[:40]) == np.mean(hits)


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
