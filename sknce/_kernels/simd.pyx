"""The vector level at which all kernels run."""

import os

cdef extern from "levels.h":
    bint SKNCE_BASE_IS_NEON
    int highest_level()

cdef int _level = highest_level()


cdef int level() noexcept nogil:
    return _level


def supported_levels():
    """Return the names of the levels this processor runs, slowest first."""
    base = "neon" if SKNCE_BASE_IS_NEON else "portable"
    return (base, "avx2", "avx512")[:highest_level() + 1]


def get_level():
    """Return the name of the level in use."""
    return supported_levels()[_level]


def set_level(name):
    """Run all kernels at the named level from now on."""
    global _level
    supported = supported_levels()
    if name != "portable" and name not in supported:
        raise ValueError(
            f"SKNCE_SIMD={name!r} is not a vector level of this processor and build. "
            f"Unset it, or use one of {', '.join(supported)}."
        )
    _level = 0 if name == "portable" else supported.index(name)


if os.environ.get("SKNCE_SIMD"):
    set_level(os.environ["SKNCE_SIMD"].lower())
