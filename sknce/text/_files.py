"""The files of a corpus: finding them, and noticing when they change."""

import hashlib
import os
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Generic, TypeVar

from sknce._utils.files import PathLike, check_path

#: The size of a file and a digest of its bytes.
Fingerprint = tuple[int, str]

_Value = TypeVar("_Value")
_CHUNK_BYTES = 2**20
_COARSEST_CLOCK = 2.0  # Some file systems record times only to this many seconds.


def list_files(path: PathLike | Iterable[PathLike]) -> tuple[str, ...]:
    """Return the absolute paths of a file, a folder's files, or a list of either."""
    if isinstance(path, str | bytes | os.PathLike) or not isinstance(path, Iterable):
        found = _files_under(Path.cwd() / check_path(path))
    else:
        found = [file for each in path for file in list_files(check_path(each))]
    if not found:
        raise ValueError(f"There are no files in {path!r}. Give at least one.")
    return tuple(found)


def _files_under(path: Path) -> list[str]:
    if not path.is_dir():
        return [str(path)]
    names = sorted(name for name in os.listdir(path) if not name.startswith("."))
    return [file for name in names for file in _files_under(path / name)]


def stamps(paths: Sequence[str]) -> list[tuple[int, int, float, float]]:
    """Return numbers that change when one of the files does."""
    return [(s.st_ino, s.st_size, s.st_mtime, s.st_ctime) for s in map(os.stat, paths)]


def fingerprint(path: str, size: int | None = None) -> Fingerprint:
    """Return the fingerprint of a file, or of its first `size` bytes."""
    size = os.path.getsize(path) if size is None else size
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        for start in range(0, size, _CHUNK_BYTES):
            digest.update(file.read(min(_CHUNK_BYTES, size - start)))
    return size, digest.hexdigest()[:24]


def has_only_gained_lines(path: str, old: Fingerprint) -> bool:
    """Tell whether a file still starts with the whole lines that it once held."""
    with open(path, "rb") as file:
        file.seek(max(old[0] - 1, 0))
        return file.read(1) == b"\n" and fingerprint(path, old[0]) == old


class Remembered(Generic[_Value]):
    """A value that is computed from some files, and kept until one of them changes."""

    def __init__(self, paths: Sequence[str]) -> None:
        self._paths = paths
        self._kept: tuple[object, _Value] | None = None

    def get(self, compute: Callable[[], _Value]) -> _Value:
        """Return the kept value, or else that of `compute`."""
        now = stamps(self._paths)
        if self._kept is not None and self._kept[0] == now:
            return self._kept[1]
        # A file that was just written could change again and keep its time stamp.
        age = min(abs(time.time() - max(stamp[2:])) for stamp in now)
        value = compute()
        self._kept = (now, value) if age > _COARSEST_CLOCK else None
        return value
