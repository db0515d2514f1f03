"""Turn objects into JSON values and arrays, and back.

JSON's own null, booleans, numbers, strings and lists stand for themselves. Anything
else is ``{tag: content}``. Instances and arrays of objects go in a table, children
first, and are referred to by position: shared ones stay shared, and no cycle can be
written down.
"""

import math
import reprlib
from collections.abc import Callable, Iterable, KeysView, Mapping, Set
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path, PurePath
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from sknce._persistence import v1, v2
from sknce._persistence.archive import ARRAY_KINDS
from sknce._persistence.generators import describe_generator, restore_generator
from sknce._persistence.instances import GROUPS, join_instance, split_instance
from sknce._utils.fields import Check, Damaged
from sknce._utils.stored import CLASSES, FORMAT_VERSION, State, Stored

#: What the json module reads and writes. In a file from outside, it may have any form.
Json = Any


class NotStorableError(TypeError, ValueError):
    """A part of an estimator cannot be written without code."""

    def __init__(self, where: str, problem: str) -> None:
        super().__init__(where, problem)

    def __str__(self) -> str:
        where, problem = self.args
        return (
            f"Cannot save {where}: {problem}. sknce.save stores only data and the "
            "classes of sknce. Use joblib.dump(estimator, path) instead, and load that "
            "file only where you trust it."
        )


class Encoder:
    """Collects the table of objects, and the arrays by the names of their members."""

    def __init__(self) -> None:
        self.objects: list[dict[str, Json]] = []
        self.arrays: dict[str, np.ndarray] = {}
        self.checked: dict[int, Check] = {}
        # By id, each value that was encoded and its JSON. Keeping the value alive stops
        # Python from giving its id to another.
        self._shared: dict[int, tuple[object, Json]] = {}

    def add_root(self, root: object) -> None:
        """Encode an estimator or a part, which becomes the last object."""
        name = type(root).__name__
        if type(root) not in CLASSES.values() or not isinstance(root, BaseEstimator):
            raise NotStorableError(f"a {name}", "it is no estimator or part of sknce")
        try:
            self.encode(root, name)
        except RecursionError:
            raise NotStorableError(name, "it contains itself") from None

    def encode(self, value: Any, where: str) -> Json:
        """Return the JSON for a value, whose path from the root is ``where``."""
        kind = type(value)
        if value is None or kind in (bool, str):
            return value
        if kind is int:
            return value if abs(value) <= 2**53 else {"int": hex(value)}
        if kind is float:
            return value if math.isfinite(value) else {"float": str(value)}
        if kind is bytes:
            return {"bytes": value.hex()}
        if kind is range:
            return {"range": self._items([value.start, value.stop, value.step], where)}
        if isinstance(value, PurePath):
            return {"path": str(value)}
        if isinstance(value, timedelta):
            return {"timedelta": [value.days, value.seconds, value.microseconds]}
        for tag, cls in _SPELLED.items():
            if isinstance(value, cls) and value == value:  # pandas.NaT is a datetime.
                return {tag: str(value)}
        if isinstance(value, np.generic):
            return self._scalar(value, where)
        if kind is list or isinstance(value, KeysView):
            return self._items(value, where)
        if kind is tuple:
            return {"tuple": self._items(value, where)}
        if isinstance(value, Set):
            return {"set": sorted(self._items(value, where), key=repr)}
        if isinstance(value, Mapping):
            return {"dict": [self._items(x, where) for x in (value, value.values())]}
        if id(value) not in self._shared:
            self._shared[id(value)] = value, self._shareable(value, where)
        return self._shared[id(value)][1]

    def _items(self, items: Iterable[object], where: str) -> list[Json]:
        where = f"an item of {where.removeprefix('an item of ')}"
        return [x if type(x) is str else self.encode(x, where) for x in items]

    def _scalar(self, value: np.generic, where: str) -> Json:
        if value.dtype.kind in "biuf" and value.itemsize <= 8:
            return {"scalar": [value.dtype.name, self.encode(value.item(), where)]}
        if value.dtype.kind in "US":
            return self.encode(value.item(), where)
        return {"item": self.encode(np.asarray(value), where)}

    def _shareable(self, value: Any, where: str) -> Json:
        if type(value) in (np.ndarray, np.memmap) and value.dtype.kind in ARRAY_KINDS:
            name = f"arrays/{len(self.arrays)}.npy"
            self.arrays[name] = value
            return {"array": name}
        entry = self._entry(value, where)
        self.objects.append(entry)
        return {"object": len(self.objects) - 1}

    def _entry(self, value: Any, where: str) -> dict[str, Json]:
        if type(value) is np.ndarray and value.dtype.kind in "OT" and value.ndim == 1:
            items = self._items(value, where)
            is_text = value.dtype.kind == "T" and all(type(x) is str for x in items)
            return {"strings" if is_text else "items": items}
        if generator := describe_generator(value):
            return {"generator": self.encode(generator, where)}
        if type(value) not in CLASSES.values():
            raise NotStorableError(where, f"it is {_describe(value)}")
        parts = split_instance(value)
        entry: dict[str, Json] = {"class": value._schema.name}
        for part, values in parts.items():
            if values:
                entry[part] = {
                    key: self.encode(each, f"{where}.{key}")
                    for key, each in values.items()
                }
        if value._schema.pickle_only:
            raise NotStorableError(where, f"it is {_describe(value)}")
        try:  # Run the checks of loading now, so that no unreadable file is written.
            join_instance(type(value), parts, FORMAT_VERSION, self.checked)
        except Damaged as error:
            raise NotStorableError(where, f"{error}, as it is after a fit") from None
        return entry


