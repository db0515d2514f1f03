"""The threads of one call, BLAS's among them."""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import suppress
from itertools import repeat
from typing import Any, Self, TypeVar

import numpy as np
import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that it is found below)
from joblib import cpu_count
from threadpoolctl import ThreadpoolController

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class _SingleThreadedBlas:
    """Holds BLAS at one thread while any call in the process needs that.

    The setting is global. Overlapping calls that each saved and restored it could
    leave it at one, so the first to come saves it and the last to go restores it.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders: list[int] = []
        self._libraries: list[Any] | None = None
        self._saved: list[int] | None = None

    def acquire(self) -> None:
        with self._lock:
            if self._libraries is None:
                controller = ThreadpoolController().select(user_api="blas")
                self._libraries = controller.lib_controllers
            if self._saved is None:
                self._saved = [library.num_threads for library in self._libraries]
                self._set(repeat(1))
            self._holders.append(threading.get_ident())

    def limit_new_thread(self) -> None:
        """Some builds of BLAS keep the setting for each thread."""
        with self._lock:
            if any(library.num_threads != 1 for library in self._libraries or ()):
                self._set(repeat(1))

    def release(self) -> None:
        with self._lock:
            self._holders.remove(threading.get_ident())
            self._restore_if_unused()

    def forget_other_threads(self) -> None:
        """Only the forking thread lives on in a child process."""
        self._lock = threading.Lock()
        self._holders = [
            each for each in self._holders if each == threading.get_ident()
        ]
        self._restore_if_unused()

    def _restore_if_unused(self) -> None:
        if not self._holders and self._saved is not None:
            self._set(self._saved)
            self._saved = None

    def _set(self, counts: Iterable[int]) -> None:
        for library, count in zip(self._libraries or (), counts, strict=False):
            # threadpoolctl 3.8 ignores all threads but the one that set OpenBLAS first,
            # until that claim is cleared. Ours may start and end on any thread.
            clear_claim = getattr(
                library, "clear_controlling_thread", lambda force: None
            )
            clear_claim(force=True)
            library.set_num_threads(count)
            clear_claim(force=True)


_BLAS = _SingleThreadedBlas()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_BLAS.forget_other_threads)


_this_thread = threading.local()


def checkpoint() -> None:
    """In a worker whose caller has left, as on Ctrl-C, give up the work in hand.

    Call it between the parts of work that may take more than a moment.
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
        _BLAS.acquire()
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            if self._pool is not None:
                self.closing[0] = True
                self._pool.shutdown(cancel_futures=True)
        finally:
            _BLAS.release()

    def map(
        self,
        function: Callable[[_Item], _Result],
        items: Iterable[_Item],
        *,
        is_slow: bool = False,
    ) -> list[_Result]:
        """Return ``function(item)`` for each item, in order.

        Work for one thread is done in the caller's, unless it `is_slow`: that thread
        must stay free to hear Ctrl-C.
        """
        items = list(items)
        if min(self.n_threads, len(items)) < 2 and not is_slow:
            return [function(item) for item in items]
        if self._pool is None:
            self._pool = ThreadPoolExecutor(
                self.n_threads, "sknce", _BLAS.limit_new_thread
            )
        on_error: Any = np.geterr()
        # The pool forgets a thread whose start is interrupted, and would not wait for
        # it. So no work begins until all is submitted.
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
