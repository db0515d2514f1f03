"""Making a scoring function take sample weights as scikit-learn's own scorers do."""

from collections.abc import Callable
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.utils.metadata_routing import MetadataRequest

from sknce._tables.checking import check_weights
from sknce._utils.compat import declare_weighted
from sknce._utils.typing import Floats

_Function = TypeVar("_Function", bound=Callable[..., float])


class Scorer:
    """A function of ``(estimator, X, y, *, sample_weight)`` that requests metadata."""

    def __init__(self, function: Callable[..., float], name: str) -> None:
        self._function, self._name = function, name
        self._weight_request: bool | str | None = None
        declare_weighted(self)

    def __call__(
        self,
        estimator: Any,
        X: Any,
        y: Any = None,
        *,
        sample_weight: ArrayLike | None = None,
    ) -> float:
        return self._function(estimator, X, y, sample_weight=sample_weight)

    def __repr__(self) -> str:
        return self._name

    def set_score_request(self, *, sample_weight: bool | str | None) -> Self:
        """Say whether to route `sample_weight` here, or under which other name."""
        if not get_config()["enable_metadata_routing"]:
            raise RuntimeError(
                "set_score_request needs metadata routing. Turn that on with "
                "sklearn.set_config(enable_metadata_routing=True)."
            )
        self._weight_request = sample_weight
        self.get_metadata_routing()  # Refuses an invalid request now.
        return self

    def get_metadata_routing(self) -> MetadataRequest:
        """Return what this scorer requests."""
        request = MetadataRequest(owner=self._name)
        request.score.add_request(param="sample_weight", alias=self._weight_request)
        return request


def routable(function: _Function) -> _Function:
    """Give a public scoring function the methods of a `Scorer`.

    All callers share the function, so its `set_score_request` returns a new scorer.
    """

    def new() -> Scorer:
        return Scorer(function, function.__name__)

    vars(function).update(
        get_metadata_routing=lambda: new().get_metadata_routing(),
        set_score_request=lambda **requests: new().set_score_request(**requests),
    )
    declare_weighted(function)
    return function


def weighted_mean(values: Floats, sample_weight: ArrayLike | None) -> float:
    """Return the mean. A value of weight zero is left out, even if it is infinite."""
    weights = check_weights(sample_weight, len(values))
    if weights is None:
        return float(values.mean())
    rows = weights > 0
    return float(np.average(values[rows], weights=weights[rows] / weights.max()))
