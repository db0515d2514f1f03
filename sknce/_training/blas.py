"""Holding BLAS at one thread while sknce works, and giving its threads back after."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol

import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that it is found below)
from threadpoolctl import ThreadpoolController


class Library(Protocol):
    """A library with a pool of threads, as threadpoolctl presents it."""

    @property
    def num_threads(self) -> int:
        """The limit that the calling thread sees."""

    def set_num_threads(self, num_threads: int) -> object:
        """Set the limit."""


class BlasLimit:
    """Limits BLAS to one thread for calls that may overlap in any order.

    Some builds of BLAS have one limit for the process. The first call saves that, and
    the last to end restores it. MKL and OpenMP builds have a limit for each thread,
    which each thread saves and restores for itself.
    """

    def __init__(self, libraries: list[Library] | None = None) -> None:
        self._lock = threading.Lock()
        self._libraries = libraries
        self._is_per_thread: dict[Library, bool] = {}
        #: The thread of each call in progress.
        self._holders: list[int] = []
        #: Limits to restore, by library and thread. None stands for the whole process.
        self._saved: dict[tuple[Library, int | None], int] = {}

    def acquire(self) -> None:
        """Limit BLAS for the calling thread, until that thread calls `release`."""
        with self._lock:
            if self._libraries is None:
                self._libraries = _find_libraries()
            thread = threading.get_ident()
            counts = {library: library.num_threads for library in self._libraries}
            for library, count in counts.items():
                if count == 1:
                    continue
                if library not in self._is_per_thread:
                    self._is_per_thread[library] = _is_per_thread(library, count)
                owner = thread if self._is_per_thread[library] else None
                self._saved.setdefault((library, owner), count)
                _set(library, 1)
            self._holders.append(thread)

    def release(self) -> None:
        """Undo the calling thread's last `acquire`."""
        with self._lock:
            self._holders.remove(threading.get_ident())
            self._restore_unused()

    def limit_new_thread(self) -> None:
        """Limit a worker that ends before its caller does, so that nothing is saved."""
        with self._lock:
            for library in self._libraries or ():
                if library.num_threads != 1:
                    _set(library, 1)

    def forget_other_threads(self) -> None:
        """End the calls of all other threads, which do not exist after a fork."""
        thread = threading.get_ident()
        self._lock = threading.Lock()
        self._holders = [each for each in self._holders if each == thread]
        self._saved = {k: n for k, n in self._saved.items() if k[1] in (thread, None)}
        self._restore_unused()

    def _restore_unused(self) -> None:
        thread = threading.get_ident()
        for library, owner in list(self._saved):
            is_unused = not self._holders if owner is None else owner == thread
            if is_unused and thread not in self._holders:
                _set(library, self._saved.pop((library, owner)))


def _find_libraries() -> list[Library]:
    controller = ThreadpoolController()
    blas = controller.select(user_api="blas").lib_controllers
    # An OpenMP build of OpenBLAS obeys OpenMP's limit, whatever its own limit is.
    if any(getattr(each, "threading_layer", None) == "openmp" for each in blas):
        return controller.select(user_api="openmp").lib_controllers + blas
    return blas


def _is_per_thread(library: Library, count: int) -> bool:
    """Set the limit to one in another thread, and see whether this thread notices.

    The answer depends on the build, the platform and the version of threadpoolctl.
    """
    try:
        with ThreadPoolExecutor(1) as other_thread:
            other_thread.submit(_set, library, 1).result()
        return library.num_threads != 1
    except RuntimeError:  # No thread can be started, so no two calls can overlap.
        return False
    finally:
        _set(library, count)


def _set(library: Library, count: int) -> None:
    # threadpoolctl 3.8 lets only the thread that first set OpenBLAS's limit change it,
    # until that claim is cleared. Our calls may start and end on any thread.
    clear_claim = getattr(library, "clear_controlling_thread", lambda force: None)
    clear_claim(force=True)
    library.set_num_threads(count)
    clear_claim(force=True)


BLAS = BlasLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=BLAS.forget_other_threads)
