"""The state of NumPy's random generators, as plain data."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sknce._utils.fields import Damaged

_BIT_GENERATORS = {
    "MT19937": np.random.MT19937,
    "PCG64": np.random.PCG64,
    "PCG64DXSM": np.random.PCG64DXSM,
    "Philox": np.random.Philox,
    "SFC64": np.random.SFC64,
}


def describe_generator(value: object) -> dict[str, Any] | None:
    """Return the state of one of NumPy's own generators, or None."""
    state: Any = None
    if type(value) is np.random.Generator:
        state = value.bit_generator.state
    elif type(value) is np.random.RandomState:
        state = value.get_state(legacy=False)
    if state is None or state["bit_generator"] not in _BIT_GENERATORS:
        return None
    return {"kind": type(value).__name__, **state}


def restore_generator(description: Any) -> np.random.Generator | np.random.RandomState:
    """Return the generator with the state that `describe_generator` gave."""
    state = dict(description)
    kind, name = state.pop("kind"), state["bit_generator"]
    bits = _BIT_GENERATORS[name](0)
    generator: np.random.Generator | np.random.RandomState
    if kind == "RandomState":
        generator = np.random.RandomState(bits)
        generator.set_state(state)
    else:
        generator = np.random.Generator(bits)
        bits.state = state
    if not _is_usable(bits.state):
        raise Damaged(f"it holds an impossible state of the generator {name}")
    return generator


def _is_usable(state: Mapping[str, Any]) -> bool:
    """Tell whether a generator can safely draw from this state.

    NumPy does not check a position in a buffer before reading there, and some of its
    samplers never return if the generator gives only zeros.
    """
    inner = state["state"]
    match state["bit_generator"]:
        case "MT19937":
            return 0 <= inner["pos"] <= 624 and inner["key"][1:].any()
        case "Philox":
            return 0 <= state["buffer_pos"] <= 4
        case "PCG64" | "PCG64DXSM":
            return inner["inc"] % 2 == 1
    return True
