import pickle
from datetime import date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import KFold, cross_val_score, train_test_split

from sknce import NCELanguageModel, NegativeSamplingEmbedder
from sknce.text import sequences

EVENTS = {"user": [7, 3, 7, 7, 3], "item": list("abcde"), "time": [10, 2, 9, 9, 1]}
EXPECTED = {7: ["c", "d", "a"], 3: ["e", "b"]}
DAYS = [date(2024, month, 1) for month in EVENTS["time"]]


def read(events, **options):
    return sequences(
        events, **{"by": "user", "token": "item", "order": "time"} | options
    )


@pytest.fixture(params=["pandas", "polars", "pyarrow"])
def frame(request):
    library = pytest.importorskip(request.param)
    make = library.table if request.param == "pyarrow" else library.DataFrame
    return lambda **columns: make(EVENTS | columns)


@pytest.mark.parametrize(
    "time",
    [
        EVENTS["time"],
        [2**62 + x for x in EVENTS["time"]],
        DAYS,
        [datetime(2024, 1, 1, hour) for hour in EVENTS["time"]],
        list(map(str, DAYS)),
        [f"2024-01-01T12:00-{hours:02d}:00" for hours in EVENTS["time"]],
    ],
)
def test_tokens_follow_their_order_and_ties_the_table(frame, time):
    assert list(read(frame(time=time)).items()) == list(EXPECTED.items())


def test_ordered_categories_follow_their_own_order():
    names, time = ["one", "two", "nine", "ten"], ["ten", "two", "nine", "nine", "one"]
    ordered = pd.Categorical(time, names, ordered=True)
    assert read(pd.DataFrame(EVENTS | {"time": ordered}, index=[0] * 5)) == EXPECTED
    ordered = pl.Series(time, dtype=pl.Enum(names))
    assert read(pl.DataFrame(EVENTS | {"time": ordered})) == EXPECTED


def test_ordered_categories_of_pyarrow_do_so_too():
    time = pd.Categorical([1, 9, 2, 2, 10], [10, 9, 2, 1], ordered=True)
    assert (
        read(pytest.importorskip("pyarrow").table(EVENTS | {"time": time})) == EXPECTED
    )


def test_no_order_or_several_columns(frame):
    events = frame(line=[0, 0, 2, 1, 0])
    assert read(events, order=None) == {7: ["a", "c", "d"], 3: ["b", "e"]}
    assert read(events, order=["time", "line"])[7] == ["d", "c", "a"]
    assert read(events, by=["user", "time"])[7, 9] == ["c", "d"]


@pytest.mark.parametrize("dtype", [float, "Int64", "uint8", "category", object])
def test_whole_numbers_are_integer_tokens(dtype):
    events = pd.DataFrame(EVENTS).assign(item=pd.Series(range(5)).astype(dtype))
    assert repr(read(events)) == "{7: [2, 3, 0], 3: [4, 1]}"


@pytest.mark.parametrize(
    ("columns", "options", "error", "message"),
    [
        ({}, {"by": "customer"}, ValueError, "by must name a column.*'user'"),
        ({}, {"token": ["item"]}, ValueError, "token must name a column"),
        ({}, {"order": []}, ValueError, "order must name a column"),
        ({"user": [7, None, 7, 7, 3]}, {}, ValueError, "'user' .* empty in 1 of its 5"),
        ({"time": [np.nan] * 5}, {}, ValueError, "'time' .* empty in 5"),
        ({"item": ["a", "", None, "d", "e"]}, {}, ValueError, "'item' .* empty in 2"),
        ({"item": np.full(5, 1e8, np.float32)}, {}, TypeError, "'item' .* holds float"),
        ({"item": [0.5] * 5}, {}, TypeError, "'item' .* holds float"),
        ({"item": [1e17] * 5}, {}, TypeError, "'item' .* holds float"),
        ({"item": [True] * 5}, {}, TypeError, "'item' .* holds bool"),
        ({"time": ["9/1/2024"] * 5}, {}, ValueError, "'time' .*9/1/2024.*to_datetime"),
    ],
)
def test_bad_columns_are_named(frame, columns, options, error, message):
    with pytest.raises(error, match=message):
        read(frame(**columns), **options)


def test_only_a_frame_is_a_table():
    for events in (EVENTS, pl.LazyFrame(EVENTS)):
        with pytest.raises(TypeError, match="events must be a pandas or polars"):
            read(events)


def test_groups_and_lazy_frames_are_pointed_to_sequences():
    groups = pd.DataFrame(EVENTS).groupby("user")
    for X in (groups, groups["item"], pl.LazyFrame(EVENTS)):
        with pytest.raises(TypeError, match=r"sknce\.text\.sequences"):
            NegativeSamplingEmbedder().fit(X)


def test_a_column_is_a_list_of_tokens(frame):
    column = frame(item=[1, 2, 2, 3, 3])["item"]
    model = NegativeSamplingEmbedder(4, vocabulary=column, max_iter=1)
    assert model.fit([[0, 1, 2, 3]]).tokens_.tolist() == [1, 2, 3]
    assert set(model.predict_top([[1]], candidates=column[1:])[0]) == {2, 3}
    assert set(dict(model.most_similar(1, restrict_vocab=column[3:]))) == {3}
    assert set(dict(model.most_similar(column[1:]))) == {1}
    assert_array_equal(model.get_vectors(column), model.embeddings_[[0, 1, 1, 2, 2]])


def test_prefixes_are_matched_by_key():
    model = NCELanguageModel(4, k=2, max_iter=1).fit(EXPECTED)
    X, prefix = {7: ["a"], 3: ["b"]}, {3: ["e"], 5: [], 7: ["c", "d"]}
    wanted = model.score_samples(list(X.values()), prefix=[prefix[7], prefix[3]])
    assert_array_equal(model.score_samples(X, prefix=prefix), wanted)
    with pytest.raises(ValueError, match="prefix lacks the key 7"):
        model.score_samples(X, prefix={3: [], 5: []})


@pytest.fixture
def documents(rng):
    # The keys are the positions in another order, so confusing the two would show.
    users, items = rng.permutation(20).repeat(6), rng.integers(8, size=120)
    return read(pd.DataFrame({"user": users, "item": items}), order=None)


def test_a_split_keeps_each_key_with_its_document(documents):
    train, test = train_test_split(pickle.loads(pickle.dumps(documents)), shuffle=False)
    assert [*train.items(), *test.items()] == list(documents.items())
    assert documents[:15] == train
    with pytest.raises(ValueError, match="twice"):
        documents[[0, 0]]


@pytest.mark.parametrize("cls", [NCELanguageModel, NegativeSamplingEmbedder])
def test_a_search_splits_the_mapping_as_it_would_a_list(documents, cls):
    model = cls(4, k=2, max_iter=1, random_state=0)
    folds = KFold(2, shuffle=True, random_state=0)
    scores = [
        cross_val_score(model, X, cv=folds, error_score="raise")
        for X in (documents, list(documents.values()))
    ]
    assert_array_equal(*scores)
