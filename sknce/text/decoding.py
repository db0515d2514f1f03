"""Read a text file of any encoding and line ends as blocks of plain UTF-8."""

import codecs
import io
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sknce._utils.files import open_decompressed
from sknce._utils.limits import LINE_LENGTH

BLOCK_SIZE = 2**18

# UTF-32 comes first, because its little-endian mark begins with that of UTF-16.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}

# An undecodable byte becomes a lone surrogate, which keeps its place in the text, so
# an error can name its line. Python's "surrogateescape" does not do so for UTF-16.
codecs.register_error("sknce.mark", lambda error: ("\udcff", error.end))


class Block(NamedTuple):
    """Whole characters of UTF-8, in which every line end is one line feed."""

    data: bytes
    first_line: int  # the 0-based number of the line that the block starts in
    line_ends: NDArray[np.intp]  # the position after each line feed


def check_encoding(encoding: str) -> str:
    """Return the standard name of a text encoding."""
    try:
        "".encode(encoding)
        return codecs.lookup(encoding).name
    except (LookupError, TypeError, ValueError):
        raise ValueError(
            f"encoding must name a text encoding, got {encoding!r}. Use one such as "
            "'utf-8', 'utf-16' or 'cp1252'."
        ) from None


def marked_encoding(head: bytes) -> str | None:
    """Return the encoding that a byte-order mark at the start of a file stands for."""
    return next((name for mark, name in _MARKS.items() if head.startswith(mark)), None)


def read_blocks(
    path: str, encoding: str | None, max_line_length: int
) -> Iterator[Block]:
    """Yield a file's text. The last line always ends in a line feed."""
    line = line_length = 0
    try:
        for text in _decode(path, encoding):
            data = text.encode()
            ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")) + 1
            lengths = np.diff(ends, prepend=-line_length, append=len(data) + 1) - 1
            if lengths.max() > max_line_length:
                line += int(np.argmax(lengths > max_line_length))
                raise LINE_LENGTH.exceeded(
                    f"Line {line + 1} of {path!r} is longer than", max_line_length
                )
            yield Block(data, line, ends)
            line += len(ends)
            line_length = int(lengths[-1])
    except UnicodeError as error:
        cause = str(error)
        if isinstance(error, UnicodeEncodeError):
            before = error.object[: error.start].split("\n")
            line += len(before) - 1
            cause = f"it has bytes that cannot be read after {before[-1][-20:]!r}"
        raise ValueError(
            f"Line {line + 1} of {path!r} is not valid {encoding or 'Unicode'} text: "
            f"{cause}. Pass the file's encoding, for example "
            "LineCorpus(path, encoding='cp1252') or encoding='utf-16-le'."
        ) from None
    if line_length:
        yield Block(b"\n", line, np.ones(1, np.intp))


def _decode(path: str, encoding: str | None) -> Iterator[str]:
    """Yield a file's text in blocks, without its byte-order mark."""
    with open_decompressed(path) as file:
        marked = marked_encoding(file.peek(4))  # type: ignore[attr-defined]
        if marked and encoding and not check_encoding(encoding).startswith("utf"):
            raise UnicodeError(f"its byte-order mark says {marked}")
        with io.TextIOWrapper(
            file, encoding or marked or "utf-8", "sknce.mark"
        ) as text:
            yield text.read(BLOCK_SIZE).removeprefix("\ufeff")
            while block := text.read(BLOCK_SIZE):
                yield block
