"""The worker threads of one call."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Self, TypeVar

import numpy as np
from joblib import cpu_count

from sknce._training.blas import BLAS

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


_this_thread = threading.local()


def checkpoint() -> None:
    """Stop a worker thread whose caller has left, as it does on Ctrl-C.

    Call it between the parts of any work that may take more than a moment.
    """
    closing = getattr(_this_thread, "closing", None)
    if closing is not None and closing[0]:
        raise CancelledError


class Workers:
    """Context in which `n_jobs` threads run no-GIL work, each with one BLAS thread."""

    def __init__(self, n_jobs: int | None = None) -> None:
        n_jobs = int(n_jobs or 1)
        self.n_threads = n_jobs if n_jobs > 0 else max(1, cpu_count() + 1 + n_jobs)
        self._pool: ThreadPoolExecutor | None = None

    def __enter__(self) -> Self:
        #: Set when the caller leaves. `checkpoint` reads it, and so may a kernel.
        self.closing = np.zeros(1, dtype=np.uint8)
        BLAS.acquire()
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            if self._pool is not None:
                self.closing[0] = True
                self._pool.shutdown(cancel_futures=True)
        finally:
            BLAS.release()

    def map(
        self,
        function: Callable[[_Item], _Result],
        items: Iterable[_Item],
        *,
        is_slow: bool = False,
    ) -> list[_Result]:
        """Return ``function(item)`` for each item, in order.

        Work that needs only one thread runs in the caller's. If it `is_slow`, it goes
        to a worker all the same, so that the caller's thread can handle Ctrl-C.
        """
        items = list(items)
        if min(self.n_threads, len(items)) < 2 and not is_slow:
            return [function(item) for item in items]
        if self._pool is None:
            self._pool = ThreadPoolExecutor(
                self.n_threads, "sknce", BLAS.limit_new_thread
            )
        on_error: Any = np.geterr()
        # If Ctrl-C interrupts the start of a thread, the pool loses track of it and
        # would leave it running. So no item begins until all have been submitted.
        submitting = threading.Lock()

        def call(item: _Item) -> _Result:
            _this_thread.closing = self.closing
            with submitting:
                checkpoint()
            with np.errstate(**on_error):  # NumPy keeps this setting per thread.
                return function(item)

        with submitting:
            try:
                futures = [self._pool.submit(call, item) for item in items]
            except BaseException:
                self.closing[0] = True
                raise
        return [_await(future) for future in futures]


def _await(future: Future[_Result]) -> _Result:
    """Wait in short spells, since a signal does not end a wait on every platform."""
    while not future.done():
        with suppress(TimeoutError):
            future.exception(timeout=0.05)
    return future.result()


def blocks(n: int, size: int) -> list[slice]:
    """Cut ``range(n)`` into slices of `size`, the last of which may be shorter."""
    return [slice(start, min(start + size, n)) for start in range(0, n, size)]
