"""Read and write word vectors in the formats of word2vec, GloVe and fastText."""

import codecs
import io
import math
import reprlib
import warnings

import numpy as np
from numpy.typing import NDArray

from sknce._embedding.word2vec_parser import VectorParser
from sknce._kernels.tokenizer import Tokenizer, TooManyTokens
from sknce._utils.files import (
    PathLike,
    check_path,
    compress_by_name,
    open_decompressed,
    write_atomically,
)
from sknce._utils.limits import DIMENSIONS, DISTINCT_TOKENS, TOKEN_LENGTH
from sknce._utils.memory import check_memory
from sknce._utils.typing import Auto
from sknce._utils.validation import ParameterError, check_flag, check_int, is_auto
from sknce.text.decoding import check_encoding
from sknce.text.vocabulary import Token, Tokens

_VALUES_PER_WRITE = 2**16


def read_word2vec(
    path: PathLike,
    encoding: str = "utf-8",
    *,
    binary: bool | None = None,
    header: bool | Auto = "auto",
    errors: str = "strict",
    limit: int | None = None,
    max_dimensions: int | None = None,
    max_distinct_tokens: int | None = None,
    max_token_length: int | None = None,
) -> tuple[Tokens, NDArray[np.float32]]:
    """Return a file's tokens and their vectors, keeping the first of a repeated token.

    The dialect is detected, unless ``binary`` is given. Memory grows with what the
    file holds, never with what its header says.
    """
    path = check_path(path)
    encoding = check_encoding(encoding)
    if binary is not None:
        check_flag("binary", binary)
    if not is_auto(header):
        check_flag("header", header)
    if limit is not None:
        limit = check_int("limit", limit)
    try:
        codecs.lookup_error(errors)
    except (LookupError, TypeError):
        raise ParameterError(
            "errors must be 'strict', 'replace', 'ignore' or another of Python's "
            f"handlers of decoding errors, got {errors!r}."
        ) from None
    max_dimensions = DIMENSIONS.get(max_dimensions)
    max_distinct = DISTINCT_TOKENS.get(max_distinct_tokens)
    max_length = TOKEN_LENGTH.get(max_token_length)

    ids, values = io.BytesIO(), io.BytesIO()
    table = Tokenizer(ids.write, TOKEN_LENGTH.ceiling, max_distinct)
    with open_decompressed(path) as file:
        parser = VectorParser(
            file,
            path,
            encoding,
            errors,
            binary,
            header,
            limit,
            max_dimensions,
            max_length,
        )
        try:
            for n_earlier, (tokens, vectors) in enumerate(parser.batches()):
                # Trust a huge header only after a few blocks, so that a short file
                # is reported as cut short.
                n_wanted = min(parser.n_promised or 0, limit or math.inf)
                if n_earlier > 2 and n_wanted > max_distinct:
                    raise TooManyTokens
                table.add_tokens(tokens)
                values.write(vectors.data)
                check_memory(values.tell() * 1.25, f"Loading {path!r}", "Pass a limit.")
        except TooManyTokens:
            raise DISTINCT_TOKENS.exceeded(
                f"The vocabulary of {path!r} is larger than", max_distinct
            ) from None
    table.flush()

    distinct, counts = table.tokens(), table.counts()
    matrix = np.frombuffer(values.getbuffer(), np.float32).reshape(counts.sum(), -1)
    if len(distinct) < len(matrix):
        repeated = distinct[counts > 1]
        warnings.warn(
            f"{path!r} repeats {len(repeated)} of its tokens: "
            f"{reprlib.repr(repeated.tolist())}. The first vector of each is kept, and "
            "the duplicates are left out.",
            stacklevel=3,
        )
        _, first = np.unique(
            np.frombuffer(ids.getbuffer(), np.int32), return_index=True
        )
        matrix = matrix[first]
    return distinct, matrix


def write_word2vec(
    path: PathLike, tokens: Tokens, vectors: NDArray[np.floating], binary: bool = False
) -> None:
    """Write UTF-8 tokens and their exact float32 vectors, all or nothing.

    A name that ends in .gz, .bz2 or .xz gives a compressed file.
    """
    path = check_path(path)
    check_flag("binary", binary)
    names = [_encode_token(token) for token in tokens]
    n_tokens, n_dimensions = vectors.shape
    if len(names) != n_tokens:
        raise ValueError(f"Got {len(names)} tokens for {n_tokens} vectors.")
    # Nine digits identify a float32, and a fixed width shows when a file is cut short.
    row_format = b" ".join([b"%.8e"] * n_dimensions)
    step = max(_VALUES_PER_WRITE // n_dimensions, 1)

    with write_atomically(path) as raw, compress_by_name(raw, path) as file:
        file.write(b"%d %d\n" % (n_tokens, n_dimensions))
        for start in range(0, n_tokens, step):
            block = np.asarray(vectors[start : start + step], dtype="<f4")
            if not (is_finite := np.isfinite(block).all(axis=1)).all():
                token = tokens[start + np.argmin(is_finite)]
                raise ValueError(f"The vector of {token!r} holds NaN or infinity.")
            if binary:
                rows = [row.tobytes() for row in block]
            else:
                rows = [row_format % tuple(row) for row in block.tolist()]
            entries = zip(names[start : start + step], rows, strict=True)
            file.write(b"".join([b"%b %b\n" % entry for entry in entries]))


def _encode_token(token: Token) -> bytes:
    text = str(token)
    if not text:
        reason = "is empty"
    elif " " in text or "\n" in text:
        reason = "holds a space or a line feed, which separate the format's entries"
    else:
        try:
            return text.encode("utf-8")
        except UnicodeEncodeError:
            reason = "holds a lone surrogate, which UTF-8 cannot encode"
    raise ValueError(
        f"The token {token!r} cannot go in a word2vec file: it {reason}. Change it "
        "before fitting, or use sknce.save, which stores any token."
    )
