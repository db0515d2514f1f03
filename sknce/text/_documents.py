"""Recognize the forms in which a corpus and its documents are passed."""

import os
import reprlib
from collections.abc import Iterable, Iterator, Mapping, Set
from typing import Any

import numpy as np
from scipy import sparse

from sknce._utils.validation import is_missing
from sknce.text._tokenizers import Splitter

_BYTES = bytes | bytearray | memoryview
_DOCUMENT = "A document is a string, or a list of str or int tokens."


def iter_documents(X: Any) -> Iterator[object]:
    """Return an iterator over the documents of anything that is a corpus."""
    if isinstance(X, np.ndarray) and X.ndim == 0:
        X = X.item()
    if isinstance(X, str):
        raise TypeError(
            f"X must be a list of documents, got the single string {reprlib.repr(X)}. "
            "Pass [text] for one document, text.splitlines() for a document a line, "
            "or sknce.text.LineCorpus(path) to read a file."
        )
    if isinstance(X, os.PathLike):
        raise TypeError(
            f"X must be a list of documents, got the path {os.fspath(X)!r}. Pass "
            "sknce.text.LineCorpus(path) to read a document from each line."
        )
    if isinstance(X, _BYTES):
        raise TypeError(
            "X must be a list of documents, got bytes. Decode them to str and pass a "
            "list, for example data.decode('utf-8').splitlines()."
        )
    if isinstance(X, Mapping):
        return iter(X.values())
    if sparse.issparse(X):
        raise _not_a_corpus(X)
    # A lazy corpus has no `ndim`, and would be read once more to find its shape.
    is_array = hasattr(X, "ndim") or hasattr(type(X), "columns")
    shape = getattr(X, "shape", None) if is_array else ()
    if shape is None:  # A lazy frame, or the groups of a frame.
        raise _not_a_corpus(X)
    if len(shape) > 1:
        X = _table_documents(X, shape)
    if hasattr(X, "to_pylist"):
        X = X.to_pylist()
    try:
        return iter(X)
    except TypeError:
        raise _not_a_corpus(X) from None


def document_tokens(
    document: object, position: int, tokenizer: Splitter | None
) -> Iterable[object]:
    """Return the tokens of a sequence, or of a string that has a tokenizer."""
    tokens: Any
    if tokenizer is not None and isinstance(document, str):
        tokens = tokenizer(document)
        if not _is_token_sequence(tokens):
            raise TypeError(
                f"tokenizer must return a list of str or int tokens, but for document "
                f"{position} it returned {reprlib.repr(tokens)}."
            )
    elif _is_token_sequence(document):
        tokens = document
    else:
        raise _not_a_document(document, position)
    return tokens.tolist() if isinstance(tokens, np.ndarray) else tokens


def not_a_token(token: object, position: int) -> Exception:
    """Return the error for something in a document that cannot be a token."""
    if is_missing(token):
        return ValueError(
            f"Document {position} holds a missing token ({token!r}). Drop it, or "
            "replace it with a token that stands for a gap."
        )
    fix = "Decode it to str." if isinstance(token, _BYTES) else _DOCUMENT
    return TypeError(
        f"Document {position} holds {reprlib.repr(token)}, of type "
        f"{type(token).__name__}, where a str or int token belongs. {fix}"
    )


def _table_documents(X: Any, shape: tuple[int, ...]) -> Any:
    is_frame = hasattr(X, "columns")
    if len(shape) == 2 and not is_frame and np.asarray(X).dtype.kind in "iu":
        return np.asarray(X)
    if shape[1:] != (1,):
        raise ValueError(
            f"X must have one column of documents, got shape {shape}. Select the text "
            "column. If each row is an event, such as a purchase, pass "
            "sknce.text.sequences(X, by=..., token=..., order=...). If each row is a "
            "document's tokens, pass a list of lists."
        )
    return np.asarray(X)[:, 0]


def _is_token_sequence(value: object) -> bool:
    if type(value) in (list, tuple):
        return True
    return (
        isinstance(value, Iterable)
        and not isinstance(value, str | _BYTES | Set | Mapping)
        and getattr(value, "ndim", 1) == 1
    )


def _not_a_corpus(X: object) -> TypeError:
    return TypeError(
        "X must be a list, array, Series, mapping or iterable of documents, or a "
        f"sknce.text.LineCorpus, got {type(X).__name__}. {_DOCUMENT} "
        "sknce.text.sequences makes documents from a table of events."
    )


def _not_a_document(document: object, position: int) -> Exception:
    if is_missing(document):
        return ValueError(
            f"The document at position {position} is missing ({document!r}). Drop it, "
            "or replace it with an empty string, for example with fillna('')."
        )
    fix = _DOCUMENT
    if isinstance(document, _BYTES):
        fix = "Decode it to str, for example with document.decode('utf-8')."
    elif isinstance(document, os.PathLike):
        fix = "Pass its text, or sknce.text.LineCorpus(path) in place of the list."
    elif isinstance(document, Set):
        fix = "A set has no order: pass sorted(document)."
    elif isinstance(document, int | np.integer):
        fix = f"{_DOCUMENT} Pass [tokens] for one document."
    return TypeError(
        f"The document at position {position} is {reprlib.repr(document)}, of type "
        f"{type(document).__name__}. {fix}"
    )
