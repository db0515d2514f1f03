"""Text files as a lazy sequence of documents."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sknce._utils import fields
from sknce._utils.files import PathLike
from sknce._utils.limits import LINE_LENGTH
from sknce._utils.stored import Schema, State, Stored
from sknce._utils.validation import check_flag
from sknce.text._files import (
    Fingerprint,
    Remembered,
    fingerprint,
    has_only_gained_lines,
    list_files,
    stamps,
)
from sknce.text.decoding import BLOCK_SIZE, Block, check_encoding, read_blocks

Lines = range | NDArray[np.integer]


class LineCorpus(Stored):
    """Text files with one document on each line, read only when they are needed.

    Indexing with a slice, an index array or a boolean mask gives another lazy
    corpus, so cross-validation splits a file without loading it. A corpus pickles
    as its paths and line numbers. Iterating, or indexing with one integer, gives
    lines as strings without their line ends. A whole corpus follows changes to its
    files, while a part raises an error once they have been rewritten.

    Only LF, CRLF and CR end a line. Files compressed with gzip, bz2 or xz are
    recognized by their content.

    Parameters
    ----------
    path : str, path-like or list of them
        A file, a folder, or several. A folder stands for the files now in it and in its
        subfolders, sorted by name, except those whose names start with a dot.
    encoding : str, default=None
        The file's encoding. None is UTF-8, or what a byte-order mark says.
    skip_blank : bool, default=False
        Whether to leave out lines that hold only white space. Otherwise they are
        empty documents, so that documents stay aligned with their labels.
    max_line_length : int, default=None
        The longest line to accept, in bytes of UTF-8. None is 256 MiB, or the
        environment variable ``SKNCE_MAX_LINE_LENGTH``.

    Attributes
    ----------
    paths : tuple of str
        The absolute path of each file, in the order of reading.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from sknce.text import LineCorpus
    >>> folder = tempfile.TemporaryDirectory()
    >>> path = pathlib.Path(folder.name, "pets.txt")
    >>> _ = path.write_text("the cat sat\\n\\nthe dog ran\\nthe end\\n")
    >>> corpus = LineCorpus(path, skip_blank=True)
    >>> len(corpus)
    3
    >>> list(corpus[[2, 0]])
    ['the end', 'the cat sat']
    >>> folder.cleanup()
    """

    _schema = Schema(
        "LineCorpus",
        pickle_only=True,
        derived=["_scan"],
        paths=fields.of(tuple),
        content=fields.of(list).optional().at("_content"),
        taken_from=fields.of(list).or_none().at("_taken_from"),
        chosen=fields.of(range, np.ndarray).or_none().at("_chosen"),
    )

    def __init__(
        self,
        path: PathLike | Iterable[PathLike],
        *,
        encoding: str | None = None,
        skip_blank: bool = False,
        max_line_length: int | None = None,
    ) -> None:
        self.paths = list_files(path)
        self.encoding = encoding
        self.skip_blank = skip_blank
        self.max_line_length = max_line_length
        if encoding is not None:
            check_encoding(encoding)
        check_flag("skip_blank", skip_blank)
        LINE_LENGTH.get(max_line_length)
        stamps(self.paths)  # A missing file is reported now, and not in a later fit.
        # The 0-based numbers of the chosen lines; None follows the whole files.
        self._chosen: Lines | None = None
        # What the files held when the lines were chosen.
        self._taken_from: list[Fingerprint] | None = None
        self._derive()

    @property
    def path(self) -> str | list[str]:
        """The absolute path of the file, or a list of them if there are several."""
        return self.paths[0] if len(self.paths) == 1 else list(self.paths)

    @property
    def shape(self) -> tuple[int]:
        """The number of documents, as a tuple of one."""
        return (len(self),)

    def __len__(self) -> int:
        return len(self._lines())

    def __iter__(self) -> Iterator[str]:
        for line in _split_lines(self._blocks()):
            text = line.decode()
            if not self.skip_blank or text.strip():
                yield text

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, tuple):
            if len(key) not in (1, 2) or key[-1] is not Ellipsis:
                raise IndexError(
                    f"A LineCorpus has one dimension, got the index {key!r}. Use "
                    "corpus[indices] or corpus[indices, ...]."
                )
            key = key[0]
        if isinstance(key, int | np.integer) and not isinstance(key, bool):
            (document,) = self[[key]]
            return document
        part = object.__new__(type(self))
        vars(part).update(vars(self))
        part._chosen = _take(self._lines(), slice(None) if key is Ellipsis else key)
        part._taken_from = self._taken_from or self._fingerprints()
        return part

    def to_state(self) -> State:
        """Return the fields to pickle.

        :meta private:
        """
        state = {**super().to_state(), "content": []}
        # joblib hashes the pickle, so its caches must see a change of content in it.
        with suppress(OSError):
            state["content"] = self._fingerprints()
        return state

    def _derive(self) -> None:
        self._scan: Remembered[Lines] = Remembered(self.paths)
        self._content: Remembered[list[Fingerprint]] = Remembered(self.paths)

    def __repr__(self) -> str:
        options = {"encoding": self.encoding, "skip_blank": self.skip_blank}
        shown = "".join(f", {key}={value!r}" for key, value in options.items() if value)
        part = "" if self._chosen is None else f"[<{len(self._chosen)} lines>]"
        path = repr(self.path) if len(self.paths) < 4 else f"<{len(self.paths)} files>"
        return f"LineCorpus({path}{shown}){part}"

    def _fingerprints(self) -> list[Fingerprint]:
        return self._content.get(lambda: [fingerprint(path) for path in self.paths])

    def _check_unchanged(self) -> None:
        """Raise if the chosen line numbers may now stand for other lines."""
        if self._taken_from is None:
            return
        files = zip(self.paths, self._taken_from, self._fingerprints(), strict=True)
        for number, (path, old, new) in enumerate(files, 1):
            is_last = number == len(self.paths)
            if old != new and not (is_last and has_only_gained_lines(path, old)):
                raise ValueError(
                    f"{path!r} has changed since this part was taken from it. Index a "
                    "new LineCorpus of the file."
                )

    def _lines(self) -> Lines:
        """Return each document's line number, counted through all the files."""
        if self._chosen is not None:
            return self._chosen
        return self._scan.get(self._scan_lines)

    def _chosen_array(self) -> NDArray[np.int64]:
        lines = self._lines()
        if isinstance(lines, range):
            return np.arange(lines.start, lines.stop, lines.step, dtype=np.int64)
        return lines.astype(np.int64)

    def _name_line(self, position: int) -> str:
        """Say in which file, and where in it, a line of ``_blocks`` is."""
        line = position if self._chosen is None else int(self._chosen[position])
        for path in self.paths[:-1]:
            n_lines = sum(len(block.line_ends) for block in self._read([path]))
            if line < n_lines:
                return f"line {line + 1} of {path!r}"
            line -= n_lines
        return f"line {line + 1} of {self.paths[-1]!r}"

    def _scan_lines(self) -> Lines:
        if not self.skip_blank:
            return range(sum(len(block.line_ends) for block in self._read(self.paths)))
        lines = _split_lines(self._blocks())
        has_text = (bool(x.decode().strip()) for x in lines)
        return np.flatnonzero(np.fromiter(has_text, dtype=bool))

    def _read(self, paths: Iterable[str]) -> Iterator[Block]:
        limit, n_lines = LINE_LENGTH.get(self.max_line_length), 0
        for path in paths:
            for block in read_blocks(path, self.encoding, limit):
                yield block._replace(first_line=n_lines)
                n_lines += len(block.line_ends)

    def _blocks(self) -> Iterator[bytes]:
        """Yield the chosen lines, blank or not, as UTF-8 cut between characters."""
        if self._chosen is None:
            return (block.data for block in self._read(self.paths))
        self._check_unchanged()
        lines = self._chosen_array()
        if (np.diff(lines) > 0).all():
            return self._filter(lines)
        return self._reorder(lines)

    def _filter(self, lines: NDArray[np.int64]) -> Iterator[bytes]:
        """Yield the lines with these rising numbers, in one pass over the file."""
        if not len(lines):
            return
        for data, first, ends in self._read(self.paths):
            low, high = np.searchsorted(lines, [first, first + len(ends) + 1])
            wanted = lines[low:high] - first
            bounds = np.concatenate([[0], ends, [len(data)]])
            spans = map(slice, bounds[wanted].tolist(), bounds[wanted + 1].tolist())
            yield b"".join([data[span] for span in spans])
            if first + len(ends) > lines[-1]:
                return
        raise ValueError(
            f"{self.path!r} has no line {lines[-1] + 1}: it has changed since this "
            "part was taken from it. Index a new LineCorpus of the file."
        )

    def _reorder(self, lines: NDArray[np.int64]) -> Iterator[bytes]:
        """Yield lines in any order, from a copy: a compressed file cannot seek."""
        distinct, positions = np.unique(lines, return_inverse=True)
        with tempfile.SpooledTemporaryFile(max_size=2**24) as spool:
            sizes = (
                spool.write(x + b"\n") for x in _split_lines(self._filter(distinct))
            )
            bounds = np.cumsum(np.fromiter(sizes, dtype=np.int64))
            lengths = np.diff(bounds, prepend=0)
            block = bytearray()
            for position in positions:
                spool.seek(bounds[position] - lengths[position])
                block += spool.read(lengths[position])
                if len(block) >= BLOCK_SIZE:
                    yield bytes(block)
                    block.clear()
            yield bytes(block)


