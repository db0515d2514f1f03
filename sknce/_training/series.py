"""Telling a series, whose neighbouring rows give each other away, from sorted rows.

Neighbours are alike in both. But sorted rows are independent once their place in the
order is known. So the order's own effect is taken out first: the columns by which the
rows are sorted, and a straight line in each of a few stretches, which stand for classes
or keys that the table does not hold. Rows that are then still like their neighbours
form a series.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse
from scipy.stats import rankdata
from sklearn.tree import DecisionTreeRegressor

from sknce._utils.typing import Floats, Indices, Mask, Table

# Fewer rows than this cannot show that they are a series.
_FEWEST_ROWS = 64
# Bounds on the sample that is examined.
_MOST_ROWS, _MOST_COLUMNS, _MOST_CELLS = 8192, 256, 2**19
_MOST_STRETCHES, _ROWS_PER_STRETCH = 32, 12
# A key's runs of equal values are stretches too, if they average this many rows.
_SHORTEST_RUN = 4
# With fewer ties than this in the earlier keys, any column may look like the next key.
_FEWEST_TIES = 20
# Neighbours are alike if their correlation is this high, and this many standard errors.
_LEAST_CORRELATION, _LEAST_Z = 0.1, 4.5
# Straight lines leave up to this share of a smooth curve's variance unexplained.
_LEAST_COVARIANCE = 1e-3
# A block is this many times as long as the reach of a row, so that few of its rows are
# near its ends. But a tenth of the rows must be enough for a block.
_REACHES_PER_BLOCK, _FEWEST_BLOCKS = 10, 10


def block_length(tables: Sequence[Table], rows: Indices) -> int:
    """Return how many of `rows` in turn to hold out together: 1 unless in a series.

    The `tables` hold the parts of each row, such as X and y.
    """
    width = sum(min(table.shape[1], _MOST_COLUMNS) for table in tables)
    size, reach = min(_MOST_CELLS // width, _MOST_ROWS), 0.0
    # A long table is examined twice: closely at its start, and coarsely throughout.
    for stride in {1, math.ceil(len(rows) / size)} if len(rows) >= _FEWEST_ROWS else ():
        some = rows[::stride][:size]
        reach = max(reach, stride * _reach([dense_cells(x[some]) for x in tables]))
    return max(1, min(round(_REACHES_PER_BLOCK * reach), len(rows) // _FEWEST_BLOCKS))


def dense_cells(X: Table) -> Floats:
    """Return some rows as a finite array. A wide table's columns are added up in sets.

    The columns of a set get different whole factors, so one-hot levels stay apart.
    """
    if X.shape[1] > _MOST_COLUMNS:
        factors, sets = np.divmod(np.arange(X.shape[1]), _MOST_COLUMNS)
        fold = sparse.csr_matrix((factors + 1.0, sets, np.arange(X.shape[1] + 1)))
        X = sparse.csr_matrix(X) @ fold
    return np.nan_to_num(X.toarray() if sparse.issparse(X) else X).astype(np.float64)


def _reach(parts: list[Floats]) -> float:
    """Return over how many rows a series' likeness falls to 1/e, or 0 for no series."""
    cells = np.hstack(parts)
    part = np.repeat(np.arange(len(parts)), [each.shape[1] for each in parts])
    ranks = rankdata(cells, axis=0) - (len(cells) + 1) / 2
    ranks /= np.maximum(ranks.std(axis=0), 1e-9)
    is_alike = _are_neighbours_alike(ranks, np.full(len(cells), len(cells)))
    if not is_alike.any():
        return 0.0

    keys, changes = _find_keys(cells)
    is_alike[keys] = False
    if not is_alike.any():
        return 0.0
    # The first keys have long runs, which are stretches. Of the next key's short runs,
    # only the first rows are looked at, since a shared key makes the others alike.
    n_long = np.count_nonzero(_SHORTEST_RUN * changes.sum(axis=0) <= len(cells)) - 1
    rows = np.flatnonzero(changes[:, n_long + 1])
    runs = np.cumsum(changes[:, n_long], dtype=np.intp)[rows]
    ranks = _without_means(ranks[np.ix_(rows, is_alike)], runs)
    in_series = np.ones(ranks.shape[1], dtype=bool)
    for stretches in _ways_to_cut(ranks, runs):
        lengths = np.bincount(stretches)[stretches]
        in_series &= _are_neighbours_alike(_without_lines(ranks, stretches), lengths)
    # If one part is only sorted, it is right to learn the others as its functions.
    is_function = np.isin(part[keys[n_long:]], part[is_alike][in_series], invert=True)
    if is_function.any() or not in_series.any():
        return 0.0

    spectrum = np.abs(np.fft.rfft(ranks[:, in_series], 2 * len(rows), axis=0)) ** 2
    covariances = np.fft.irfft(spectrum.sum(axis=1))[1 : len(rows)]
    lag = int(np.argmax(covariances < covariances[0] / math.e))
    return max(lag, 1) * len(cells) / len(rows)


