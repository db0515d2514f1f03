"""The mechanism that takes stored state from one format to the next."""

import sys
from collections import defaultdict
from collections.abc import Callable, Mapping
from copy import deepcopy
from functools import cache, partial
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec

from sknce._utils.stored import CLASSES, RETIRED, Schema, State, Stored, migrate

#: Edits a fitted instance's fields, and its parameters and other attributes, in place.
Hook = Callable[[State, State], None]


class Step:
    """How the classes of one format differ from those of the next, by stored name.

    Moving or renaming a class or an attribute needs no entry. A user's subclass of an
    abstract base has the stored name None.
    """

    def __init__(self) -> None:
        #: Each with the value that reproduces the behaviour of the older format.
        self.new_parameters: dict[str | None, State] = defaultdict(dict)
        #: Each with its value in a fitted instance of the older format.
        self.new_fields: dict[str | None, State] = defaultdict(dict)
        #: They are removed last, so that a hook can still read them.
        self.dropped_parameters: dict[str | None, list[str]] = defaultdict(list)
        self.hooks: dict[str | None, list[Hook]] = defaultdict(list)
        #: Like `hooks`, but they run first, and on unfitted instances too.
        self.parameter_hooks: dict[str | None, list[Hook]] = defaultdict(list)

    def reshapes(self, *names: str | None, unfitted: bool = False) -> Callable:
        """Register a `Hook` for the fitted instances of some classes, or for all.

        Parts are already today's objects. A part whose class was retired is a `Record`,
        for the hook to replace. The fields themselves are only checked afterwards.
        """

        def register(hook: Hook) -> Hook:
            for name in names:
                (self.parameter_hooks if unfitted else self.hooks)[name].append(hook)
            return hook

        return register

    def __call__(self, name: str | None, fields: State, attributes: State) -> None:
        """Bring one instance to the next format, in place."""
        attributes.update(deepcopy(self.new_parameters.get(name, {})) | attributes)
        for hook in self.parameter_hooks.get(name, ()):
            hook(fields, attributes)
        if fields:
            fields.update(deepcopy(self.new_fields.get(name, {})))
            for hook in self.hooks.get(name, ()):
                hook(fields, attributes)
        for parameter in self.dropped_parameters.get(name, ()):
            attributes.pop(parameter, None)


class Record(Stored):
    """Stands in for an instance of a retired class. Its fields are its attributes."""

    def _set_state(self, fields: State, attributes: State) -> None:
        vars(self).update(attributes | fields)


@cache
def record_class(name: str) -> type[Stored]:
    """Return the stand-in for the class that had this stored name."""
    schema = Schema(None)
    cls = type(name, (Record,), {"_schema": schema})
    schema.name = name  # Set afterwards, so that the stand-in is not registered.
    return cls


def retire(*names: str) -> None:
    """Let older files name classes that no longer exist."""
    RETIRED.update({name: record_class(name) for name in names})


def build(name: str, fields: State, version: int) -> Stored:
    """Return today's instance for the fields that a class had in an older format."""
    attributes: State = {}
    migrate(name, fields, attributes, version)
    return (CLASSES.get(name) or record_class(name)).from_state(fields, attributes)


_OLD_PATHS: dict[str, dict[str, Callable[[], object]]] = defaultdict(dict)


def register_paths(finders: Mapping[str, Callable[[], object]]) -> None:
    """Let pickle find objects at paths that they no longer have, below ``sknce``."""
    for path, find in finders.items():
        module, _, attribute = f"sknce.{path}".rpartition(".")
        _OLD_PATHS[module][attribute] = find
        try:
            import_module(module)
        except ModuleNotFoundError:
            sys.modules[module] = module_from_spec(ModuleSpec(module, None))
        # Python asks a module's __getattr__ for the names that the module lacks.
        vars(sys.modules[module])["__getattr__"] = partial(_find, module)


def _find(module: str, attribute: str) -> object:
    if attribute not in _OLD_PATHS[module]:
        raise AttributeError(f"module {module!r} has no attribute {attribute!r}")
    return _OLD_PATHS[module][attribute]()