class Decoder:
    """Builds the table of objects, checking each before anything can refer to it."""

    def __init__(self, read_array: Callable[[str], np.ndarray], version: int) -> None:
        self.read_array, self.version = read_array, version
        self.arrays: dict[str, np.ndarray] = {}
        self.objects: list[object] = []
        self.checked: dict[int, Check] = {}

    def build(self, entries: Json) -> BaseEstimator:
        """Return the last object of the table."""
        try:
            for entry in _as_list(entries):
                self.objects.append(self._object(entry))
            root = self.objects[-1] if self.objects else None
            if not isinstance(root, Stored) or not isinstance(root, BaseEstimator):
                raise Damaged("it holds no estimator")
            if self.version < FORMAT_VERSION and root.to_state():
                root._schema.check(root, {})  # A migration may edit a checked part.
        except (
            ArithmeticError,
            AttributeError,
            LookupError,
            RecursionError,
            TypeError,
            ValueError,
        ) as e:
            raise Damaged(f"object {len(self.objects)} is malformed ({e})") from None
        return root

    def decode(self, value: Json) -> Any:
        """Return the value that some JSON stands for."""
        if type(value) is list:
            return [x if type(x) is str else self.decode(x) for x in value]
        match value:
            case None | bool() | int() | float() | str():
                return value
            case {"int": str(digits)}:
                return int(digits, 16)
            case {"float": str(name)}:
                return float(name)
            case {"bytes": str(digits)}:
                return bytes.fromhex(digits)
            case {"path": str(path)}:
                return Path(path)
            case {"timedelta": [int(days), int(seconds), int(microseconds)]}:
                return timedelta(days, seconds, microseconds)
            case {"datetime": str(text)}:
                return datetime.fromisoformat(text)
            case {"date": str(text)}:
                return date.fromisoformat(text)
            case {"time": str(text)}:
                return time.fromisoformat(text)
            case {"decimal": str(text)}:
                return Decimal(text)
            case {"range": list(bounds)}:
                return range(*self.decode(bounds))
            case {"tuple": list(items)}:
                return tuple(self.decode(items))
            case {"set": list(items)}:
                return set(self.decode(items))
            case {"dict": [list(keys), list(values)]}:
                return dict(zip(self.decode(keys), self.decode(values), strict=True))
            case {"scalar": [str(dtype), item]} if dtype in _SCALARS:
                return _SCALARS[dtype](_as_number(self.decode(item)))
            case {"item": {"array": str(name)}}:
                return self._array(name)[()]
            case {"array": str(name)}:
                return self._array(name)
            case {"object": int(position)} if 0 <= position < len(self.objects):
                return self.objects[position]
        raise Damaged(f"it holds the unknown value {reprlib.repr(value)}")

    def _array(self, name: str) -> np.ndarray:
        if name not in self.arrays:
            self.arrays[name] = self.read_array(name)
        return self.arrays[name]

    def _object(self, entry: Json) -> object:
        match entry:
            case {"items": list(items)}:
                return np.fromiter(self.decode(items), dtype=object, count=len(items))
            case {"strings": list(items)} if all(type(x) is str for x in items):
                return np.array(items, dtype=_STRINGS)
            case {"generator": description}:
                return restore_generator(self.decode(description))
            case {"class": str(name)}:
                cls = _FINDERS.get(self.version, CLASSES.get)(name)
                if cls is None or cls._schema.pickle_only:
                    raise Damaged(f"it names the unknown class {name[:80]!r}")
                groups = {key: self._values(entry.get(key, {})) for key in GROUPS}
                return join_instance(cls, groups, self.version, self.checked)
        raise Damaged(f"it holds the unknown object {reprlib.repr(entry)}")

    def _values(self, values: Json) -> State:
        if type(values) is not dict:
            raise TypeError("attributes must be a JSON object")
        return {name: self.decode(value) for name, value in values.items()}


# Values that are stored as their text. A subclass comes before its base.
_SPELLED = {"datetime": datetime, "date": date, "time": time, "decimal": Decimal}
_FINDERS = {1: v1.find_class, 2: v2.find_class}
# NumPy 1 has no strings of variable width, and reads them as objects.
_STRINGS = "T" if hasattr(np.dtypes, "StringDType") else "O"
_SCALARS = {np.dtype(code).name: np.dtype(code).type for code in "?bBhHiIqQefd"}


def _as_list(value: Json) -> list[Json]:
    if type(value) is not list:
        raise Damaged("it has no list of objects")
    return value


def _as_number(value: object) -> float:
    if not isinstance(value, int | float):
        raise TypeError(f"{reprlib.repr(value)} is not a number")
    return value


def _describe(value: object) -> str:
    if callable(value) and hasattr(value, "__qualname__"):
        return f"the function {value.__qualname__}"
    return f"a {type(value).__name__} from {type(value).__module__.partition('.')[0]}"
