"""What the benchmark scripts share: arguments, timing, memory and the report."""

import argparse
import os
import resource
import sys
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any, TypeVar

_Result = TypeVar("_Result")


def run(description: str | None, parts: Mapping[str, Callable[[Path], None]]) -> None:
    """Run the parts named on the command line, or all, on the folder `--data`."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, required=True, help="the data folder")
    parser.add_argument("parts", nargs="*", help=f"any of: {', '.join(parts)}")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"unknown parts {sorted(unknown)}; choose from {list(parts)}")
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        if name in os.environ:
            print(
                f"{name} is set and slows BLAS; unset it to measure.", file=sys.stderr
            )
    for name in arguments.parts or parts:
        print(f"\n== {name}", flush=True)
        parts[name](arguments.data)


def timed(
    function: Callable[..., _Result], *args: Any, **kwargs: Any
) -> tuple[_Result, float]:
    """Return a call's result and its wall time in seconds."""
    start = time.perf_counter()
    result = function(*args, **kwargs)
    return result, time.perf_counter() - start


def cpu_timed(
    function: Callable[..., _Result], *args: Any, **kwargs: Any
) -> tuple[_Result, float]:
    """Return a call's result and its processor time, which other jobs hardly change."""
    start = time.process_time()
    result = function(*args, **kwargs)
    return result, time.process_time() - start


def in_new_process(
    function: Callable[..., _Result], *args: Any, **kwargs: Any
) -> _Result:
    """Return a call's result from a new process, whose peak memory is its own."""
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        return pool.submit(function, *args, **kwargs).result()


def status_megabytes(field: str) -> float:
    """Return one of Linux's measures of this process's memory."""
    status = Path("/proc/self/status").read_text()
    return int(status.split(f"{field}:")[1].split()[0]) * 1024 / 1e6


def peak_megabytes() -> float:
    """Return the most memory that this process has held so far."""
    if sys.platform == "linux":  # There getrusage starts from the parent's peak.
        return status_megabytes("VmHWM")
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def report(label: str, value: float, note: str = "") -> None:
    """Print one figure."""
    print(f"{label:<58}{value:>12.5g}  {note}", flush=True)
