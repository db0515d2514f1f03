"""What keeps luck, copies and repeated work out of a search over densities."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_moons
from sklearn.model_selection import GridSearchCV

from sknce.energy import Problem
from sknce.noise import GaussianNoise, MixtureNoise
from tests.density.common import parametric, small

MOONS = make_moons(250, noise=0.1, random_state=0)[0]


@pytest.mark.parametrize(
    "model",
    [
        small(noise=MixtureNoise(2), learning_rate=0.02, max_partition_samples=4000),
        parametric("gaussian", noise=MixtureNoise(1)),
    ],
)
def test_the_noise_is_the_same_for_every_k(model):
    first, second = (
        model.set_params(k=k).fit(MOONS).noise_.score_samples(MOONS) for k in (1, 3)
    )
    assert_array_equal(first, second)


def test_the_jitter_does_not_replay_the_seed_that_made_the_data():
    shares = [0.55, 0.3, 0.1, 0.05]
    X = np.random.default_rng(0).choice(4, (1000, 1), p=shares)
    model = small(noise=MixtureNoise(4), max_iter=1, early_stopping=False).fit(X)
    # With the seed replayed, each value would be jittered into one part of its step.
    assert_allclose(np.exp(model.score_samples(np.c_[0:4])), shares, rtol=0.3)


def test_jittered_copies_are_held_out_together(rng, monkeypatch):
    masks, hold_out = [], Problem.hold_out
    monkeypatch.setattr(
        Problem, "hold_out", lambda self: masks.append(hold_out(self)) or masks[0]
    )
    X = np.column_stack([rng.normal(size=50), rng.poisson(3, 50)]).repeat(4, axis=0)
    small(noise="gaussian").fit(X)
    assert set(masks[0].reshape(50, 4).sum(axis=1)) == {0, 4}


def test_memory_fits_the_noise_once_a_fold_and_changes_no_score(tmp_path, monkeypatch):
    sizes, fit = [], GaussianNoise._fit

    def counted(self, X, *args):
        sizes.append(len(X))
        return fit(self, X, *args)

    def scores(**params):
        model = parametric("gaussian", **params)
        search = GridSearchCV(model, {"k": [1, 2, 4]}, cv=2, refit=False)
        return search.fit(MOONS).cv_results_["mean_test_score"]

    plain = scores()
    monkeypatch.setattr(GaussianNoise, "_fit", counted)
    assert_array_equal(scores(memory=str(tmp_path)), plain)
    assert sizes == [125, 125]
    scores(memory=str(tmp_path), noise=GaussianNoise(1.5))
    assert len(sizes) == 4


def test_jittered_copies_reach_the_noise_as_groups(rng):
    class Grouped(GaussianNoise):
        def fit(self, X, groups):
            self.groups_ = groups
            return super().fit(X)

    X = np.column_stack([rng.normal(size=50), rng.poisson(3, 50)]).repeat(4, axis=0)
    groups = (
        small(noise=Grouped(), max_iter=1, early_stopping=False).fit(X).noise_.groups_
    )
    assert_array_equal(np.unique(groups, return_counts=True)[1], np.full(50, 4))
