"""The `init` parameter: vectors from elsewhere to start training from."""

import os
import warnings
import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sknce._embedding.model import Vectors
from sknce._embedding.word2vec import read_word2vec
from sknce._utils.files import PathLike
from sknce._utils.typing import Indices
from sknce._utils.validation import ParameterError
from sknce.text.vocabulary import Token, Tokens

Init = PathLike | tuple[Iterable[Token], ArrayLike]


def summarize_init(init: Init | None) -> str | None:
    """Return a short text that changes when the parameter does."""
    if init is None or isinstance(init, str | os.PathLike):
        return None if init is None else os.fspath(init)
    _, vectors = _check_pair(init)
    return f"{len(vectors):,} vectors with checksum {zlib.crc32(vectors.data):08x}"


def look_up_init(
    init: Init, tokens: Tokens, n_components: int
) -> tuple[Vectors, Indices]:
    """Return the vectors of `init`, and the row there of each token, or -1."""
    if isinstance(init, str | os.PathLike):
        names, vectors = read_word2vec(init)
    else:
        names, vectors = _check_pair(init)
    if vectors.shape[1] != n_components:
        raise ValueError(
            f"init has vectors of {vectors.shape[1]} dimensions, but n_components="
            f"{n_components}. Pass n_components={vectors.shape[1]}."
        )
    # Tokens are compared as text, because a vector file holds integers as their digits.
    rows = {str(name): row for row, name in reversed(list(enumerate(names)))}
    origins = np.array([rows.get(str(token), -1) for token in tokens])
    if origins.max() < 0:
        warnings.warn(
            f"init has no effect: its tokens, such as {names[0]!r}, include none of "
            f"the vocabulary's, such as {tokens[0]!r}. Tokenize the text as they were.",
            stacklevel=2,
        )
    return vectors, origins


def _check_pair(init: Any) -> tuple[Tokens, Vectors]:
    try:
        names, values = init
        tokens = np.fromiter(names, np.object_, len(names))
        vectors = np.ascontiguousarray(values, dtype=np.float32)
    except (TypeError, ValueError):
        raise ParameterError(
            "init must be the path of a vector file, or a pair of a list of tokens and "
            f"an array of their vectors, got a {type(init).__name__}. For a fitted "
            "model, pass init=(model.tokens_, model.embeddings_)."
        ) from None
    if vectors.ndim != 2 or not 0 < len(tokens) == len(vectors):
        raise ValueError(
            f"init needs a row for each token, got {len(tokens)} tokens and vectors of "
            f"shape {vectors.shape}."
        )
    if not np.isfinite(vectors).all():
        raise ValueError("The vectors of init hold NaN or infinity. Remove those rows.")
    return tokens, vectors
