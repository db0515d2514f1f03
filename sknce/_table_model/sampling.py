"""Drawing rows that keep the walls and the rules, and that have what is given."""

import warnings

import numpy as np
from scipy.special import logsumexp

from sknce._table_model.ensemble import Ensemble, Member, Walk
from sknce._table_model.margin import HIDDEN, UNCOUNTED
from sknce._table_model.network import TableNetwork
from sknce._table_model.parts import Encoded, Parts
from sknce._table_model.presets import Presets
from sknce._tables.calendar import Dates
from sknce._tables.columns import LOG_EXCEPTION
from sknce._tables.given import Given
from sknce._tables.rules.kinds import Function, Order
from sknce._training import Workers, blocks
from sknce._utils.typing import Floats, Mask, Rng

_BLOCK_CELLS = 2**16
_MOST_REDRAWS = 8
# Conditional sampling stops when no more than this share of the probability belongs to
# proposals that should have been drawn more than once.
_CLIPPED_SHARE = 0.01
_MOST_PROPOSALS_PER_SAMPLE, _HOPELESS = 200, 50_000


def sample(
    ensemble: Ensemble,
    n_samples: int,
    rng: Rng,
    workers: Workers,
    given: Given,
    gaps: bool,
) -> Floats:
    """Draw rows, with some cells left empty if `gaps`.

    Proposals have the given cells filled in, and a weight for how likely those were.
    Keeping the proposals with the highest weight over a uniform number is rejection
    sampling, but for the few weights that exceed its threshold.
    """
    d, presets = len(given.row), Presets(ensemble.parts, given)
    budget = _MOST_PROPOSALS_PER_SAMPLE * max(n_samples, 1000)
    X, log_weights, priorities = np.empty((0, d)), np.empty(0), np.empty(0)
    n_proposed, n_possible, log_total = 0, 0, -np.inf
    size, is_even, clipped = n_samples + 16, True, np.inf
    while clipped > _CLIPPED_SHARE and n_proposed < (
        budget if n_possible else _HOPELESS
    ):
        more, log_more = _propose(ensemble, size, presets, gaps, rng, workers)
        n_proposed, n_possible = n_proposed + size, n_possible + len(more)
        is_even &= not log_more.any()
        log_total = np.logaddexp(log_total, logsumexp(np.append(log_more, -np.inf)))
        priorities = np.r_[priorities, log_more + rng.standard_exponential(len(more))]
        kept = np.argsort(-priorities)[: n_samples + 1]
        X, log_weights = np.r_[X, more][kept], np.r_[log_weights, log_more][kept]
        priorities = priorities[kept]
        if len(X) > n_samples:
            shares = np.exp(log_weights - log_total) - np.exp(
                priorities[-1] - log_total
            )
            clipped = np.maximum(shares[:-1], 0).sum()
        size = int(np.clip(n_proposed, 4096, max(n_samples, 2**16)))
        if is_even:
            needed = (n_samples + 1 - len(X)) * n_proposed / max(n_possible, 1)
            size = min(size, int(1.2 * needed) + 64)
    if len(X) < n_samples:
        raise ValueError(
            f"Only {len(X):,} of {n_proposed:,} proposed rows had what is given and "
            "kept the table's rules. Give wider ranges or commoner values, or draw "
            "fewer rows."
        )
    if clipped > 10 * _CLIPPED_SHARE:
        warnings.warn(
            f"The given values are so unusual together that {n_proposed:,} "
            "proposals held too few likely rows, and the samples are only rough. "
            "Give fewer columns or commoner values, or draw fewer rows.",
            stacklevel=4,
        )
    return rng.permutation(X[:n_samples])