def _find_keys(cells: Floats) -> tuple[Indices, Mask]:
    """Return the columns by which rows are sorted or grouped, in order of precedence.

    Column j of the mask marks the rows that begin a run in the first j keys. One more
    column marks all rows.
    """
    rises, falls = cells[1:] > cells[:-1], cells[1:] < cells[:-1]
    differs = rises | falls
    keys, tied, is_key = [], np.ones(len(differs), dtype=bool), _are_labels(cells)
    is_free = np.ones(cells.shape[1], dtype=bool)
    while tied.sum() >= _FEWEST_TIES:
        is_key |= ~(rises[tied].any(axis=0) & falls[tied].any(axis=0))
        if not len(new := np.flatnonzero(is_key & is_free)):
            break
        keys += sorted(new, key=lambda column: differs[:, column].sum())
        is_free[new] = False
        tied &= ~differs[:, new].any(axis=1)
    changes = np.ones((len(cells), len(keys) + 2), dtype=bool)
    changes[1:, 0] = False
    changes[1:, 1:-1] = np.logical_or.accumulate(differs[:, keys], axis=1)
    return np.array(keys, dtype=np.intp), changes


def _are_labels(cells: Floats) -> Mask:
    """Mark the columns of whole numbers in which each value but 0 fills one run."""

    def count_runs(values: Floats) -> Indices:
        begins = np.insert(values[1:] != values[:-1], 0, True, axis=0)
        return (begins & (values != 0)).sum(axis=0)

    n_runs = count_runs(cells)
    has_runs = np.count_nonzero(cells, axis=0) >= 1.5 * n_runs
    is_whole = (cells == np.rint(cells)).all(axis=0)
    return is_whole & has_runs & (n_runs == count_runs(np.sort(cells, axis=0)))


def _run_sums(values: Floats, runs: Indices) -> Floats:
    """Return for each row the sum of its run. `runs` counts them from 1."""
    return np.add.reduceat(values, np.flatnonzero(np.diff(runs, prepend=0)))[runs - 1]


def _without_means(values: Floats, runs: Indices) -> Floats:
    return values - _run_sums(values, runs) / np.bincount(runs)[runs, None]


def _without_lines(values: Floats, runs: Indices) -> Floats:
    places = _without_means(np.arange(len(values))[:, None], runs)
    squares = np.maximum(_run_sums(places**2, runs), 1e-9)
    slopes = _run_sums(places * values, runs) / squares
    return _without_means(values, runs) - slopes * places


def _ways_to_cut(values: Floats, runs: Indices) -> Iterator[Indices]:
    """Yield `runs` cut into stretches: evenly for curves, and at jumps for classes."""
    places = np.arange(len(values))[:, None]
    count = int(np.clip(len(values) // _ROWS_PER_STRETCH, 2, _MOST_STRETCHES))
    tree = DecisionTreeRegressor(max_leaf_nodes=count, random_state=0)
    leaves = tree.fit(places, values).apply(places)
    for pieces in places[:, 0] * count // len(places), leaves:
        yield np.cumsum((np.diff(pieces, prepend=-1) | np.diff(runs, prepend=0)) != 0)


def _are_neighbours_alike(residuals: Floats, lengths: Indices) -> Mask:
    """Mark the columns in which each row is correlated with the next."""
    products, squares = residuals[1:] * residuals[:-1], residuals**2
    # Taking a line out of m independent values leaves a correlation of -2 / m.
    total = products.sum(axis=0) + (2 / lengths) @ squares
    return (
        (total > _LEAST_CORRELATION * squares.sum(axis=0))
        & (total > _LEAST_Z * np.linalg.norm(products, axis=0))
        & (total > _LEAST_COVARIANCE * len(residuals))
    )
