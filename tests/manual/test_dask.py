"""Searches and scoring on a cluster of worker processes."""

import itertools
import os
import pickle

import dask
import dask.array as da
import dask.bag as db
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold

from sknce import NCEDensityEstimator, NCELanguageModel, NegativeSamplingEmbedder
from sknce.datasets import make_markov_text
from sknce.text import LineCorpus

ROWS = np.random.default_rng(0).normal(size=(400, 2))
TEXT = [" ".join(x) for x in make_markov_text(400, mean_length=8, random_state=0)[0]]
DENSITY = NCEDensityEstimator("gaussian", noise="gaussian", random_state=0)
LANGUAGE = NCELanguageModel(8, hidden_layer_sizes=(), max_iter=2, random_state=0)
EMBEDDER = NegativeSamplingEmbedder(8, subsample=0, max_iter=2, random_state=0)
WORD_GRID = {"k": [2, 8], "noise": ["uniform", "unigram"]}
ROW_GRID = {"k": [1, 4], "noise": ["gaussian", "uniform"]}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    environment = dict(os.environ)
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
            local_directory=str(tmp_path_factory.mktemp("dask")),
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client
    # Dask leaves its workers' settings in this process's environment.
    os.environ.clear()
    os.environ.update(environment)


@pytest.fixture
def corpus(tmp_path):
    (tmp_path / "text.txt").write_text("\n".join(TEXT) + "\n")
    return LineCorpus(tmp_path / "text.txt")


def scores(model, grid, X, **options):
    options = {"cv": 2, "refit": False, "error_score": "raise"} | options
    return GridSearchCV(model, grid, **options).fit(X).cv_results_["mean_test_score"]


@pytest.mark.parametrize("model", [DENSITY, LANGUAGE, EMBEDDER], ids=type)
def test_search_gives_the_serial_scores(client, corpus, model, tmp_path):
    grid, X = (ROW_GRID, ROWS) if model is DENSITY else (WORD_GRID, corpus)

    def score_and_sign(fitted, X):
        (tmp_path / f"{os.getpid()}.pid").touch()
        return fitted.score(X)

    with parallel_config(backend="dask"):
        found = scores(model, grid, X, scoring=score_and_sign, n_jobs=-1)
    assert_array_equal(found, scores(model, grid, X))
    signed = {int(path.stem) for path in tmp_path.glob("*.pid")}
    assert signed
    assert signed <= set(client.run(os.getpid).values())


def test_folds_travel_as_line_numbers(client, corpus):
    fold = corpus[np.arange(0, len(TEXT), 3)]
    assert max(TEXT[::3], key=len).encode() not in pickle.dumps(fold)
    assert client.submit(list, fold).result() == TEXT[::3]


def test_arrays_and_frames_are_scored_by_partition(client):
    model = clone(DENSITY).fit(ROWS)
    array = da.from_array(ROWS, chunks=(150, -1))
    found = array.map_blocks(model.score_samples, drop_axis=1, meta=np.empty(0))
    assert_allclose(found.compute(), model.score_samples(ROWS))

    table = pd.DataFrame(ROWS, columns=["a", "b"])
    model.fit(table)
    found = dd.from_pandas(table, 3).map_partitions(model.score_samples)
    assert_allclose(found.compute(), model.score_samples(table))


def test_text_is_scored_and_transformed_by_partition(client):
    language, embedder = clone(LANGUAGE).fit(TEXT), clone(EMBEDDER).fit(TEXT)
    found = db.from_sequence(TEXT, npartitions=3).map_partitions(language.score_samples)
    assert_allclose(found.compute(), language.score_samples(TEXT), atol=1e-4)

    frame = pd.DataFrame({"text": TEXT}, index=np.arange(len(TEXT)) + 7)
    embedder.set_output(transform="pandas")
    meta = embedder.transform(frame[:1])
    found = dd.from_pandas(frame, 3).map_partitions(embedder.transform, meta=meta)
    pd.testing.assert_frame_equal(found.compute(), embedder.transform(frame))


def test_different_fits_are_different_tasks():
    first, second = clone(DENSITY).fit(ROWS[:200]), clone(DENSITY).fit(ROWS[200:])
    tokenize = dask.base.tokenize
    assert tokenize(first.score_samples) != tokenize(second.score_samples)


def test_search_survives_a_killed_worker(client, tmp_path):
    model, grid, X = DENSITY, ROW_GRID, ROWS
    test_process = os.getpid()

    def score_or_die(fitted, X):
        if fitted.k == grid["k"][-1] and os.getpid() != test_process:
            try:
                (tmp_path / "killed").touch(exist_ok=False)
            except FileExistsError:
                pass
            else:
                os.kill(os.getpid(), 9)
        return fitted.score(X)

    # As the manual has it: every worker keeps the data and the folds.
    folds = list(KFold(2).split(X))
    client.amm.stop()
    with parallel_config(backend="dask", scatter=[X, *itertools.chain(*folds)]):
        found = scores(model, grid, X, cv=folds, scoring=score_or_die, n_jobs=-1)
    assert (tmp_path / "killed").exists()
    assert_array_equal(found, scores(model, grid, X))
