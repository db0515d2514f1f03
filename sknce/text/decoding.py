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


class Block(NamedTuple):
    """Whole characters of UTF-8, in which every line end is one line feed."""

    data: bytes
    first_line: int  # the 0-based number of the line that the block starts in
    line_ends: NDArray[np.intp]  # the position after each line feed


def check_encoding(encoding: object) -> str:
    """Return the standard name of a text encoding."""
    try:
        "".encode(encoding)  # type: ignore[arg-type]
        return codecs.lookup(encoding).name  # type: ignore[arg-type]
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
            data = text.encode("utf-8", "surrogatepass")
            ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")) + 1
            bounds = np.concatenate([[-line_length], ends, [len(data) + 1]])
            lengths = bounds[1:] - bounds[:-1] - 1
            if lengths.max() > max_line_length:
                line += int(np.argmax(lengths > max_line_length))
                raise LINE_LENGTH.exceeded(
                    f"Line {line + 1} of {path!r} is longer than", max_line_length
                )
            yield Block(data, line, ends)
            line += len(ends)
            line_length = int(lengths[-1])
    except UnicodeError as error:
        raise ValueError(
            f"Line {line + 1} of {path!r} is not valid {encoding or 'Unicode'} text "
            f"({_describe(error)}). Pass the file's encoding, for example "
            "LineCorpus(path, encoding='cp1252') or encoding='utf-16-le'."
        ) from None
    if line_length:
        yield Block(b"\n", line, np.ones(1, np.intp))


def _decode(path: str, encoding: str | None) -> Iterator[str]:
    """Yield all the text before the first undecodable byte, and then raise."""
    with open_decompressed(path) as file:
        raw = file.read(max(BLOCK_SIZE, 4))
        decoder = codecs.getincrementaldecoder(_choose_encoding(encoding, raw))()
        newlines = io.IncrementalNewlineDecoder(None, translate=True)
        mark = "\ufeff"
        while True:
            text, error = _decode_valid_part(decoder, raw)
            if text:
                text, mark = text.removeprefix(mark), ""
            yield newlines.decode(text, final=not raw or error is not None)
            if error:
                raise error
            if not raw:
                return
            raw = file.read(BLOCK_SIZE)


def _decode_valid_part(
    decoder: codecs.IncrementalDecoder, raw: bytes
) -> tuple[str, UnicodeError | None]:
    state = decoder.getstate()
    try:
        return decoder.decode(raw, final=not raw), None
    except UnicodeError as error:
        decoder.setstate(state)
        characters = []
        try:
            for position in range(len(raw)):
                characters.append(decoder.decode(raw[position : position + 1]))
        except UnicodeError:
            pass
        return "".join(characters), error


def _choose_encoding(encoding: str | None, head: bytes) -> str:
    """Return the encoding to use, refusing one that would misread without an error."""
    marked = marked_encoding(head)
    if encoding is not None:
        if marked and not check_encoding(encoding).startswith("utf"):
            raise UnicodeError(f"its byte-order mark says {marked}")
        return encoding
    if marked is None and _looks_wide(head[:1024]):
        raise UnicodeError("it looks like UTF-16 or UTF-32 with no byte-order mark")
    return marked or "utf-8"


def _looks_wide(sample: bytes) -> bool:
    """Tell whether zero bytes fall as they do when every character has 2 or 4."""
    n_spaces = max(sample.count(b" \0") + sample.count(b"\n\0"), sample.count(b"\0 "))
    for width in (2, 4):
        n_units = len(sample) // width
        zeros = sorted(sample[i::width].count(0) for i in range(width))
        if zeros[0] == 0 and (n_spaces >= 4 or zeros[1] > max(3, 0.75 * n_units)):
            return True
    return False


def _describe(error: UnicodeError) -> str:
    if isinstance(error, UnicodeDecodeError):
        return f"{error.encoding} cannot read {error.object[error.start : error.end]!r}"
    return str(error)
