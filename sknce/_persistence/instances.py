"""Take an instance of a stored class apart, and put it together again."""

import inspect

from sklearn.base import BaseEstimator

from sknce._utils.compat import pop_settings, restore_settings
from sknce._utils.fields import Check, Damaged
from sknce._utils.stored import State, Stored, migrate

#: The groups of values that an instance has in a file.
GROUPS = ("params", "state", "extras", "settings")


def _parameter_names(cls: type) -> list[str]:
    is_estimator = issubclass(cls, BaseEstimator)
    return sorted(inspect.signature(cls).parameters) if is_estimator else []


def split_instance(instance: Stored) -> dict[str, State]:
    """Return the values of an instance, in its `GROUPS`."""
    extras = instance._other_attributes()
    params = {name: extras.pop(name) for name in _parameter_names(type(instance))}
    groups = params, instance.to_state(), extras, pop_settings(extras)
    return dict(zip(GROUPS, groups, strict=True))


def join_instance(
    cls: type[Stored], groups: dict[str, State], version: int, checked: dict[int, Check]
) -> Stored:
    """Return the instance that had these groups in some format, if it is sound."""
    name, parameters = cls._schema.name, _parameter_names(cls)
    fields, attributes = dict(groups["state"]), groups["extras"] | groups["params"]
    migrate(name, fields, attributes, version)
    if unknown := (groups["params"].keys() & attributes.keys()) - set(parameters):
        raise Damaged(f"{name} has no parameter {min(unknown)[:80]!r}")
    # Today's default could change the model, so it never stands in for a parameter.
    if missing := parameters - attributes.keys():
        raise Damaged(f"the parameter {name}.{min(missing)} should be present")
    for extra in attributes.keys() - parameters:
        if hasattr(cls, extra) or extra in cls._schema.reserved:
            raise Damaged(f"{name}.{extra} should not be set")
    instance = cls.from_state(fields, attributes, checked)
    restore_settings(instance, groups["settings"])
    return instance
