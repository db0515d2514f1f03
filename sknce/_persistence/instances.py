"""Take an instance of a listed class apart, and put it together again."""

from typing import Any

from sklearn.base import BaseEstimator

from sknce._persistence import layouts  # noqa: F401  (It fills the list of classes.)
from sknce._persistence.fields import BY_NAME, Checker, Damaged
from sknce._utils.compat import pop_settings, restore_settings


def split_instance(instance: Any) -> dict[str, dict[str, Any]]:
    """Return the constructor's params, the fitted state and scikit-learn's settings."""
    params = {}
    if isinstance(instance, BaseEstimator):
        params = instance.get_params(deep=False)
    state = {key: value for key, value in vars(instance).items() if key not in params}
    state.pop("vocabulary_", None)  # It follows from tokens_.
    return {"params": params, "state": state, "settings": pop_settings(state)}


def join_instance(
    name: str,
    checker: Checker,
    params: dict[str, Any],
    state: dict[str, Any],
    settings: dict[str, Any],
) -> Any:
    """Return an instance of the class stored as ``name``, if its state is sound."""
    if name not in BY_NAME:
        raise Damaged(f"it names the unknown class {name[:80]!r}")
    cls = BY_NAME[name].cls
    is_estimator = issubclass(cls, BaseEstimator)
    # The constructor supplies the parameters that were added after the file was made.
    instance = cls(**params) if is_estimator else object.__new__(cls)
    for attribute in state:
        if hasattr(cls, attribute) or attribute in vars(instance):
            raise Damaged(f"{name}.{attribute} should not be set")
    vars(instance).update(state)
    if state or not is_estimator:
        fields = checker.check(instance)
        if "tokens_" in fields.seen:
            tokens = instance.tokens_
            instance.vocabulary_ = dict(zip(tokens, range(len(tokens)), strict=True))
    restore_settings(instance, settings)
    return instance
