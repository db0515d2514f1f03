"""A ZIP archive of one JSON document and .npy arrays."""

import json
import math
import sys
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import IO, Any

import numpy as np

from sknce._utils.fields import Damaged
from sknce._utils.files import write_atomically
from sknce._utils.limits import ARCHIVE_SIZE
from sknce._utils.memory import check_memory

DOCUMENT = "model.json"
ARRAY_KINDS = "biufUSMm"

_CHUNK_BYTES = 2**22
# Once parsed, each byte of JSON can take up to about this many bytes of memory.
_JSON_GROWTH = 25


def write_archive(
    path: str, document: Mapping[str, object], arrays: Mapping[str, np.ndarray]
) -> None:
    """Write the archive atomically, with no dates, so equal models give equal files."""
    text = json.dumps(document, ensure_ascii=False, allow_nan=False)
    with write_atomically(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(_member(DOCUMENT), text.encode("utf-8", "surrogatepass"))
        for name, array in arrays.items():
            is_large = array.nbytes > 2**30
            with archive.open(_member(name), "w", force_zip64=is_large) as member:
                np.lib.format.write_array(member, array, (1, 0), allow_pickle=False)


@contextmanager
def open_archive(path: str, max_size: int) -> Iterator["ArchiveReader"]:
    """Open an archive whose unpacked size is within the limit and fits in memory."""
    with open(path, "rb") as file:
        if file.peek(1).startswith(b"\x80"):
            raise Damaged("it looks like a pickle, which joblib.load opens")
        with _as_damage("the ZIP archive"):
            archive = zipfile.ZipFile(file)
        sizes = {member.filename: member.file_size for member in archive.infolist()}
        size = sum(sizes.values())
        if size > max_size:
            raise ARCHIVE_SIZE.exceeded(
                f"{path!r} unpacks to a size of {size:,} bytes, more than", max_size
            )
        check_memory(
            size + _JSON_GROWTH * sizes.get(DOCUMENT, 0),
            f"At its unpacked size, {path!r}",
            "If it is not damaged, load it where the memory limit is higher.",
        )
        yield ArchiveReader(archive)


class ArchiveReader:
    """Reads members, each to its end, so that their checksums are compared."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.archive = archive

    def read_document(self) -> Any:
        with self._open(DOCUMENT) as (member, size):
            return json.loads(member.read(size).decode("utf-8", "surrogatepass"))

    def read_array(self, name: str) -> np.ndarray:
        with self._open(name) as (member, size):
            shape, is_fortran, dtype = _read_header(member)
            n_bytes = math.prod(shape) * dtype.itemsize
            if min(shape, default=0) < 0 or n_bytes != size - member.tell():
                raise ValueError(f"its size does not fit the shape {shape}")
            data = np.empty(n_bytes, dtype=np.uint8)
            for start in range(0, n_bytes, _CHUNK_BYTES):
                part = data.data[start : start + _CHUNK_BYTES]
                part[:] = member.read(len(part))
            array = data.view(dtype).astype(dtype.newbyteorder("="), copy=False)
            if dtype.kind == "U" and (array.view(np.uint32) > sys.maxunicode).any():
                raise ValueError("it holds text that is not Unicode")
            return array.reshape(shape, order="F" if is_fortran else "C")

    @contextmanager
    def _open(self, name: str) -> Iterator[tuple[IO[bytes], int]]:
        with _as_damage(f"the member {name!r}"):
            info = self.archive.getinfo(name)
            # zipfile puts no bound on what one read of bzip2 or LZMA unpacks to.
            if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ValueError("it is neither stored nor deflated")
            with self.archive.open(info) as member:
                yield member, info.file_size


def _member(name: str) -> zipfile.ZipInfo:
    member = zipfile.ZipInfo(name)
    member.external_attr = 0o644 << 16
    return member


def _read_header(member: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    if np.lib.format.read_magic(member) != (1, 0):
        raise ValueError("it is not in version 1.0 of the .npy format")
    shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(member)
    if dtype.kind not in ARRAY_KINDS or not dtype.itemsize:
        raise ValueError(f"arrays of dtype {dtype} are not allowed")
    return shape, is_fortran, dtype


@contextmanager
def _as_damage(what: str) -> Iterator[None]:
    """Report any failure as damage: zipfile, json and NumPy raise many kinds."""
    try:
        yield
    except MemoryError:
        raise Damaged(f"{what} is too large for the memory that is left") from None
    except Exception as error:
        raise Damaged(f"{what} cannot be read ({str(error)[:200]})") from None
