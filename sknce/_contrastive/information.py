"""Mutual information, estimated by the InfoNCE bound on held-out rows."""

import math
import warnings
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import ndtri
from scipy.stats import rankdata

from sknce._contrastive.bound import N_CANDIDATES, bound_terms, margins
from sknce._contrastive.holdout import MOST_HELD_OUT, Judge, split_pairs
from sknce._contrastive.pairs import Pairs
from sknce._contrastive.passes import Training
from sknce._contrastive.ratio_critic import RatioCritic
from sknce._contrastive.sides import check_side, is_categorical
from sknce._contrastive.task import ContrastTask
from sknce._tables.labels import check_labels, check_one_per_row, index_labels
from sknce._tables.scaling import ColumnScaler, is_mostly_zero
from sknce._training import EarlyStopping, Streams, Workers, group_examples, run_epochs
from sknce._utils.memory import check_memory
from sknce._utils.typing import Floats, Indices, Labels, Rng, Seed, Table
from sknce._utils.validation import (
    check_flag,
    check_int,
    check_layer_sizes,
    check_n_jobs,
    check_real,
    is_auto,
)

_FEWEST_ROWS = 20
_NEAR_CEILING = 1.0
_N_ORDERS = 4
_HEAVY_KURTOSIS = 8
_VALIDATION_FRACTION = 0.15
_ALPHA = 0.5
# Hidden layers may memorize fewer independent rows or blocks than this before the
# linear part has learned them, so a critic without hidden layers is tried too.
_FEW_GROUPS = 300
# Keeps one wrong row from dragging the estimate down, at a cost of 0.001 nats.
_DOUBT = 1e-3


@dataclass(frozen=True)
class MutualInformation:
    """The result of :func:`mutual_information`. ``float(result)`` is the estimate.

    Attributes
    ----------
    estimate : float
        A lower bound on the mutual information, in nats, up to sampling error. For
        independent data it may be a little below zero.
    standard_error : float
        The sampling error of `estimate`. It does not cover the gap between the bound
        and the true information. For a series it comes from the test blocks, and is
        infinite if `test_size` allows only one.
    ceiling : float
        The log of the number of candidates, which `estimate` cannot exceed.
    """

    estimate: float
    standard_error: float
    ceiling: float

    def __float__(self) -> float:
        return self.estimate


