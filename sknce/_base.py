"""What every estimator does the same way."""

from collections.abc import Callable
from functools import wraps
from typing import ClassVar, Self, TypeVar, cast

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from sknce._utils import fields
from sknce._utils.stored import Schema, Stored

_Method = TypeVar("_Method", bound=Callable[..., object])

# For the error of set_params: the object that a name, such as noise="auto", stands for.
_OBJECT_FOR_NAME = {
    ("noise", "unigram"): "sknce.noise.UnigramNoise()",
    ("noise", "flattened"): "sknce.noise.UnigramNoise(exponent=0.75)",
    ("noise", "uniform"): (
        "sknce.noise.UnigramNoise(exponent=0) for tokens and classes, or "
        "sknce.noise.UniformNoise() for a density"
    ),
    ("noise", "gaussian"): "sknce.noise.GaussianNoise()",
    ("noise", "mixture"): "sknce.noise.MixtureNoise()",
    ("noise", "auto"): "sknce.noise.MixtureNoise(warp=True)",
    ("energy", "auto"): "sknce.energy.AutoregressiveEnergy()",
    ("energy", "autoregressive"): "sknce.energy.AutoregressiveEnergy()",
    ("noise", "autoregressive"): "sknce.energy.AutoregressiveNoise()",
    ("energy", "mlp"): "sknce.energy.MLPEnergy()",
    ("energy", "gaussian"): "sknce.energy.GaussianEnergy()",
    ("energy", "ica"): "sknce.energy.ICAEnergy()",
}


class BaseNCE(Stored, BaseEstimator):
    """Base of the estimators, whose parts may be given as names or as objects."""

    def set_params(self, **params: object) -> Self:
        """Set the parameters of this estimator.

        Parameters
        ----------
        **params : dict
            Estimator parameters. A nested one, such as ``noise__exponent``, needs
            the part to be an object and not a name.

        Returns
        -------
        self : object
            The estimator.
        """
        for key in params:
            part, nested, _ = key.partition("__")
            name = params.get(part, getattr(self, part, None))
            if nested and isinstance(name, str):
                example = _OBJECT_FOR_NAME.get((part, name), "an object")
                raise ValueError(
                    f"Cannot set {key}: {part}={name!r} is a name, which has no "
                    f"parameters. Pass {part}={example}."
                )
        return super().set_params(**params)


class BaseTextNCE(BaseNCE):
    """Base of the estimators whose input is a corpus."""

    _schema = Schema(
        None, derived=["vocabulary_"], tokens_=fields.array(np.object_, "n_outcomes")
    )

    tokens_: NDArray[np.object_]

    # With metadata routing, Pipeline.score passes sample_weight even when it is None,
    # and fails unless the last step declares that argument.
    __metadata_request__score: ClassVar = {"sample_weight": None}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.two_d_array = False
        return tags

    def _check_state(self, check: fields.Check) -> None:
        types = set(map(type, self.tokens_))
        check.require(types <= {str, int}, "tokens_", "str or int")
        check.require(
            len(set(self.tokens_)) == len(self.tokens_), "tokens_", "distinct"
        )

    def _derive(self) -> None:
        if hasattr(self, "tokens_"):
            self.vocabulary_ = {token: row for row, token in enumerate(self.tokens_)}


def atomic_fit(method: _Method) -> _Method:
    """Put the estimator's attributes back if `method` fails or is interrupted.

    Only the attributes are saved, not what they refer to, so the method must copy a
    fitted array or object before it changes it.
    """

    @wraps(method)
    def wrapper(self: BaseEstimator, *args: object, **kwargs: object) -> object:
        before = dict(vars(self))
        try:
            return method(self, *args, **kwargs)
        except BaseException:
            self.__dict__ = before
            raise

    return cast(_Method, wrapper)


def clear_fitted(estimator: BaseEstimator) -> None:
    """Delete the public attributes of an earlier fit."""
    for name in list(vars(estimator)):
        if name.endswith("_") and not name.startswith("_"):
            delattr(estimator, name)
