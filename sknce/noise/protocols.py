"""What an estimator asks of a noise. Any object with these methods is accepted."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Protocol, runtime_checkable

from numpy.typing import NDArray

from sknce._utils.typing import Floats, Indices

#: Tokens or classes, which may be of any hashable type.
Outcomes = Sequence[Any] | NDArray[Any]
SpaceName = Literal["real", "integer", "binary", "sphere"]


@runtime_checkable
class RowNoise(Protocol):
    """A noise over rows of numbers, for the density estimator.

    The estimator fits a copy of the object. A noise whose rows are not real numbers
    says so in an attribute `sample_space`, which is ``"integer"``, ``"binary"`` or
    ``"sphere"`` (vectors of length one). See :ref:`extending` for an example.
    """

    def fit(self, X: Floats) -> object:
        """Fit the noise to an array of shape (n_samples, n_features).

        If the method has a parameter `sample_weight`, it is given the rows' weights;
        otherwise `X` is resampled by weight. If it has a parameter `groups`, it is
        given a number for each row, which copies of one row share.
        """

    def sample(self, n_samples: int, random_state: int) -> Floats:
        """Return one array of `n_samples` independent rows, in random order."""

    def score_samples(self, X: Floats) -> Floats:
        """Return the normalized log-density of each row, or ``-inf``.

        On integers and bits it is the log-probability.
        """


@runtime_checkable
class OutcomeNoise(Protocol):
    """A noise over tokens or classes, which it knows by their indices.

    The estimator fits a copy of the object, reads all probabilities at once from
    `score_samples`, and keeps them in the copy's attribute `probabilities_`. Its
    kernels then draw from that table.
    """

    def fit(self, counts: Floats, outcomes: Outcomes) -> object:
        """Fit the noise to how often each of the `outcomes` was observed."""

    def sample(self, n_samples: int, random_state: int) -> Indices:
        """Return the indices of `n_samples` outcomes, drawn with replacement."""

    def score_samples(self, indices: Indices) -> Floats:
        """Return the normalized log-probability of the outcomes at `indices`."""


class Traits(NamedTuple):
    """What a noise over rows says about itself, in attributes of these names.

    A noise that lacks an attribute gets the default here.
    """

    #: The set that its rows come from.
    sample_space: SpaceName = "real"
    #: Whether its density is positive at every finite row, which then needs no check.
    is_positive: bool = False
    #: Whether it is flexible enough to overrate the rows of a small training table.
    #: Rows that judge a model built on such a noise must be kept out of its fit.
    may_overfit: bool = False


def missing_methods(noise: object) -> list[str]:
    """Return the names of the methods that `noise` lacks. Both protocols share them."""
    names = ("fit", "sample", "score_samples")
    return [name for name in names if not callable(getattr(noise, name, None))]
