"""Holding BLAS at one thread while sknce works, and giving its threads back after."""

import os
import threading
from functools import cache

import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that it is found below)
from threadpoolctl import LibController, ThreadpoolController


class BlasLimit:
    """Limits BLAS to one thread for calls that may overlap in any order.

    Some builds of BLAS have one limit for the process. The first call saves that, and
    the last to end restores it. MKL and OpenMP builds have a limit for each thread,
    which each thread saves and restores for itself.
    """

    def __init__(self, libraries: list[LibController] | None = None) -> None:
        self._lock = threading.Lock()
        self._libraries = libraries
        #: The thread of each call in progress.
        self._holders: list[int] = []
        #: Limits to restore, by library and thread. None stands for the whole process.
        self._saved: dict[tuple[LibController, int | None], int] = {}

    def acquire(self) -> None:
        """Limit BLAS for the calling thread, until that thread calls `release`."""
        with self._lock:
            if self._libraries is None:
                blas = ThreadpoolController().select(user_api="blas")
                self._libraries = blas.lib_controllers
            thread = threading.get_ident()
            counts = {library: library.num_threads for library in self._libraries}
            for library, count in counts.items():
                if count != 1:
                    owner = thread if _is_per_thread(library) else None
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


@cache
def _is_per_thread(library: LibController) -> bool:
    return library.info(debugging_info=True)["thread_limit_scope"] == "current_thread"


def _set(library: LibController, count: int) -> None:
    # threadpoolctl lets only the thread that first set OpenBLAS's limit change it,
    # until that claim is cleared. Our calls may start and end on any thread.
    clear_claim = getattr(library, "clear_controlling_thread", lambda force: None)
    clear_claim(force=True)
    library.set_num_threads(count)
    clear_claim(force=True)


BLAS = BlasLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=BLAS.forget_other_threads)