def _split_lines(blocks: Iterable[bytes]) -> Iterator[bytes]:
    pieces: list[bytes] = []
    for block in blocks:
        *lines, rest = block.split(b"\n")
        if lines:
            lines[0] = b"".join([*pieces, lines[0]])
            pieces.clear()
            yield from lines
        pieces.append(rest)


def _take(lines: Lines, key: object) -> Lines:
    """Index line numbers as NumPy would, keeping the result small to pickle."""
    if isinstance(key, slice):
        return lines[key]
    index, n_lines = np.asarray(key), len(lines)
    if index.ndim != 1 or (index.size and index.dtype.kind not in "biu"):
        raise IndexError(
            "A LineCorpus takes an integer, a slice, or a 1-D array of integers or "
            f"booleans as its index, got {key!r}."
        )
    if index.dtype == bool:
        if len(index) != n_lines:
            raise IndexError(
                f"The mask has {len(index)} entries for {n_lines} documents."
            )
        index = np.flatnonzero(index)
    outside = index[(index < -n_lines) | (index >= n_lines)]
    if outside.size:
        raise IndexError(f"Index {outside[0]} is out of range for {n_lines} documents.")
    index = index.astype(np.int64) % max(n_lines, 1)
    taken = (
        lines.start + lines.step * index if isinstance(lines, range) else lines[index]
    )
    return taken.astype(np.min_scalar_type(taken.max(initial=0)))
