"""Refusing an allocation that cannot succeed, before it is tried."""

import os
import sys
from contextlib import suppress
from pathlib import Path

_CONTAINER_LIMITS = (
    "/sys/fs/cgroup/memory.max",
    "/sys/fs/cgroup/memory/memory.limit_in_bytes",
)
# Allocations of up to this many bytes are not worth looking up the limit for.
_ALWAYS_FITS = 2**26
_WHEN_UNKNOWN = 2**40


class TooLargeError(MemoryError, ValueError):
    """The arguments ask for more memory than this process can have."""


def memory_limit() -> int:
    """Return the most bytes that this process could hold."""
    if sys.platform == "win32":
        # Windows raises MemoryError for too large an allocation, where Linux may grant
        # it and kill the process later. So no exact limit is needed there.
        return _WHEN_UNKNOWN
    import resource

    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA):
        soft, _ = resource.getrlimit(kind)
        if soft != resource.RLIM_INFINITY:
            limits.append(soft)
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limits)


def check_memory(n_bytes: float, what: str, fix: str) -> None:
    """Raise if `what`, of `n_bytes`, cannot fit in memory. `fix` is a sentence."""
    if n_bytes > _ALWAYS_FITS and n_bytes > (limit := memory_limit()):
        raise TooLargeError(
            f"{what} would take {n_bytes / 1e9:,.1f} GB of memory, and this process "
            f"can have {limit / 1e9:,.1f} GB. {fix}"
        )
