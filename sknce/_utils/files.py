"""Opening files: reading through compression, and writing all or nothing."""

import bz2
import gzip
import lzma
import os
import re
import secrets
import shutil
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from types import ModuleType
from typing import IO

PathLike = str | os.PathLike[str]

# The first bytes of each kind of compressed file, and the module that reads it, if any.
_COMPRESSIONS: dict[str, tuple[bytes, ModuleType | None]] = {
    "gzip": (rb"\x1f\x8b\x08", gzip),
    "bz2": (rb"BZh[1-9](1AY&SY|\x17rE8P\x90)", bz2),
    "xz": (rb"\xfd7zXZ\x00", lzma),
    "zip": (rb"PK\x03\x04", None),
    "Zstandard": (rb"\(\xb5/\xfd", None),
}


def check_path(path: object, name: str = "path") -> str:
    """Return a path as a string, with a leading ``~`` expanded."""
    if not isinstance(path, str | bytes | os.PathLike):
        raise TypeError(
            f"{name} must be a str or a pathlib.Path, got {type(path).__name__}."
        )
    return os.path.expanduser(os.fsdecode(path))


@contextmanager
def open_decompressed(path: str) -> Iterator[IO[bytes]]:
    """Open a file for reading, unpacking it if its first bytes say so."""
    with open(path, "rb") as file:
        head = file.peek(10)
        matches = (
            (name, module)
            for name, (magic, module) in _COMPRESSIONS.items()
            if re.match(magic, head)
        )
        name, module = next(matches, (None, None))
        if name is None:
            yield file
            return
        if module is None:
            raise ValueError(
                f"{path!r} is a {name} file. Unpack it first: only gzip, bz2 and xz "
                "are read directly."
            )
        try:
            with module.open(file) as unpacked:
                yield unpacked
        except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
            if getattr(error, "errno", None) is not None:  # The disk failed.
                raise
            raise ValueError(
                f"The {name} file {path!r} is damaged or cut short ({error}). Copy or "
                "compress it again."
            ) from error


def compress_by_name(
    file: IO[bytes], path: str
) -> AbstractContextManager[IO[bytes] | gzip.GzipFile]:
    """Wrap a file open for writing in the compression that its name calls for."""
    suffix = os.path.splitext(path)[1].lower()
    if suffix == ".gz":
        return gzip.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0)
    if suffix == ".bz2":
        return bz2.open(file, "wb")
    if suffix == ".xz":
        return lzma.open(file, "wb", preset=1)
    return nullcontext(file)


@contextmanager
def write_atomically(path: str, *, sync: bool = True) -> Iterator[IO[bytes]]:
    """Give a file that replaces ``path`` whole, if the block ends without an error.

    With ``sync``, the data reaches the disk before the file is renamed, so a power cut
    also leaves either the old file or the new one.
    """
    target = os.path.realpath(path)
    if os.path.isdir(target):
        raise IsADirectoryError(f"{path!r} is a folder. Give the name of a file.")
    if os.path.exists(target) and not os.path.isfile(target):
        raise ValueError(f"{path!r} is a device or a pipe. Give the name of a file.")
    if os.path.exists(target) and not os.access(target, os.W_OK):
        raise PermissionError(f"{path!r} is read-only. Give another name.")
    temporary = os.path.join(
        os.path.dirname(target), f".sknce-{secrets.token_hex(8)}.tmp"
    )
    try:
        with open(temporary, "xb+") as file:
            with suppress(OSError):
                shutil.copymode(target, temporary)
            yield file
            if sync:
                file.flush()
                os.fsync(file.fileno())
        _replace(temporary, target, path)
    except OSError as error:
        if error.filename == temporary:
            raise OSError(error.errno, error.strerror, path) from None
        raise
    finally:
        with suppress(OSError):
            os.unlink(temporary)


def _replace(temporary: str, target: str, path: str) -> None:
    try:
        os.replace(temporary, target)
    except PermissionError as error:
        raise PermissionError(
            error.errno,
            f"Cannot replace {path!r} ({error.strerror}). On Windows, close any "
            "program that has it open; or give another name.",
        ) from None
