"""Filling a row's gaps, and telling how odd each of its cells is."""

from collections.abc import Iterator

import numpy as np

from sknce._table_model import dates
from sknce._table_model.conditionals import PartDistribution
from sknce._table_model.ensemble import Ensemble
from sknce._table_model.parts import Parts
from sknce._table_model.trials import Trials
from sknce._tables.calendar import Dates
from sknce._tables.columns import LOG_EXCEPTION, find
from sknce._tables.rules.kinds import Formula, Lookup, Order
from sknce._tables.rules.mending import is_tied, mend
from sknce._training import Workers, blocks
from sknce._utils.typing import Floats, Indices, Mask, Rng

_BLOCK_CELLS, _BLOCK_CANDIDATES = 2**15, 2**18
# How many networks are asked. A mean gains more from an average than a draw does.
_FOR_ESTIMATES, _FOR_OTHERS = 4, 2


def _jobs(parts: Parts, rows: Indices, part: int) -> Iterator[Indices]:
    """Cut the rows in which a part is wanted into blocks of bounded memory."""
    size = int(np.clip(_BLOCK_CELLS // len(parts.margins), 64, 512))
    size = min(size, 1 + _BLOCK_CANDIDATES // parts.margins[part].n_levels)
    return (rows[span] for span in blocks(len(rows), size))


def clamp(parts: Parts, values: Floats) -> Floats:
    """Return values within the range of the training rows.

    Beyond it a network has learned nothing, and its waves could turn a trend back.
    """
    values = values.copy()
    for spelling in parts.spellings:
        for part in {spelling.difference, *spelling.digits[:1]} - {-1}:
            margin, x = parts.margins[part], values[:, part]
            if margin.has_body:
                out = np.flatnonzero((x < margin.extent[0]) | (x > margin.extent[1]))
                if (out := out[find(margin.specials, x[out]) < 0]).size:
                    x[out] = margin.column.round(x[out], margin.extent)
    for j in parts.space.sources_first(list(range(len(parts.spellings)))):
        parts.join(values, j)
        rule = parts.space.derivations.get(j)
        if isinstance(rule, Order):
            moved = rule.move(values, values[:, parts.spellings[j].difference])
        elif isinstance(rule, Formula):
            moved = rule.predict(values)
        else:
            continue
        np.copyto(values[:, j], moved, where=~np.isnan(moved + values[:, j]))
        parts.spell(values, [j])
    return values


def keeps_rules(parts: Parts, before: Floats, after: Floats) -> Mask:
    """Tell in which rows some new cells keep the walls and the rules.

    So must the further cells that the rules then fix, which this fills into `after`.
    """
    parts.space.solve(after)
    is_kept = parts.permits(after, ~np.isnan(before) | np.isnan(after))
    for rule in parts.space.gap_rules.values():
        is_kept &= ~rule.forbids(before, after)
    return is_kept


def filling_order(parts: Parts) -> list[int]:
    """Return the order in which to fill columns, so that rules can solve the last.

    A column that decides another's gaps comes while those gaps are still there.
    """
    targets = parts.space.gap_rules
    sources = {rule.sources[0] for rule in targets.values()}
    order = sorted(
        parts.finest_last(), key=lambda j: j in targets if j in sources else 2
    )
    return parts.space.sources_first(order)


def impute(ensemble: Ensemble, X: Floats, rng: Rng | None, workers: Workers) -> Floats:
    """Return `X` with estimates in its gaps or, given `rng`, with draws.

    A draw also uses the draws before it. So does an estimate, where a rule ties them.
    """
    parts, filled = ensemble.parts, X.copy()
    parts.space.solve(filled)
    is_used = np.full(X.shape[1], rng is not None)
    for rule in parts.space.rules:
        is_used[rule.places] |= rule.derives or isinstance(rule, Order)

    def fill(job: tuple[Indices, int, bool, int]) -> None:
        rows, part, is_back, seed = job
        known = np.where(is_used, filled[rows], X[rows])
        own = np.random.default_rng(seed) if rng else None
        j, x = _fill(ensemble, known, part, is_back, own)
        if isinstance(column := parts.space.columns[j], Dates) and len(column.values):
            x = _with_codes(ensemble, known, j, x, own)
        filled[rows, j] = mend(parts.space.rules, known, j, x)

    for j in filling_order(parts):
        if not parts.spellings[j].digits:
            filled[:, j] = 0
        jobs = [
            (some, part, is_back, int(rng.integers(2**63)) if rng else 0)
            for rows, part, is_back in ways_to(parts, filled, np.isnan(filled[:, j]), j)
            for some in _jobs(parts, rows, part)
        ]
        if workers.map(fill, jobs):
            parts.space.solve(filled)
    return filled


def ways_to(
    parts: Parts, X: Floats, is_wanted: Mask, j: int
) -> Iterator[tuple[Indices, int, bool]]:
    """Yield some rows, the part from which to get column `j` in them, and `is_back`.

    Beside a known partner in an order, that part is their difference.
    """
    ways = [
        (rule.sources[0] if k == j else k, parts.spellings[k].difference, k != j)
        for k, rule in parts.space.derivations.items()
        if isinstance(rule, Order) and j in rule.places
    ]
    for partner, part, is_back in sorted(ways, key=lambda way: way[2]):
        if (rows := np.flatnonzero(is_wanted & ~np.isnan(X[:, partner]))).size:
            is_wanted[rows] = False
            yield rows, part, is_back
    if is_wanted.any():
        yield np.flatnonzero(is_wanted), parts.spellings[j].digits[0], False


def _fill(
    ensemble: Ensemble, X: Floats, part: int, is_back: bool, rng: Rng | None
) -> tuple[int, Floats]:
    """Return the column that a part moves, and its cells.

    A date's digits follow each other, and leave its codes aside.
    """
    parts, d = ensemble.parts, X.shape[1]
    values = parts.expand(X)
    inside, owner = clamp(parts, values), int(parts.owners[part])
    digits = parts.spellings[owner].digits
    is_checked = is_tied(parts.space.rules, owner)
    count = _FOR_OTHERS if rng else _FOR_ESTIMATES
    if part in digits[:-1]:
        # No network has learned what follows from a part of a date. The rules say it.
        inside[:, [rule.target for rule in dates.lookups_of(parts, owner)]] = np.nan

    def is_allowed(x: Floats) -> Mask:
        after = np.repeat(values, x.shape[1], axis=0)
        before = after[:, :d].copy()
        trials.vary(after, x.ravel())
        is_kept = keeps_rules(parts, before, after[:, :d])
        if each != owner and each in digits:
            chosen = list(after.T[digits[: digits.index(each) + 1]])
            is_kept &= dates.could_be_ordinary(parts, before, owner, chosen)
        return is_kept.reshape(x.shape)

    for each in digits if part in digits else [part]:
        cell = PartDistribution(
            trials := Trials(ensemble, inside, each, is_back, count)
        )
        x = cell.choose(rng, is_allowed if is_checked or each != owner else None)
        trials.vary(inside, x)
        trials.vary(values, x)
    return trials.moved, values[:, trials.moved]


def _with_codes(
    ensemble: Ensemble, X: Floats, j: int, x: Floats, rng: Rng | None
) -> Floats:
    """Return the ordinary dates `x` for column `j`, with codes where those belong."""
    parts, codes = ensemble.parts, ensemble.parts.space.columns[j].values

    def keeps(cells: Floats | float) -> Mask:
        after = X.copy()
        after[:, j] = cells
        return keeps_rules(parts, X, after)

    shares = dates.code_shares(ensemble, clamp(parts, parts.expand(X)), j)
    shares *= [keeps(code) for code in codes]
    x, total = dates.to_codes(parts.margins[j], x), shares.sum(axis=0)
    is_code = total > (np.where(keeps(x), rng.random(len(x)), 0.5) if rng else 0.5)
    luck = rng.gumbel(size=shares.shape) if rng else 0
    return np.where(is_code, codes[(np.log(shares + 1e-300) + luck).argmax(axis=0)], x)


def cell_pvalues(ensemble: Ensemble, X: Floats, workers: Workers) -> Floats:
    """Return each cell's p-value, or NaN for a gap or an identifier.

    A date's is that of its oddest digit, times their number.
    """
    parts = ensemble.parts
    values = parts.expand(X)
    by_part = np.full((len(X), len(parts.margins), 2), np.nan)
    jobs: list[tuple[Indices, int, bool]] = []
    for j, spelling in enumerate(parts.spellings):
        is_known = ~np.isnan(X[:, j]) & bool(spelling.digits)
        for rows, part, is_back in ways_to(parts, X, is_known, j):
            for each in spelling.digits if part in spelling.digits else [part]:
                jobs += [(some, each, is_back) for some in _jobs(parts, rows, each)]

    def judge(job: tuple[Indices, int, bool]) -> None:
        rows, part, is_back = job
        cell = PartDistribution(
            Trials(ensemble, values[rows], part, is_back, _FOR_OTHERS)
        )
        by_part[rows, part, int(is_back)] = cell.pvalues()

    workers.map(judge, jobs)
    pvalues = np.full(X.shape, np.nan)
    for j, spelling in enumerate(parts.spellings):
        own = np.fmin.reduce(by_part[:, spelling.digits, 0], axis=1, initial=np.nan)
        pvalues[:, j] = np.minimum(own * len(spelling.digits), 1)
    for j, rule in parts.space.derivations.items():
        if isinstance(rule, Order):
            both = by_part[:, parts.spellings[j].difference]
            pvalues[:, rule.places] = np.fmin(pvalues[:, rule.places], both[:, ::-1])
        elif isinstance(rule, Formula):  # No other value is as likely.
            pvalues[np.isfinite(rule.log_probability(X)), j] = 1
    for rule in parts.space.rules:
        if isinstance(rule, Formula | Lookup | Order):
            pvalues[np.ix_(rule.is_broken(X), rule.places)] = np.exp(LOG_EXCEPTION)
    return pvalues
