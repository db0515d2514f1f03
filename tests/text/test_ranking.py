import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sknce._training import Workers
from sknce.text import ranking
from sknce.text.encoding import encode

TOKENS = np.array([3, "</s>", 1, 4, "<unk>", 0, 2], dtype=object)
VOCABULARY = {token: row for row, token in enumerate(TOKENS)}


def top(documents, table, **options):
    defaults = {"n": 3, "exclude_seen": False, "candidates": None}
    with Workers(2) as workers:
        return ranking.top_tokens(
            lambda part: table[part].copy(),
            encode(documents),
            TOKENS,
            VOCABULARY,
            workers,
            **defaults | {"return_scores": True} | options,
        )


@given(
    documents=st.lists(st.lists(st.integers(0, 6)), min_size=1, max_size=20),
    n=st.integers(1, 8),
    exclude_seen=st.booleans(),
    candidates=st.none() | st.sets(st.integers(0, 6), min_size=3),
)
def test_top_tokens_are_the_likeliest_allowed(
    monkeypatch, documents, n, exclude_seen, candidates
):
    monkeypatch.setattr(ranking, "_SCORES_AT_ONCE", 1)
    table = np.random.default_rng(n).integers(4, size=(len(documents), 7)) / 10
    tokens, scores = top(
        documents, table, n=n, exclude_seen=exclude_seen, candidates=candidates
    )
    allowed = [x for x in TOKENS if x in (candidates or range(5))]
    assert tokens.shape == scores.shape == (len(documents), min(n, len(allowed)))
    for i, document in enumerate(documents):
        left = [x for x in allowed if not (exclude_seen and x in document)]
        pairs = [(x, table[i, VOCABULARY[x]]) for x in left]
        wanted = sorted(pairs, key=lambda pair: -pair[1]) + [(None, 0)] * n
        assert list(zip(tokens[i], scores[i], strict=True)) == wanted[: len(tokens[i])]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n": 0}, "n must be a positive integer"),
        ({"exclude_seen": "yes"}, "exclude_seen must be True or False"),
        ({"return_scores": 1}, "return_scores must be True or False"),
        ({"candidates": "tea"}, "one flat list"),
        ({"candidates": 3}, "one flat list"),
        ({"candidates": [[1, 2]]}, "one flat list"),
        ({"candidates": {1: [2, 3]}}, "one flat list"),
        ({"candidates": np.arange(7) > 3}, "one flat list"),
        ({"candidates": pd.DataFrame([[3], [4]])}, "one flat list"),
        ({"candidates": []}, "knows none"),
        ({"candidates": ["3", "<unk>"]}, r"knows none.*such as \[3, 1, 4\]"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        top([[1]], np.ones((1, 7)), **options)
