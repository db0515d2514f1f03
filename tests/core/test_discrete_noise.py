import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.frozen import FrozenEstimator

from sknce.noise import CategoricalNoise, OutcomeNoise, UnigramNoise
from sknce.noise.discrete import AliasTable, fit_discrete_noise

WEIGHTS = st.lists(st.floats(1e-6, 1e6) | st.just(0.0), min_size=1, max_size=60)


@given(WEIGHTS.filter(any))
def test_an_alias_table_holds_its_distribution(weights):
    probabilities = np.array(weights) / sum(weights)
    table = AliasTable(probabilities)
    stays = table.threshold / 2**32
    held = stays + np.bincount(table.alias, 1 - stays, len(weights))
    assert_allclose(held / len(weights), probabilities, atol=1e-9)
    assert not held[probabilities == 0].any()


def test_draws_follow_the_probabilities():
    noise = UnigramNoise(0.75).fit([500, 1, 30, 0, 7])
    counts = np.bincount(noise.sample(200_000, random_state=0))
    assert stats.chisquare(counts, 200_000 * noise.probabilities_).pvalue > 0.01
    assert_array_equal(noise.sample(9, 1), noise.sample(9, 1))
    assert_allclose(noise.score_samples([2]), np.log(noise.probabilities_[2]))


@pytest.mark.parametrize(
    ("noise", "weights"),
    [
        ("uniform", [1, 1, 1]),
        ("unigram", [16, 1, 1]),
        ("flattened", [8, 1, 1]),
        (UnigramNoise(-0.5), [1, 4, 4]),
        (CategoricalNoise({"b": 2, "a": 6, "other": 1}), [6, 2, 2]),
        (FrozenEstimator(UnigramNoise().fit([1, 2, 3], ["c", "b", "a"])), [3, 2, 1]),
    ],
)
def test_probabilities_follow_the_outcomes(noise, weights):
    fitted = fit_discrete_noise(noise, [16, 1, 0], ["a", "b", "c"])
    assert_allclose(fitted.probabilities_, np.divide(weights, sum(weights)))
    assert fitted is not noise


@pytest.mark.parametrize(
    ("noise", "message"),
    [
        ("gaussian", "noise='gaussian' is not known here. Use one of 'uniform'"),
        (stats.norm(), "is not a noise over tokens or classes"),
        (CategoricalNoise({"a": 1}), "probability zero to 'b'"),
        (CategoricalNoise({"a": 0, "b": 0}), "probability zero to 'a'"),
        (CategoricalNoise({"a": 1, "b": -1}), r"weights\['b'\] must be a number"),
        (CategoricalNoise([1, 2]), "weights must be a mapping"),
        (UnigramNoise(np.nan), "exponent must be a number"),
        (UnigramNoise(1000), "probability zero to 'b'"),
    ],
)
def test_bad_noise_is_named(noise, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fit_discrete_noise(noise, [100, 1], ["a", "b"])


@pytest.mark.parametrize("index", [-1, 3, 2**40, 0.5, "a", True])
def test_an_index_of_no_outcome_is_named(index):
    noise = UnigramNoise().fit([5, 3, 2])
    with pytest.raises(IndexError, match=f"^{index!r} is not the index") as caught:
        noise.score_samples([index])
    assert isinstance(caught.value, ValueError)


class Zipf:
    """A user's noise, with no base class: probability falls as one over the rank."""

    total = 1

    def fit(self, counts, outcomes):
        self.outcomes_ = outcomes
        weights = 1 / stats.rankdata(-counts, method="ordinal")
        self.shares = self.total * weights / weights.sum()

    def sample(self, n_samples, random_state):
        rng = np.random.default_rng(random_state)
        return rng.choice(len(self.shares), n_samples, p=self.shares)

    def score_samples(self, indices):
        return np.log(self.shares[indices])


def test_any_object_with_the_protocol_serves():
    assert isinstance(Zipf(), OutcomeNoise)
    fitted = fit_discrete_noise(Zipf(), [1, 9, 4], ["a", "b", "c"])
    assert isinstance(fitted, Zipf)
    assert_allclose(fitted.probabilities_, np.array([2, 6, 3]) / 11)
    frozen = fit_discrete_noise(FrozenEstimator(fitted), [1, 1], ["c", "b"])
    assert_allclose(frozen.probabilities_, [1 / 3, 2 / 3])


def test_a_noise_that_does_not_sum_to_one_is_refused():
    noise = Zipf()
    noise.total = 2
    with pytest.raises(ValueError, match="probabilities that sum to 2"):
        fit_discrete_noise(noise, [1, 9], ["a", "b"])
