"""Labels of any type, turned into indices."""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils.validation import column_or_1d

from sknce._utils.typing import Labels
from sknce._utils.validation import is_missing


def check_labels(labels: Any, name: str = "y") -> Labels:
    """Return one label for each row as a vector, if none is missing."""
    if sparse.issparse(labels):
        raise TypeError(f"{name} is a sparse matrix. Give one label for each row.")
    array = np.asarray(labels)
    if array.ndim == 2 and array.shape[1] == 1:
        array = column_or_1d(array, warn=True)
    if array.ndim != 1:
        raise ValueError(
            f"{name} should be a 1d array with one label for each row, got shape "
            f"{array.shape}."
        )
    if array.dtype.kind == "U" and isinstance(labels, list | tuple):
        # NumPy turns numbers and NaNs among strings into text, which would hide them.
        given = np.array(labels, dtype=object).ravel()
        array = array if all(isinstance(each, str) for each in given) else given
    if hasattr(array.dtype, "na_object"):  # NumPy's StringDType, with room for gaps.
        array = array.astype(object)
    if array.dtype == object:
        missing = np.array([is_missing(each) for each in array], dtype=bool)
        if not missing.any() and all(isinstance(each, Real) for each in array):
            array = np.array(array.tolist())
    else:
        may_be_missing = array.dtype.kind in "fmM"
        missing = ~np.isfinite(array) if may_be_missing else np.zeros(0, dtype=bool)
    if missing.any():
        row = int(missing.argmax())
        raise ValueError(
            f"{name} contains a missing value, NaN or infinity at row {row}: "
            f"{array[row]}. Drop such rows, or give them a label."
        )
    return array


def index_labels(labels: Labels, name: str = "y") -> tuple[Labels, NDArray[np.int32]]:
    """Return the distinct labels in order, and each row's index among them."""
    if labels.dtype != object:
        distinct, indices = np.unique(labels, return_inverse=True)
        return distinct, indices.astype(np.int32)
    try:
        distinct = np.fromiter(sorted(set(labels)), dtype=object)
    except TypeError as error:
        kinds = " and ".join(sorted({type(each).__name__ for each in labels}))
        raise TypeError(
            f"The labels in {name}, of type {kinds}, cannot be put in order. Use "
            "labels of one type, such as all strings or all integers."
        ) from error
    return distinct, find_labels(labels, distinct)


def find_labels(labels: Labels, known: Labels) -> NDArray[np.int32]:
    """Return each label's index in the ordered array `known`, or -1."""
    if labels.dtype.kind == known.dtype.kind != "O":
        places = np.minimum(np.searchsorted(known, labels), len(known) - 1)
        return np.where(known[places] == labels, places, -1).astype(np.int32)
    index = {label: i for i, label in enumerate(known.tolist())}
    return np.array([index.get(each, -1) for each in labels.tolist()], dtype=np.int32)


def check_one_per_row(n_rows: int, n_given: int, name: str = "y") -> None:
    """Raise unless `name`, of length `n_given`, lines up with the rows of X."""
    if n_given != n_rows:
        raise ValueError(
            f"X and {name} have inconsistent numbers of samples: X has {n_rows} rows "
            f"and {name} has {n_given}. They must have the same length."
        )
