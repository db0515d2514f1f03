"""Detect the dialect of a vector file and parse its entries."""

import codecs
import re
import reprlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import IO

import numpy as np
from numpy.typing import NDArray

from sknce._utils.limits import DIMENSIONS, TOKEN_LENGTH
from sknce._utils.typing import Auto
from sknce.text.decoding import marked_encoding

BLOCK_SIZE = 2**20

_MAX_NUMBER_LENGTH = 64
_ABSURD = 2.0**32
_HEADER = re.compile(rb"\s*([-+]?\d{1,30})[ \t]+([-+]?\d{1,30})[ \t\r]*(?:\n|\Z)")
_NUMBER = re.compile(rb"[-+]?(?:(?:\d+(?:[.,]\d*)?|\.\d+)(?:e[-+]?\d+)?|nan|inf)", re.I)
_NOT_TEXT = re.compile(rb"[^\t\r -~]")
_DIGITS_TO_ZERO = bytes.maketrans(b"123456789+", b"000000000-")

Batch = tuple[list[str], NDArray[np.float32]]


@dataclass
class VectorParser:
    """One pass over a vector file. Entries are counted from 1, without the header."""

    file: IO[bytes]
    path: str
    encoding: str
    errors: str
    binary: bool | None
    header: bool | Auto
    limit: int | None
    max_dimensions: int
    max_token_length: int

    def __post_init__(self) -> None:
        self.n_promised: int | None = None
        self.n_dimensions = 0  # The header or the first entry will tell.
        self.n_entries = 0
        self.undecodable: ValueError | None = None

    def batches(self) -> Iterator[Batch]:
        """Yield tokens with their vectors, about a block of the file at a time."""
        blocks = self._blocks()
        head = self._read_header(next(blocks, b""))
        if self.binary is None:
            self.binary = self.n_promised is not None and _looks_binary(head)
        if self.binary and self.n_promised is None:
            raise ValueError(
                f"{self.path!r} does not start with the header of a binary word2vec "
                "file, a line with the numbers of entries and dimensions."
            )
        parse = self._parse_binary if self.binary else self._parse_text
        for tokens, vectors in parse(chain([head], blocks)):
            if not (is_finite := np.isfinite(vectors).all(axis=1)).all():
                row = int(np.argmin(is_finite))
                entry = self.n_entries - len(tokens) + row + 1
                problem = (
                    "holds NaN or infinity as float32. The file is damaged, or "
                    "that entry must be removed"
                )
                raise self._error(entry, tokens[row], problem)
            yield tokens, vectors
            if self.n_entries == self.limit:
                break
        else:
            if self.n_entries < (self.n_promised or 0):
                raise self._cut_short(self.n_entries + 1, None)
        if self.undecodable:
            raise self.undecodable
        if not self.n_entries:
            raise ValueError(f"{self.path!r} is empty: it holds no vectors.")

    def _blocks(self) -> Iterator[bytes]:
        """Yield the file's bytes, less any byte-order mark. UTF-16 becomes UTF-8."""
        head = self.file.read(BLOCK_SIZE)
        self.encoding = marked_encoding(head) or self.encoding
        rest = iter(partial(self.file.read, BLOCK_SIZE), b"")
        if self.encoding.startswith(("utf-16", "utf-32")):
            texts = codecs.iterdecode(
                chain([head], rest), self.encoding, "surrogatepass"
            )
            rest = self._transcode(texts)
            head = next(rest, b"")
            self.encoding, self.binary = "utf-8", False
        head = head.removeprefix(codecs.BOM_UTF8)
        blocks = chain([head], rest)
        if b"\r" in head and b"\n" not in head:
            return (block.replace(b"\r", b"\n") for block in blocks)
        return blocks

    def _transcode(self, texts: Iterator[str]) -> Iterator[bytes]:
        try:
            for text in texts:
                yield text.encode("utf-8", "surrogatepass")
        except UnicodeError as error:
            raise ValueError(
                f"{self.path!r} cannot be decoded at or after entry "
                f"{self.n_entries + 1} ({error}). It is cut short, or needs another "
                "encoding argument."
            ) from None

    def _read_header(self, head: bytes) -> bytes:
        """Take the header, if there is one, off the first block."""
        header = _HEADER.match(head) if self.header else None
        if not header:
            if self.header not in (False, "auto"):
                raise ValueError(
                    f"{self.path!r} does not start with a header, a line with the "
                    "numbers of entries and dimensions. Pass header=False."
                )
            return head
        self.n_promised, n_dimensions = map(int, header.groups())
        if self.n_promised < 0 or n_dimensions < 1:
            raise ValueError(
                f"The header of {self.path!r} must give positive numbers of entries "
                f"and dimensions, got {self.n_promised} and {n_dimensions}."
            )
        self._set_dimensions(n_dimensions)
        return head[header.end() :]

    def _set_dimensions(self, n_dimensions: int) -> None:
        if n_dimensions > self.max_dimensions:
            raise DIMENSIONS.exceeded(
                f"Entry 1 of {self.path!r} would have {n_dimensions} values, more than",
                self.max_dimensions,
            )
        self.n_dimensions = n_dimensions

    def _parse_binary(self, blocks: Iterator[bytes]) -> Iterator[Batch]:
        size = 4 * self.n_dimensions
        data, gap = b"", None  # The gap tells whether a line feed follows each vector.
        for block in chain(blocks, [None]):
            data += block or b""
            tokens, rows, start = [], [], 0
            last_start = len(data) - size - (block is not None)
            while 0 < (middle := data.find(b" ", start) + 1) <= last_start:
                if self.n_entries == self.n_promised and not data[start:].strip():
                    break
                if self.n_entries == self.limit:
                    break
                token = self._next_token(name := data[start : middle - 1])
                start = middle + size
                tokens.append(token)
                rows.append(data[middle:start])
                has_gap = data.startswith(b"\n", start)
                gap = has_gap if gap is None else gap
                is_uneven = has_gap != gap and data[start:].strip()
                if not name or "\n" in token or is_uneven:
                    raise self._misaligned(self.n_entries, token)
                start += has_gap
            data = data[start:]
            if tokens:
                vectors = np.frombuffer(b"".join(rows), "<f4").reshape(len(rows), -1)
                # Without line feeds, a vector that lost a few bytes takes in the start
                # of the next token. Only its absurd values then show the damage.
                if not gap and (is_absurd := abs(vectors).max(axis=1) > _ABSURD).any():
                    row = int(is_absurd.argmax())
                    entry = self.n_entries - len(tokens) + row + 1
                    raise self._misaligned(entry, tokens[row])
                yield tokens, vectors.astype(np.float32, copy=False)
            self._check_token_length(data.partition(b" ")[0], self.n_entries + 1)
            if self.n_entries == self.n_promised and not data.strip():
                data = b""
        if data.strip():
            token = self._next_token(data.partition(b" ")[0])
            raise self._cut_short(self.n_entries, token)

    def _parse_text(self, blocks: Iterator[bytes]) -> Iterator[Batch]:
        rest, last_row = b"", b""
        for block in chain(blocks, [None]):
            *lines, rest = (rest + (b"\n" if block is None else block)).split(b"\n")
            tokens, rows = [], []
            for line in filter(bytes.strip, lines):
                name, _, row = line.partition(b" ")
                tokens.append(self._next_token(name))
                rows.append(row)
                if not self.n_dimensions:
                    self._start_without_header(name, row)
                if self.n_entries == self.limit:
                    break
            if rows:
                if block is None and _ends_early(last_row + b" " + rows[-1]):
                    raise self._cut_short(self.n_entries, tokens[-1])
                yield tokens, self._parse_rows(tokens, rows)
                last_row = rows[-1]
            self._check_unfinished(rest)

    def _start_without_header(self, name: bytes, row: bytes) -> None:
        _, tab, after_tab = name.rpartition(b"\t")
        if not name or not row.strip() or (tab and _NUMBER.fullmatch(after_tab)):
            raise ValueError(
                f"{self.path!r} is not a vector file: entry 1 must be a token and its "
                f"values with spaces between them, got {reprlib.repr(name + row)}. "
                "Use word2vec text or binary, GloVe, or fastText .vec."
            )
        self._set_dimensions(len(row.split()))

    def _check_unfinished(self, line: bytes) -> None:
        """Keep a line that does not end from filling the memory."""
        name, _, row = line.partition(b" ")
        self._check_token_length(name, self.n_entries + 1)
        n_dimensions = self.n_dimensions or self.max_dimensions
        if len(row) > BLOCK_SIZE + _MAX_NUMBER_LENGTH * n_dimensions:
            token = self._next_token(name)
            if not self.n_dimensions:
                self._set_dimensions(len(row.split()))
            raise self._error(self.n_entries, token, "is too long to be a vector")

    def _parse_rows(self, tokens: list[str], rows: list[bytes]) -> NDArray[np.float32]:
        vectors = _parse_numbers(rows)
        if vectors is not None and vectors.shape == (len(rows), self.n_dimensions):
            return vectors
        entries = enumerate(zip(tokens, rows, strict=True), self.n_entries - len(rows))
        return np.concatenate([self._parse_row(i + 1, *entry) for i, entry in entries])

    def _parse_row(self, entry: int, token: str, row: bytes) -> NDArray[np.float32]:
        fields = row.split()
        if len(fields) != self.n_dimensions:
            source = "entry 1 has" if self.n_promised is None else "the header says"
            problem = (
                f"has {len(fields)} values, but {source} {self.n_dimensions}. The file "
                "is damaged or cut short, or the token holds a space"
            )
            raise self._error(entry, token, problem)
        vector = _parse_numbers([b" ".join(fields)])
        if vector is None or vector.size != self.n_dimensions:
            bad = next(
                (x for x in fields if b"," in x or not _NUMBER.fullmatch(x)), row
            )
            shown = reprlib.repr(bad.decode("utf-8", "replace"))
            problem = (
                f"has the value {shown}, where a number such as -0.25 belongs. The "
                "file is damaged or cut short"
            )
            raise self._error(entry, token, problem)
        return vector

    def _next_token(self, name: bytes) -> str:
        self.n_entries += 1
        if self.n_promised is not None and self.n_entries > self.n_promised:
            problem = (
                f"is one more than the {self.n_promised} that the header gives. "
                "Correct the header, or pass header=False if the first line is a vector"
            )
            raise self._error(self.n_entries, name.decode("utf-8", "replace"), problem)
        self._check_token_length(name, self.n_entries)
        try:
            return name.decode(self.encoding, self.errors)
        except UnicodeError:
            problem = (
                f"is not valid {self.encoding}. If only some tokens are cut inside a "
                "character, as the original word2vec cuts long ones, pass "
                "errors='replace' or errors='ignore'. Otherwise pass the file's "
                "encoding, for example encoding='cp1252'"
            )
            error = self._error(self.n_entries, name, problem)
            if not self.binary:
                raise error from None
            # After a damaged vector, numbers are read as a token. So the encoding is
            # blamed only once the rest of the file has been found to line up.
            self.undecodable = self.undecodable or error
            return name.decode("utf-8", "replace")

    def _check_token_length(self, name: bytes, entry: int) -> None:
        if len(name) > self.max_token_length:
            raise TOKEN_LENGTH.exceeded(
                f"The token of entry {entry} of {self.path!r} is longer than",
                self.max_token_length,
            )

    def _misaligned(self, entry: int, token: str) -> ValueError:
        problem = (
            f"does not line up with vectors of {self.n_dimensions} values: it, or the "
            "one before, has the wrong length. The file is damaged or cut short"
        )
        return self._error(entry, token, problem)

    def _cut_short(self, entry: int, token: str | None) -> ValueError:
        problem = f"is {'missing' if token is None else 'incomplete'}"
        if self.n_promised is not None:
            problem += f", though the header promises {self.n_promised} entries"
        return self._error(entry, token, f"{problem}. The file is damaged or cut short")

    def _error(self, entry: int, token: str | bytes | None, problem: str) -> ValueError:
        shown = "" if token is None else f" ({token[:60]!r})"
        return ValueError(f"In {self.path!r}, entry {entry}{shown} {problem}.")


def _parse_numbers(rows: list[bytes]) -> NDArray[np.float32] | None:
    if not rows[0].decode("latin-1").strip():
        return None
    try:
        return np.loadtxt(rows, np.float32, comments=None, ndmin=2, encoding="ascii")
    except ValueError:
        return None


def _looks_binary(head: bytes) -> bool:
    """Tell raw floats from numbers in print, even when the print is damaged."""
    lines = [line for line in head.split(b"\n", 50)[:50] if line.strip()]
    values = b" ".join(line.split(b" ", 1)[-1][:200] for line in lines)
    fields = values.split()
    in_numbers = sum(len(field) for field in fields if _NUMBER.fullmatch(field))
    if _NOT_TEXT.search(values):
        return in_numbers < 0.8 * sum(map(len, fields))
    return not in_numbers


def _ends_early(row: bytes) -> bool:
    """Tell whether the last number stops short of the width that the others share."""
    tails = [x.partition(b".")[2] for x in row.translate(_DIGITS_TO_ZERO).split()]
    if len(tails) < 4 or len(set(tails[:-1])) > 1:
        return False
    return len(tails[0]) >= 4 and len(tails[-1]) < len(tails[0])
