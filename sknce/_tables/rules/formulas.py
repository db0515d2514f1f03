"""Finding the columns that are sums or products of others."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import solve_triangular

from sknce._tables.columns import Column
from sknce._tables.grids import FEW_STEPS
from sknce._tables.rules.kinds import Formula
from sknce._utils.typing import Floats, Indices

# Only a column that leaves less than this share of its variance unexplained is tried.
_NEARLY_EXACT, _EXACT = 3e-3, 1e-12
_SPARE_ROWS = 20
_MOST_TRIES = 40


def box_of(x: Floats) -> float:
    """Return how far apart two unrounded values may be, and still count as equal."""
    spread = np.subtract(*np.nanquantile(x, [0.84, 0.16])) / 2
    with np.errstate(over="ignore"):
        return 1e-6 * float(spread or np.nanstd(x))


def find_formulas(
    columns: list[Column], X: Floats, places: list[int]
) -> list[list[Formula]]:
    """Return the ways, the best first, to write each relation among some columns.

    Relations without a fitted factor come first. Of those the products do, since a sum
    can be solved for another column without loss.
    """
    found = []
    for is_product in (False, True):
        used = [j for j in places if not (is_product and columns[j].is_text)]
        with np.errstate(all="ignore"):
            T = np.log(np.abs(X[:, used])) if is_product else X[:, used]
            T[~(np.abs(T) < 1e100)] = np.nan
        for related in _relations(T):
            rows = np.flatnonzero(~np.isnan(T[:, related]).any(axis=1))
            members = [used[i] for i in related]
            ways = _write(columns, X, T[rows][:, related], members, is_product)
            best = [way for _, way in sorted(ways, key=lambda pair: -pair[0])]
            if is_product:
                best[1:] = [way for way in best[1:] if not way.columns[-1].has_steps]
            found += [best] * bool(best)
    return sorted(found, key=lambda ways: _rank(ways[0], X))


def _rank(rule: Formula, X: Floats) -> tuple[bool, bool]:
    factors = rule.constant if rule.is_product else rule.coefficients
    is_product = rule.is_product and len(rule.sources) > 1
    # Rounding to a few steps can make a product of what is only nearly one.
    is_rough = rule.is_product and len(np.unique(X[:, rule.target])) <= FEW_STEPS
    return bool(np.any(np.abs(factors) != 1) or is_rough), not is_product


def _relations(T: Floats) -> Iterator[Indices]:
    """Yield the sets of columns that are nearly in a linear relation."""
    gaps = np.isnan(T)
    # Take as many columns as still leave more complete rows than columns.
    order = np.argsort(gaps.sum(axis=0), kind="stable")
    complete = ~np.logical_or.accumulate(gaps[:, order], axis=1)
    d = np.count_nonzero(
        complete.sum(axis=0) > 1.5 * np.arange(len(order)) + _SPARE_ROWS
    )
    if d < 2:
        return
    order = order[:d]  # A relation then has a column with gaps only if it needs it.
    Z = T[complete[:, d - 1]][:, order]
    Z -= np.median(Z, axis=0)
    # A wild row would hide all others, so each row gets a moderate length.
    Z = np.column_stack([np.ones(len(Z)), Z / (np.abs(Z).mean(axis=0) + 1e-300)])
    Z /= np.maximum(np.abs(Z).max(axis=1, keepdims=True) / 4, 1)
    Z /= np.linalg.norm(Z, axis=0) + 1e-300
    products, factor = Z.T @ Z, np.zeros((d + 1, d + 1))
    kept: list[int] = []
    n_tries = 0
    for j in range(d + 1):  # A Cholesky factorization that skips the dependent columns.
        n = len(kept)
        factor[j:, n] = products[j:, j] - factor[j:, :n] @ factor[j, :n]
        # Rounding errors grow with the slopes, which a small pivot makes large.
        left, smallest = factor[j, n], factor[kept, range(n)].min(initial=1)
        is_exact = left < _EXACT + 1e-14 / smallest**2
        is_tried = is_exact or (left < _NEARLY_EXACT and n_tries < _MOST_TRIES)
        if is_tried and products[j, j]:
            n_tries += 1
            inverse = solve_triangular(factor[kept, :n], np.eye(n), lower=True)
            slopes = factor[j, :n] @ inverse
            errors = np.sqrt(max(left, 1e-14) * (inverse**2).sum(axis=0) / (len(Z) - n))
            related = np.array(kept)[np.abs(slopes) > 8 * errors]
            if (related > 0).any():
                yield np.sort(order[np.append(related[related > 0], j) - 1])
        if not is_exact:  # What is left of it may be another column, as of two dates.
            factor[j:, n] /= np.sqrt(left)
            kept.append(j)


def _write(
    columns: list[Column], X: Floats, T: Floats, members: list[int], is_product: bool
) -> Iterator[tuple[float, Formula]]:
    """Yield the formulas that hold in all rows `X`, each with how well it suits."""
    centre, scale = T.mean(axis=0), T.std(axis=0) + 1e-300
    Z = (T - centre) / scale
    for i, target in enumerate(members):
        others = np.arange(len(members)) != i
        slopes: Floats = np.linalg.lstsq(Z[:, others], Z[:, i], rcond=None)[0]
        slopes *= scale[i] / scale[others]
        column, x = columns[target], X[:, target]
        places = [*np.array(members)[others], target]
        rule = Formula(columns, places, 0.0 if column.has_steps else box_of(x))
        rule.is_product = is_product
        # Only round coefficients may rely on the target's rounding, which could
        # otherwise be fitted. They do so only if no others are exact.
        tries = [(True, n) for n in (1, 2, 3, 4, 6, 17)] + [
            (False, n) for n in range(1, 7)
        ]
        for is_exact, digits in tries:
            rounded = slopes.round() if is_product else _rounded(slopes, digits)
            rule.coefficients = rounded
            if _fit_constant(rule, X, digits, is_exact):
                yield _suitability(rule, X) + 0.01 * i, rule
                break


def _suitability(rule: Formula, X: Floats) -> float:
    """Return a score for writing a relation so, and not for another of its columns."""
    x = X[:, rule.target]
    # A debit is missing where it would be negative. As a source it would never be so.
    hidden = rule.predict(X[np.isnan(x)])
    is_unusual = (hidden < np.nanmin(x)) | (hidden > np.nanmax(x))
    has_own_gaps = is_unusual.sum() > 2 + np.isfinite(hidden).sum() / 2
    # The column of the finest steps, or of most values, loses least by being rounded.
    is_coarse = not rule.is_product and rule.looseness > 1.01
    is_sum = (rule.coefficients > 0).all() and rule.constant >= 0
    score = 100 * has_own_gaps - 10 * is_coarse + 0.3 * is_sum
    return float(score + np.log(len(np.unique(x))))


def _fit_constant(rule: Formula, X: Floats, digits: int, is_exact: bool) -> bool:
    """Give a formula a constant of so many digits; tell whether it then holds."""
    x, rule.constant = X[:, rule.target], float(rule.is_product)
    with np.errstate(all="ignore"):
        plain = rule.compute(X)
        constants = x / plain if rule.is_product else x - plain
    constants = constants[np.isfinite(constants)]
    if not len(constants) or not rule.coefficients.all():
        return False
    for constant in (rule.is_product, _rounded(np.median(constants), digits)):
        rule.constant = float(constant)
        errors = np.abs(x - rule.compute(X))
        is_loose = (errors > 1e-3 * rule.columns[-1].step + rule.box).any()
        if not (is_exact and is_loose) and not rule.is_broken(X).any():
            return True
    return False


def _rounded(x: ArrayLike, digits: int) -> Floats:
    return np.vectorize(lambda each: float(f"{each:.{digits}g}"))(x)
