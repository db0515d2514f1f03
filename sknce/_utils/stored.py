"""The base of every class whose instances are saved or pickled.

A class declares its fitted attributes in a `Schema`. Files and pickles hold the names
of the schema, never those of Python modules, classes or private attributes, so all of
those can be renamed.
"""

from collections.abc import Callable, Collection
from typing import Any, ClassVar, Self

import numpy as np

from sknce._utils.fields import Check, Damaged, Field, array
from sknce._utils.release import __version__

#: Values by name: of an instance's fields, or of its other attributes.
State = dict[str, Any]

#: Raise this, and add a migration, when a released schema or constructor changes.
FORMAT_VERSION = 3
#: The step from each older format to the next, which sknce._persistence supplies. It
#: gets a stored name, the fields and the other attributes, and edits those in place.
MIGRATIONS: dict[int, Callable[[str | None, State, State], None]] = {}
#: The stored classes, by stored name.
CLASSES: dict[str, type["Stored"]] = {}
#: Stand-ins for the classes that only older formats have, likewise.
RETIRED: dict[str, type["Stored"]] = {}

# The key under which a pickled state holds its format version and its fields.
_PICKLED = "_sknce_fields"


class Schema:
    """A class's name in files, and its fields, in addition to those that it inherits.

    Each keyword is a field's name in files. Its value is a `Field`, or the shape of a
    float64 array. The name of an abstract base is None. `derived` lists attributes that
    are not stored, because `Stored._derive` makes them. A class that holds code or
    other libraries' objects is `pickle_only`, and its fields are never checked.
    """

    def __init__(
        self,
        name: str | None,
        /,
        *,
        derived: Collection[str] = (),
        pickle_only: bool = False,
        **fields: Field | str,
    ) -> None:
        self.name, self.derived, self.pickle_only = name, set(derived), pickle_only
        self.fields = {
            key: array(np.float64, field) if isinstance(field, str) else field
            for key, field in fields.items()
        }

    def __set_name__(self, owner: type["Stored"], _: str) -> None:
        for base in owner.__mro__[1:]:
            if inherited := vars(base).get("_schema"):
                self.fields = inherited.fields | self.fields
                self.derived |= inherited.derived
        #: The attribute that holds each field.
        self.attributes = {key: x.attribute or key for key, x in self.fields.items()}
        self.reserved = {*self.attributes.values(), *self.derived}
        if self.name is not None:
            CLASSES[self.name] = owner

    def check(self, instance: "Stored", checked: dict[int, Check]) -> Check:
        """Raise `Damaged` unless the instance and its parts are fitted and sound."""
        if id(instance) not in checked:
            check, state = Check(instance, checked), instance.to_state()
            for name, field in self.fields.items():
                if name not in state:
                    check.require(field.is_optional, name, "present")
                elif state[name] is not None or not field.allows_none:
                    field.verify(check, name, state[name])
            instance._check_state(check)
            checked[id(instance)] = check
        return checked[id(instance)]


class Stored:
    """Saves and pickles through a schema. Among bases, it precedes BaseEstimator."""

    _schema: ClassVar[Schema] = Schema(None)

    def to_state(self) -> State:
        """Return the fitted fields, by their names in files.

        :meta private:
        """
        values = vars(self)
        return {
            key: values[x] for key, x in self._schema.attributes.items() if x in values
        }

    @classmethod
    def from_state(
        cls,
        fields: State,
        attributes: State | None = None,
        checked: dict[int, Check] | None = None,
    ) -> Self:
        """Return an instance with these fields and other attributes, if it is sound.

        :meta private:
        """
        instance = cls.__new__(cls)
        instance._set_state(fields, attributes or {})
        if fields or not hasattr(cls, "get_params"):  # An estimator may be unfitted.
            cls._schema.check(instance, {} if checked is None else checked)
        instance._derive()
        return instance

    def _check_state(self, check: Check) -> None:
        """Check the fields against each other, after each has passed its own check."""

    def _derive(self) -> None:
        """Make the derived attributes. The instance may be unfitted or half fitted."""

    def _other_attributes(self) -> State:
        """Return what the schema does not cover: parameters, and a user's additions."""
        return {
            key: x for key, x in vars(self).items() if key not in self._schema.reserved
        }

    def _set_state(self, fields: State, attributes: State) -> None:
        names = self._schema.attributes
        if unknown := fields.keys() - names:
            raise Damaged(f"{self._schema.name} has no field {min(unknown)[:80]!r}")
        vars(self).update(attributes)
        vars(self).update({names[key]: value for key, value in fields.items()})

    def __getstate__(self) -> State:
        return dict(vars(self))

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        cls, name = type(self), self._schema.name
        hooks = cls.__getstate__, cls.__setstate__
        if hooks == (Stored.__getstate__, Stored.__setstate__):
            state, fields = self._other_attributes(), self.to_state()
        else:  # A subclass with its own hooks expects to see plain attributes.
            state, fields = self.__getstate__(), {}
        if isinstance(state, dict):
            state = {**state, _PICKLED: (FORMAT_VERSION, fields)}
        return blank, (name if CLASSES.get(name or "") is cls else cls,), state

    def __setstate__(self, state: State) -> None:
        attributes = dict(state)
        if _PICKLED in attributes:
            version, fields = attributes.pop(_PICKLED)
        else:
            version, fields, attributes = 1, attributes, {}
        check_version(version, f"This pickled {type(self).__name__}")
        migrate(self._schema.name, fields, attributes, version)
        self._set_state(fields, attributes)
        self._derive()


def blank(cls: str | type[Stored]) -> Stored:
    """Return an empty instance of a class, or of the class with a stored name.

    Pickles name this function, so it must stay in this module.
    """
    if isinstance(cls, str):
        if cls not in CLASSES and cls not in RETIRED:
            raise ValueError(f"sknce {__version__} has no {cls}. Upgrade sknce.")
        cls = CLASSES.get(cls) or RETIRED[cls]
    return cls.__new__(cls)


def check_version(version: int, what: str) -> None:
    """Raise if a later release wrote `what`, in a format that is not known here."""
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{what} has format version {version}, which is newer than sknce "
            f"{__version__} reads (up to {FORMAT_VERSION}). Upgrade sknce to open it."
        )


def migrate(name: str | None, fields: State, attributes: State, version: int) -> None:
    """Bring the state of one instance from an older format to today's, in place."""
    for old in range(version, FORMAT_VERSION):
        MIGRATIONS[old](name, fields, attributes)