def mutual_information(
    X: Any,
    y: Any,
    *,
    discrete_y: bool | str = "auto",
    n_candidates: int = N_CANDIDATES,
    test_size: float = 0.3,
    n_components: int = 32,
    hidden_layer_sizes: tuple[int, ...] = (64, 64),
    max_iter: int | str = "auto",
    learning_rate: float = 0.01,
    random_state: Seed = None,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> MutualInformation:
    """Estimate the mutual information between the rows of X and those of y.

    A critic learns on some rows to pick each row's partner out of `n_candidates`. On
    the other rows, ``log(n_candidates)`` minus its loss is a lower bound on the
    information (van den Oord et al. 2018; Poole et al. 2019). The bound is tight when
    the rows are many and the information is well below that ceiling.

    Columns are scaled inside, so their units do not matter, and heavy-tailed ones are
    replaced by their ranks' normal scores. Copies of a row stay on one side of the
    split, and the rows of a series are split in blocks; see :ref:`held_out_rows`.

    Read more in the :ref:`User Guide <mutual_information>`.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples,) or (n_samples, n_features)
        One variable.
    y : array-like or sparse matrix of shape (n_samples,) or (n_samples, n_outputs)
        The other: numbers, or one column of class labels.
    discrete_y : bool or "auto", default="auto"
        Whether y holds class labels. "auto" says so of one column that is categorical
        or not numeric, or that holds whole numbers with at most ``2 sqrt(n_samples)``
        distinct values.
    n_candidates : int, default=128
        N, the number of rows among which a partner is sought; all test rows if they
        are fewer. More raise the ceiling and take longer.
    test_size : float, default=0.3
        The share of rows on which the bound is evaluated.
    n_components : int, default=32
        The length of the critic's vectors: about the number of separate directions of
        dependence that it can hold.
    hidden_layer_sizes : tuple of int, default=(64, 64)
        The widths of the hidden layers on each side. With under 300 independent rows,
        or blocks of a series, a critic without them is tried too.
    max_iter : int or "auto", default="auto"
        The most epochs. The best is chosen on a part of the training rows. "auto" is
        about 700 steps of 256 rows, and from 4 to 300 epochs.
    learning_rate : float, default=0.01
        AdamW's first step size, which falls linearly to zero.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the split and the training.
    n_jobs : int, default=None
        The number of threads, BLAS included. None is one, and -1 one on each core.
    verbose : int, default=0
        Whether to show a progress bar.

    Returns
    -------
    result : MutualInformation
        With the attributes `estimate`, `standard_error` and `ceiling`, in nats.

    Warns
    -----
    UserWarning
        If the estimate is within one nat of the ceiling, where the true information
        may be far higher.

    Examples
    --------
    >>> from sknce import mutual_information
    >>> from sknce.datasets import make_correlated_gaussians
    >>> X, y = make_correlated_gaussians(3000, 2, information=1.0, random_state=0)
    >>> result = mutual_information(X, y, max_iter=20, random_state=0)
    >>> abs(result.estimate - 1.0) < 3 * result.standard_error < 0.15
    True
    >>> round(result.ceiling, 2)
    4.85
    """
    check_n_jobs("n_jobs", n_jobs)
    check_real("learning_rate", learning_rate, 0, closed="neither")
    if not is_auto(max_iter):
        check_int("max_iter", max_iter)
    n_candidates = check_int("n_candidates", n_candidates, 2)
    test_size = check_real("test_size", test_size, 0, 1, "neither")
    hidden = check_layer_sizes("hidden_layer_sizes", hidden_layer_sizes)
    widths = (*hidden, check_int("n_components", n_components))
    X, (y, is_labels) = check_side(X, "X"), _encode_y(y, discrete_y)
    check_one_per_row(X.shape[0], y.shape[0])
    relatives = group_examples(X, y)
    sides = [_tame_tails(X), y if is_labels else _tame_tails(y)]
    pairs = Pairs(sides, [ColumnScaler(side) for side in sides])
    streams = Streams.from_seed(random_state)
    training, held_out, test = _split(relatives, test_size, streams.hold_out)
    n_candidates = min(n_candidates, len(test))
    check_memory(
        2 * pairs.n_bytes(widths, max(n_candidates, 256) // 2),
        f"A critic with n_components={n_components} and hidden_layer_sizes={hidden}",
        "Lower one of them.",
    )

    def train(widths: tuple[int, ...], workers: Workers, verbose: int = 0) -> Judge:
        critic = RatioCritic(pairs.scalers, widths, streams.weights)
        judge = Judge(critic, pairs, held_out, seed=0, learn_scale=True, doubt=_DOUBT)
        task = ContrastTask(
            critic,
            pairs,
            training,
            k=n_candidates - 1,
            learn_scale=True,
            alpha=_ALPHA,
            streams=streams,
            run=Training(streams.draws, workers),
        )
        n_epochs = task.n_epochs(max_iter, n_steps=700, most=300)
        patience = SimpleNamespace(n_iter_no_change=max(5, n_epochs // 2), tol=0.0)
        run_epochs(
            task,
            max_iter=n_epochs,
            learning_rate=learning_rate,
            stopping=EarlyStopping.watching(task, judge.score, patience, warn=False),
            verbose=verbose,
        )
        return judge

    with Workers(n_jobs) as workers:
        judge = train(widths, workers, verbose)
        if hidden and len(np.unique(relatives)) < _FEW_GROUPS:
            judge = max(judge, train(widths[-1:], workers), key=Judge.score)
        critic = judge.critic
        # A series may stray from all that the critic has seen. So the test rows may
        # lower its confidence further, though never raise it.
        second_judge = replace(judge, members=test[:MOST_HELD_OUT])
        scale = min(judge.scale(), second_judge.scale())
        # Each test row's term of the bound is a mean over several draws of its rivals.
        terms = np.zeros(len(test))
        for _ in range(_N_ORDERS):
            order = streams.hold_out.permutation(len(test))
            parts = margins(critic, pairs, test[order], n_candidates, streams.draws)
            found = np.concatenate([bound_terms(x, scale, _DOUBT) for x in parts])
            terms[order] += found / _N_ORDERS

    result = MutualInformation(
        float(terms.mean()),
        _standard_error(terms, relatives[test]),
        math.log(n_candidates),
    )
    if result.estimate > result.ceiling - min(_NEAR_CEILING, result.ceiling / 2):
        fix = "Raise n_candidates" if n_candidates < len(test) else "Use more rows"
        warnings.warn(
            f"The estimate, {result.estimate:.2f} nats, is near its ceiling of "
            f"log({n_candidates}) = {result.ceiling:.2f}, so the true information may "
            f"be far higher. {fix} for a higher ceiling.",
            stacklevel=2,
        )
    return result


def _standard_error(terms: Floats, relatives: Indices) -> float:
    """Return the standard error of the mean. Terms of `relatives` may be dependent."""
    groups = np.unique(relatives, return_inverse=True)[1]
    sums = np.bincount(groups, terms - terms.mean())
    if len(sums) < 2:
        return math.inf
    return math.sqrt(len(sums)) * float(sums.std(ddof=1)) / len(terms)


def _split(relatives: Indices, test_size: float, rng: Rng) -> tuple[Indices, ...]:
    """Return the pairs to train on, those that choose the epoch, and the test pairs."""
    n_rows, n_test = len(relatives), round(test_size * len(relatives))
    if n_rows < _FEWEST_ROWS or not 2 <= n_test <= n_rows - 4:
        raise ValueError(
            f"{n_rows} rows with test_size={test_size} are too few to train on some "
            f"and evaluate on others. Use at least {_FEWEST_ROWS} rows, better "
            "thousands, and a test_size that leaves several on each side."
        )
    rest, test = split_pairs(np.arange(n_rows), relatives, n_test, rng, fewest_kept=4)
    count = min(math.ceil(_VALIDATION_FRACTION * len(rest)), MOST_HELD_OUT)
    return *split_pairs(rest, relatives, count, rng), test


def _encode_y(y: Any, discrete_y: bool | str) -> tuple[Table, bool]:
    """Return y as an indicator for each class and True, or as numbers and False."""
    if y is None:
        raise ValueError("y is None. Give the second variable, a row for each of X.")
    labels = None
    if not sparse.issparse(y) and np.shape(y)[1:] in ((), (1,)):
        labels = check_labels(np.ravel(y) if np.shape(y)[1:] else y)
    if is_auto(discrete_y):
        discrete_y = labels is not None and (is_categorical(y) or _are_classes(labels))
    if not check_flag("discrete_y", discrete_y):
        return check_side(y, "y"), False
    codes = index_labels(check_labels(y) if labels is None else labels)[1]
    parts = np.ones(len(codes)), codes, np.arange(len(codes) + 1)
    return sparse.csr_matrix(parts), True


def _are_classes(labels: Labels) -> bool:
    if labels.dtype.kind not in "iuf":
        return True
    distinct = np.unique(labels)
    whole = (distinct == distinct.round()).all()
    return bool(whole and len(distinct) <= 2 * math.sqrt(len(labels)))


def _tame_tails(table: Table) -> Table:
    """Replace heavy-tailed columns by the normal scores of their ranks.

    The information stays as it is. Other columns are left alone, since ranks would
    close the gaps between clusters and bend straight relations.
    """
    if is_mostly_zero(table):
        return table
    table = table.toarray() if sparse.issparse(table) else table
    tamed = ColumnScaler(table).transform(table, np.float32)
    for raw, column in zip(table.T, tamed.T, strict=True):
        if np.square(np.square(column)).mean() > _HEAVY_KURTOSIS:
            column[:] = ndtri(rankdata(raw) / (len(raw) + 1))
    return tamed
