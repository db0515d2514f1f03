"""Keep the ids of an encoded corpus in a memory-mapped file.

A reusable file holds the ids; the offsets, counts and tokens; and a footer with their
sizes and a checksum. Its name holds digests of the text's path, of the text, and of
how it was read. It appears whole or not at all, so processes need no lock.
"""

import hashlib
import mmap
import os
import struct
import sys
import tempfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray

from sknce._utils.files import PathLike, check_path, write_atomically
from sknce.text._files import stamps
from sknce.text._line_corpus import LineCorpus
from sknce.text.corpus import Corpus

Index = tuple[NDArray[np.int64], NDArray[np.object_], NDArray[np.int64]]
WriteIds = Callable[[IO[bytes]], Index]

_LAYOUT = 1
_SIZES = struct.Struct("=3Q")  # The numbers of ids, offsets and counts.
_CHECKSUM_BYTES = 4
_CHUNK_BYTES = 2**20


def map_temporary(cache_dir: PathLike, write_ids: WriteIds) -> Corpus:
    """Encode into a nameless file, which is gone when the corpus is."""
    with tempfile.TemporaryFile(dir=_make_folder(cache_dir)) as file:
        offsets, tokens, counts = write_ids(file)
        return Corpus(_map_ids(file, int(offsets[-1])), offsets, tokens, counts)


def map_reusable(X: LineCorpus, cache_dir: PathLike, write_ids: WriteIds) -> Corpus:
    """Open the file that an earlier fit left for this text, or else write it."""
    folder, stamp = _make_folder(cache_dir), stamps(X.paths)
    X._check_unchanged()
    source, content, reading = _digests(X)
    path = folder / f"{source}-{content}-{reading}.ids"
    with suppress(OSError, ValueError), open(path, "rb") as cached:
        return _read(cached)

    for other in folder.glob(f"{source}-*-*.ids"):
        if not other.name.startswith(f"{source}-{content}-"):
            with suppress(OSError):
                other.unlink()
    try:
        with write_atomically(str(path), sync=False) as file:
            offsets, tokens, counts = write_ids(file)
            if stamps(X.paths) != stamp:
                raise ValueError(
                    f"{X.path!r} changed while it was being read. Fit again when it "
                    "is complete."
                )
            _append_index(file, offsets, tokens, counts)
    except PermissionError:
        # Windows cannot replace the file if a faster fit wrote it and has it open.
        with suppress(OSError, ValueError), open(path, "rb") as cached:
            return _read(cached)
        raise
    with open(path, "rb") as cached:
        return Corpus(_map_ids(cached, int(offsets[-1])), offsets, tokens, counts)


def _make_folder(cache_dir: PathLike) -> Path:
    folder = Path(check_path(cache_dir, "cache_dir"))
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"cache_dir must be a folder, got the file {str(folder)!r}.")
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _digests(X: LineCorpus) -> tuple[str, str, str]:
    """Return digests of where the text is, what it holds, and how it is read."""
    options = _LAYOUT, sys.byteorder, X.encoding, bool(X.skip_blank), X._chosen is None
    lines = b"" if X._chosen is None else X._chosen_array().tobytes()
    parts = b"%a" % (X.paths,), b"%a" % (X._fingerprints(),), b"%a" % (options,) + lines
    source, content, reading = (hashlib.sha256(x).hexdigest()[:24] for x in parts)
    return source, content, reading


def _checksum(file: IO[bytes], size: int) -> bytes:
    file.seek(0)
    checksum = 0
    for start in range(0, size, _CHUNK_BYTES):
        checksum = zlib.crc32(file.read(min(_CHUNK_BYTES, size - start)), checksum)
    return checksum.to_bytes(_CHECKSUM_BYTES, "little")


def _append_index(
    file: IO[bytes],
    offsets: NDArray[np.int64],
    tokens: NDArray[np.object_],
    counts: NDArray[np.int64],
) -> None:
    file.write(offsets.data)
    file.write(counts.data)
    file.write(" ".join(tokens).encode("utf-8", "surrogatepass"))
    file.write(_SIZES.pack(offsets[-1], len(offsets), len(counts)))
    file.write(_checksum(file, file.tell()))


def _read(file: IO[bytes]) -> Corpus:
    """Return the corpus in a file; raise ValueError if the file is damaged."""
    end = file.seek(-_SIZES.size - _CHECKSUM_BYTES, os.SEEK_END)
    n_ids, n_offsets, n_tokens = _SIZES.unpack(file.read(_SIZES.size))
    text_size = end - 4 * n_ids - 8 * (n_offsets + n_tokens)
    if text_size < 0 or _checksum(file, end + _SIZES.size) != file.read():
        raise ValueError("wrong checksum")
    file.seek(4 * n_ids)
    offsets = np.frombuffer(file.read(8 * n_offsets), dtype=np.int64).copy()
    counts = np.frombuffer(file.read(8 * n_tokens), dtype=np.int64).copy()
    tokens = file.read(text_size).decode("utf-8", "surrogatepass").split()
    ids = _map_ids(file, n_ids)
    if (
        len(tokens) != n_tokens
        or (n_offsets < 2 or offsets[0] != 0 or offsets[-1] != n_ids)
        or (offsets[1:] < offsets[:-1]).any()
        or (n_ids and ids.view(np.uint32).max() >= n_tokens)
    ):
        raise ValueError("an index out of range")
    return Corpus(ids, offsets, np.array(tokens, dtype=object), counts)


def _map_ids(file: IO[bytes], n_ids: int) -> NDArray[np.int32]:
    if n_ids == 0:
        return np.empty(0, dtype=np.int32)
    mapped = mmap.mmap(file.fileno(), 4 * n_ids, access=mmap.ACCESS_READ)
    return np.frombuffer(mapped, dtype=np.int32)
