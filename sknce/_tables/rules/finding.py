"""Choosing a table's rules, so that no column is derived twice or from itself."""

import math
from collections import Counter

import numpy as np

from sknce._kernels.table import MOST_COPIES
from sknce._tables.columns import Column, find
from sknce._tables.grids import FEW_STEPS
from sknce._tables.rules.formulas import find_formulas
from sknce._tables.rules.kinds import Lookup, Order, Rule
from sknce._tables.rules.lookups import find_gap_lookups, find_lookups
from sknce._tables.rules.pairs import find_copies, find_orders
from sknce._utils.typing import Floats

# Rules are looked for in this many rows, and then checked in all.
_SAMPLE_ROWS = 3000
_LEAST_ROWS = 20


class _Rules:
    """The rules chosen so far."""

    def __init__(self) -> None:
        self.all: list[Rule] = []
        self.by_target: dict[int, Rule] = {}

    def ancestors(self, j: int) -> set[int]:
        """Return a column with all those from which it is derived."""
        found, waiting = {j}, [j]
        while waiting:
            if rule := self.by_target.get(waiting.pop()):
                waiting += set(rule.sources) - found
                found.update(rule.sources)
        return found

    def allows(self, rule: Rule) -> bool:
        """Tell whether the rule's target may still be derived from its sources."""
        is_circle = any(rule.target in self.ancestors(j) for j in rule.sources)
        return rule.target not in self.by_target and not is_circle

    def add(self, rule: Rule) -> None:
        """Take a rule in."""
        self.all.append(rule)
        if rule.derives:
            self.by_target[rule.target] = rule


def find_rules(columns: list[Column], X: Floats) -> list[Rule]:
    """Return the rules that all rows of `X` keep, and that chance cannot explain."""
    if len(X) < _LEAST_ROWS or X.shape[1] < 2:
        return []
    sample = X[np.random.default_rng(0).permutation(len(X))[:_SAMPLE_ROWS]]
    sizes = [len(np.unique(x[~np.isnan(x)])) for x in sample.T]
    varied = [j for j, size in enumerate(sizes) if size > 1]
    numbers = [j for j in varied if columns[j].type != "categorical"]
    evidence, rules = 24 + 2 * math.log(X.shape[1]), _Rules()
    with np.errstate(over="ignore", invalid="ignore"):
        _add_formulas(rules, columns, sample, X, numbers, evidence)
        if varied:
            for lookup in find_lookups(columns, sample, X, varied, evidence):
                if rules.allows(lookup):
                    rules.add(lookup)
        looked_up = {j for j, x in rules.by_target.items() if isinstance(x, Lookup)}
        wide = [j for j in numbers if sizes[j] > 2 and j not in looked_up]
        _add_orders(rules, columns, sample, X, wide)
        _add_copies(rules, columns, sample, wide)
    return [*rules.all, *find_gap_lookups(columns, sample, X, varied, evidence)]


def _add_formulas(
    rules: _Rules,
    columns: list[Column],
    sample: Floats,
    X: Floats,
    places: list[int],
    evidence: float,
) -> None:
    for ways in find_formulas(columns, sample, places):
        for rule in filter(rules.allows, ways):
            n_sources, x = len(rule.sources), sample[:, rule.target]
            if n_sources == 1 and len(np.unique(x[~np.isnan(x)])) <= FEW_STEPS:
                continue  # A lookup says as much.
            surprise = _surprise(X[: _SAMPLE_ROWS * 10, rule.places], n_sources)
            is_sure = surprise > evidence + n_sources * math.log(X.shape[1])
            if is_sure and not rule.is_broken(X).any():
                rules.add(rule)
                break
    # A derived column can hide other relations, by standing in for one of its sources.
    if len(free := [j for j in places if j not in rules.by_target]) < len(places):
        _add_formulas(rules, columns, sample, X, free, evidence)


def _surprise(cells: Floats, n_fitted: int) -> float:
    """Return the log of the odds against guessing the last column in complete rows."""
    x = cells[~np.isnan(cells).any(axis=1), -1]
    counts = np.unique(x, return_counts=True)[1]
    return float(
        -counts @ np.log(counts / len(x)) - (n_fitted + 1) * math.log1p(len(x))
    )


def _add_orders(
    rules: _Rules, columns: list[Column], sample: Floats, X: Floats, places: list[int]
) -> None:
    def heaped(j: int) -> float:
        return round(float(np.mean(find(columns[j].values, sample[:, j]) >= 0)), 1)

    above: dict[int, set[int]] = {j: set() for j in places}
    for low, high, is_listed in find_orders(columns, sample, X, places):
        is_implied = high in above[low]
        for j in places:
            if j == low or low in above[j]:
                above[j] |= {high, *above[high]}
        if is_implied or low in rules.ancestors(high) or high in rules.ancestors(low):
            continue
        # A derived column's own heaps are lost, so the smoother one is derived.
        ways = [(low, high, 1), (high, low, -1)][
            :: 1 if heaped(high) <= heaped(low) else -1
        ]
        # The difference from a date such as 9999-12-31 means nothing.
        are_dates = columns[low].is_text
        has_code = are_dates and len(columns[low].values) + len(columns[high].values)
        orders = [Order(columns, [source, target]) for source, target, _ in ways]
        for order, (*_, sign) in zip(orders, ways, strict=True):
            column = columns[order.target]
            order.sign, order.is_listed = sign, is_listed
            has_own_grid = getattr(column, "width", 0) >= column.step or are_dates
            is_plain = has_own_grid if column.has_steps else not len(column.values)
            is_plain = is_plain and not (column.is_closed or has_code)
            order.derives = bool(is_plain and rules.allows(order))
        order = max(orders, key=lambda order: order.derives)
        if order.derives or is_listed or has_code:
            rules.add(order)


def _add_copies(
    rules: _Rules, columns: list[Column], sample: Floats, places: list[int]
) -> None:
    free = [j for j in places if j not in rules.by_target and not columns[j].is_text]
    counts: Counter[int] = Counter()
    for copy in find_copies(columns, sample, free):
        if max(counts[j] for j in copy.places) < MOST_COPIES:
            counts.update(copy.places)
            rules.add(copy)
