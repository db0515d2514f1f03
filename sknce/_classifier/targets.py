"""The classifier's y: its checks, and the rule for classes that a fit never saw."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sknce._tables.checking import check_weights
from sknce._tables.labels import (
    check_labels,
    check_one_per_row,
    find_labels,
    index_labels,
)
from sknce._utils.typing import Labels
from sknce._utils.validation import check_option


def check_targets(
    y: Any, sample_weight: ArrayLike | None, n_rows: int
) -> tuple[Labels, NDArray[np.float64]]:
    """Return a class label and a weight for each row."""
    if y is None:
        raise ValueError(
            "A classifier requires y to be passed, but the target y is None. Give the "
            "class of each row."
        )
    labels = check_labels(y)
    check_one_per_row(n_rows, len(labels))
    if (
        labels.dtype.kind in "fc"
        and (fractional := labels != labels.real.round()).any()
    ):
        raise ValueError(
            f"Unknown label type: y is continuous, with values such as "
            f"{labels[fractional][0]}. A classifier needs class labels: bin the "
            "values, or if they do name classes, turn them into strings."
        )
    weights = check_weights(sample_weight, n_rows)
    return labels, np.ones(n_rows) if weights is None else weights


def find_classes(labels: Labels, name: str) -> Labels:
    """Return the distinct labels in order, of which there must be two or more."""
    classes = index_labels(labels, name)[0]
    if len(classes) < 2:
        raise ValueError(
            f"{name} holds only {len(classes)} class: {classes.tolist()}. A classifier "
            "needs more than one class."
        )
    return classes


def index_classes(
    labels: Labels, classes: Labels, unseen: str, fix: str
) -> NDArray[np.int32]:
    """Return each label's index in `classes`, or -1 if `unseen` allows for that."""
    check_option("unseen", unseen, ("warn", "ignore", "raise"))
    targets = find_labels(labels, classes)
    if (strangers := labels[targets < 0]).size:
        problem = (
            f"{len(strangers)} of the {len(labels)} labels in y, such as "
            f"{strangers[:1].tolist()[0]!r}, are not among the fitted classes."
        )
        if unseen == "raise" or len(strangers) == len(labels):
            raise ValueError(f"{problem} {fix}")
        if unseen == "warn":
            warnings.warn(
                f"{problem} These unseen rows are left out; pass unseen='ignore' to "
                "accept that.",
                stacklevel=4,
            )
    return targets


def scorable(
    y: Any, sample_weight: ArrayLike | None, n_rows: int, classes: Labels, unseen: str
) -> tuple[NDArray[np.int32], NDArray[np.float64]]:
    """Return targets and weights, in which a row of an unseen class has weight 0."""
    labels, weights = check_targets(y, sample_weight, n_rows)
    fix = "Score rows of the classes that the model was fitted on."
    targets = index_classes(labels, classes, unseen, fix)
    weights = np.where(targets < 0, 0.0, weights)
    if not weights.any():
        raise ValueError(f"sample_weight is zero for all rows of known classes. {fix}")
    return np.maximum(targets, 0), weights
