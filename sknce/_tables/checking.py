"""Numeric input as people have it, turned into checked arrays."""

import reprlib
from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, validate_data

from sknce._tables.reading import RawTable, as_array, as_frame, read_columns
from sknce._utils.compat import with_visible_names

_ENCODE_OR_DROP = "Drop it, or turn it into numbers first, as a ColumnTransformer can."


def check_table(
    estimator: BaseEstimator | None,
    X: Any,
    *,
    reset: bool = False,
    dtype: DTypeLike = np.float64,
    accept_sparse: bool = False,
    name: str = "X",
) -> Any:
    """Return X as a finite, C-ordered array or, if it is sparse, as a CSR matrix.

    Its columns are recorded on `estimator` if `reset`, and otherwise compared with
    the record. With ``estimator=None`` they are neither.
    """
    frame = as_frame(X)
    is_matrix = isinstance(X, np.ndarray) and X.ndim == 2 and X.size
    if frame is not None or (is_matrix and X.dtype.kind in "OUSMm"):
        for column in read_columns(X, name, skip_numeric=True):
            column.as_numbers(name, _ENCODE_OR_DROP)
    if np.ma.is_masked(X):  # scikit-learn would read the values under the mask.
        X = np.where(X.mask, np.nan, X.data)
    options = {
        "dtype": dtype,
        "order": "C",
        "accept_sparse": "csr" if accept_sparse else False,
        "ensure_all_finite": False,
    }
    with np.errstate(over="ignore"):
        if estimator is None:
            table = check_array(X, input_name=name, **options)
        else:
            table = validate_data(
                estimator, with_visible_names(X), reset=reset, **options
            )
    if sparse.issparse(table):
        _check_structure(table, name)
    check_finite(table, None if frame is None else frame.columns, name)
    return table


def check_weights(sample_weight: Any, n_samples: int) -> NDArray[np.float64] | None:
    """Return one finite, non-negative weight for each row, or None if none is given."""
    if sample_weight is None:
        return None
    weights = np.array(sample_weight, dtype=np.float64)
    if weights.ndim == 0:
        weights = np.full(n_samples, weights)
    if weights.shape != (n_samples,):
        raise ValueError(
            f"sample_weight has shape {weights.shape}, and there are {n_samples} rows. "
            "Give one weight for each row."
        )
    bad = np.flatnonzero(~np.isfinite(weights) | (weights < 0))
    if bad.size:
        raise ValueError(
            f"sample_weight is {weights[bad[0]]} at row {bad[0]}. "
            "Weights must be finite and not negative."
        )
    if not weights.any():
        raise ValueError(
            "sample_weight is zero for all rows. Give some row a positive weight."
        )
    return weights


def check_columns(estimator: object, X: Any, *, reset: bool = False) -> Any:
    """Return a table of any contents, as a data frame or a matrix, if it has cells.

    Its columns are recorded on `estimator` if `reset`, and otherwise compared with
    the record.
    """
    if (frame := as_frame(X)) is None:
        X = as_array(X)
    elif 0 in frame.shape:
        raise ValueError(f"X has the shape {frame.shape}, so it has no cells.")
    if isinstance(estimator, BaseEstimator):
        named = with_visible_names(X)
        validate_data(estimator, named, reset=reset, skip_check_array=True)
    return X


def check_names(names: list[Hashable], table: RawTable) -> None:
    """Raise if a data frame's columns are not the training table's `names`, in order.

    scikit-learn compares names only if they are strings. Columns that are numbered as
    an array's are matched by position with columns that have such names.
    """
    if not table.is_frame or table.names == names:
        return
    for one, other in ((names, table.names), (table.names, names)):
        if one == list(range(len(other))) and all(isinstance(x, str) for x in other):
            return
    raise ValueError(
        f"X has the columns {reprlib.repr(table.names)}, and the training table had "
        f"{reprlib.repr(names)}. Give it the same columns in the same order."
    )


def _check_structure(table: Any, name: str) -> None:
    """SciPy does not check a matrix's indices, and the kernels rely on them."""
    indices, indptr = table.indices, table.indptr
    if (
        len(indptr) != table.shape[0] + 1
        or indptr[0] != 0
        or indptr[-1] > min(len(indices), len(table.data))
        or (np.diff(indptr) < 0).any()
        or (len(indices) and (indices.min() < 0 or indices.max() >= table.shape[1]))
    ):
        raise ValueError(
            f"The sparse matrix {name} has indices outside its shape {table.shape}. "
            "Build it again from valid indices."
        )


def check_finite(
    table: Any, columns: list[Any] | None, name: str, *, allow_nan: bool = False
) -> None:
    """Raise, naming the row and the column, at an infinite or a missing cell."""
    values = table.data if sparse.issparse(table) else table
    if not values.size or (np.isfinite(values.min()) and np.isfinite(values.max())):
        return
    is_bad = np.isinf(values) if allow_nan else ~np.isfinite(values)
    if not is_bad.any():
        return
    position = int(is_bad.argmax())
    if sparse.issparse(table):
        row = np.searchsorted(table.indptr, position, side="right") - 1
        column = int(table.indices[position])
    else:
        row, column = divmod(position, table.shape[1])
    label = column if columns is None else columns[column]
    problem = (
        "NaN"
        if np.isnan(values.flat[position])
        else f"infinity, or a value too large for {values.dtype},"
    )
    raise ValueError(
        f"{name} contains {problem} at row {row}, column {label!r}. Drop such rows, "
        "or fill them in first, as sklearn.impute.SimpleImputer can."
    )