def _propose(
    ensemble: Ensemble, n: int, presets: Presets, gaps: bool, rng: Rng, workers: Workers
) -> tuple[Floats, Floats]:
    """Return those of `n` proposals that are possible, and their log-weights."""
    parts, networks, given = ensemble.parts, ensemble.networks, presets.given
    size = int(np.clip(_BLOCK_CELLS // len(parts.margins), 256, 2048))
    counts = rng.multinomial(n, np.trim_zeros(ensemble.shares, "b"))
    jobs = [
        (member, rows.stop - rows.start, int(rng.integers(2**63)))
        for member, count in zip(ensemble.members, counts, strict=False)
        for rows in blocks(count, size)
    ]

    def propose(job: tuple[Member, int, int]) -> tuple[Floats, Floats]:
        member, n, rng = job[0], job[1], np.random.default_rng(job[2])
        preset, log_weights = presets.draw(n, rng)
        rows, log_likelihoods = _fill(parts, member, preset, rng)
        log_weights += log_likelihoods
        X = rows.values[:, : len(given.row)].copy()
        is_kept = parts.permits(X, presets.is_exempt) & given.admits(X)
        is_kept &= log_weights > -np.inf
        if gaps and any(spelling.gap >= 0 for spelling in parts.spellings):
            network = member if isinstance(member, TableNetwork) else networks[0]
            log_weights += _blank(network, rows, X, given.is_named, rng)
            is_kept &= presets.keeps_signs(X)
        return X[is_kept], log_weights[is_kept]

    X, log_weights = map(np.concatenate, zip(*workers.map(propose, jobs), strict=True))
    return X, log_weights


def _fill(
    parts: Parts, member: Member, preset: Floats, rng: Rng
) -> tuple[Encoded, Floats]:
    """Return rows that a member has drawn, and its log-likelihood of `preset` cells."""
    values = np.full((len(preset), len(parts.margins)), np.nan, order="F")
    rows, log_weights = parts.encode(values, ()), np.zeros(len(preset))
    is_free = np.isnan(preset[0])
    walk = member.walk(rows, rng, is_free=bool(is_free.all()))
    for j in walk.columns:
        if is_free[j]:
            _draw_column(parts, walk, rows, j)
            continue
        values[:, j] = preset[:, j]
        parts.spell(values, [j])
        parts.encode_column(rows, j)
        for part in [parts.spellings[j].difference, *parts.spellings[j].digits]:
            if part >= 0:
                log_weights += walk.weigh(part) * (rows.flags[:, part] & UNCOUNTED == 0)
    values[:, np.flatnonzero([not x.digits for x in parts.spellings])] = 0
    return rows, log_weights + rows.log_fixed + rows.log_slope


def _draw_column(parts: Parts, walk: Walk, rows: Encoded, j: int) -> None:
    """Set a column by its rule, and draw it where that says nothing."""
    column, spelling = parts.space.columns[j], parts.spellings[j]
    rule, values = parts.space.derivations.get(j), rows.values
    if isinstance(rule, Function):
        values[:, j] = rule.predict(values)
    elif isinstance(rule, Order):
        _draw_part(parts, walk, rows, spelling.difference)
        values[:, j] = rule.move(values, values[:, spelling.difference])
    if j in parts.copies:
        parts.mark_copies(rows, j)
    if rule is not None:
        parts.spell(values, [j])
    for part in spelling.digits:
        _draw_part(parts, walk, rows, part)
    if j in parts.copies:
        parts.mark_copies(rows, j)
    if isinstance(column, Dates):
        parts.join(values, j)
        parts.spell(values, [j])
        if spelling.month >= 0:
            parts.encode_part(rows, spelling.month)


def _draw_part(parts: Parts, walk: Walk, rows: Encoded, part: int) -> None:
    """Draw the cells that a part still lacks, within its walls, and encode all."""
    margin, x = parts.margins[part], rows.values[:, part]
    which = np.flatnonzero(np.isnan(x))
    for _ in range(_MOST_REDRAWS):
        if len(which):
            x[which] = drawn = walk.draw(part, which)
            which = which[~margin.permits(drawn) | (margin.pull_in(drawn) != drawn)]
    if len(which):
        x[which] = margin.column.nearest(margin.pull_in(x[which]))
    parts.encode_part(rows, part)


def _blank(
    network: TableNetwork, rows: Encoded, X: Floats, is_kept: Mask, rng: Rng
) -> Floats:
    """Empty some cells of `X`, which is the complete `rows`.

    Return the log-probability that the columns which `is_kept` marks are not empty.
    """
    parts, log_weights = network.parts, np.zeros(len(X))
    rules = parts.space.gap_rules
    walk = network.walk(rows, rng)
    for j in walk.columns:
        spelling = parts.spellings[j]
        if spelling.gap < 0:
            continue
        decided = (
            rules[j].compute(rows.values) if j in rules else np.full(len(X), np.nan)
        )
        if is_kept[j]:
            rows.values[:, spelling.gap] = 0
            parts.encode_part(rows, spelling.gap)
            likelihoods = walk.weigh(spelling.gap)
            log_weights += np.where(
                np.isnan(decided), likelihoods, LOG_EXCEPTION * decided
            )
            continue
        drawn = walk.draw(spelling.gap, np.arange(len(X)))
        is_gap = np.where(np.isnan(decided), drawn, decided) == 1
        X[is_gap, j] = np.nan
        rows.flags[np.ix_(is_gap, spelling.parts)] |= HIDDEN
    return log_weights
