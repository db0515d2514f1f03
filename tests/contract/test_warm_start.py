"""Under warm_start, a change to any parameter takes effect or is refused.

A new parameter fails here until it has a line in `SHARED` or in `OWN`.
"""

import copy
import re
from functools import cache
from typing import Any, NamedTuple

import joblib
import pytest

from tests.contract.cases import CASES


class Change(NamedTuple):
    """A new value, and the settings of the first fit under which it matters."""

    value: Any
    given: tuple[tuple[str, Any], ...] = ()
    #: Whether it cannot be followed in full, so that a different result is not enough.
    must_report: bool = False


def to(value, *, must_report=False, **given):
    return Change(value, tuple(given.items()), must_report)


def reported(value, **given):
    return to(value, must_report=True, **given)


def jitter(X, rng):
    return X + rng.normal(size=X.shape)


def first_letters(text):
    return [word[:2] for word in text.split()]


#: These are read anew by each call, and are not meant to change a result.
INERT = {"cache_dir", "memory", "n_jobs", "verbose"}
STOPS = {"early_stopping": True, "max_iter": 3, "n_iter_no_change": 1, "tol": 1e9}
SHARED = {
    "alpha": to(3.0),
    "batch_size": to(77),
    "dropout": to(0.4, hidden_layer_sizes=(4,)),
    "early_stopping": to(False, **STOPS),
    "hidden_layer_sizes": reported((5,)),
    "k": to(3),
    "learning_rate": to(0.0123),
    "max_iter": to(2),
    "max_vocab_size": reported(4),
    "min_count": reported(150),
    "n_components": reported(3),
    "n_iter_no_change": to(2, **STOPS),
    "noise": to("uniform"),
    "objective": to("ranking"),
    "random_state": to(1),
    "tokenizer": reported(first_letters),
    "tol": to(0.0, **STOPS),
    "validation_fraction": to(0.4, **STOPS),
    "vocabulary": reported(["w0", "w1", "w2"]),
    "warm_start": to(False),
}
OWN = {
    "density": {
        "bounds": reported((-50, 50)),
        "contamination": to(0.3),
        "novelty": to(True),
        "column_types": reported("continuous"),
        "energy": reported("gaussian"),
        "max_partition_samples": to(
            1000, max_partition_samples=20_000, learning_rate=0.1, max_iter=5
        ),
        "partition_tol": to(
            0.5,
            partition_tol=0.0,
            max_partition_samples=20_000,
            learning_rate=0.1,
            max_iter=5,
        ),
        "noise": [reported("uniform"), to("uniform", energy="gaussian", max_iter=20)],
        "tol": to(0.0, **STOPS | {"learning_rate": 0.01, "batch_size": 100}),
    },
    "classifier": {
        "alpha": [to(3.0), reported("auto", alpha=3.0)],
        "objective": to("binary"),
    },
    "encoder": {
        "augment": to(jitter, pairs="augment"),
        "augment_rate": to(1.0, pairs="augment", augment=jitter),
        "context_size": reported(2, pairs="future"),
        "corruption": to(0.6, pairs="augment"),
        "horizon": reported(1, pairs="future"),
        "input_dropout": to(0.4),
        "pairs": reported("augment"),
        "share_network": reported(True, share_network=False),
        "skip_short": to(False, pairs="future"),
        "temperature": to(0.9),
    },
    "language": {
        "architecture": reported("lstm"),
        "context_size": reported(2),
        "history_decay": reported(0.5),
        "history_size": reported(5),
        "max_runs": to(5),
        "mixture": to(False),
        "ngram_size": reported(3),
        "normalizer": to("per_context"),
        "unknown": to("token", vocabulary=("w0", "w1", "w2")),
    },
    "embedder": {
        # A warm start chooses the vocabulary anew.
        "max_vocab_size": to(4),
        "min_count": to(180),
        "vocabulary": to(["w0", "w1", "w2"]),
        "init": reported((["w0"], [[1.0] * 8])),
        "max_subwords": to(3, subwords=(2, 3)),
        "subwords": to((2, 3)),
        "model": reported("cbow"),
        "objective": to("binary"),
        "pooling": to("weighted"),
        "pooling_smoothing": to(0.1, pooling="weighted"),
        "subsample": to(0.01),
        "window": to(2),
    },
}
OWN["autoregressive"] = OWN["density"] | {
    "point_masses": reported(False),
    "rules": reported(False),
    "min_frequency": reported(1),
}
OWN["regressor"] = {
    "column_types": reported("continuous"),
    "dropout": to(0.4),
    "min_frequency": reported(2),
    "n_blocks": reported(2),
    "n_bumps": reported(2),
    "n_networks": reported(3),
    "n_units": reported(8),
    "point_masses": reported(False),
    "tol": to(0.0, **STOPS | {"learning_rate": 0.01, "batch_size": 100}),
}
OWN["imputer"] = OWN["regressor"] | {
    "rules": reported(False),
    "sample_posterior": to(True),
}
#: Parameters that only the energy of the other density case reads.
UNUSED = {
    "autoregressive": {"max_partition_samples", "partition_tol"},
    "imputer": {"add_indicator"},  # Its table has no gaps to indicate.
    "density": {"point_masses", "rules", "min_frequency"},
}


def refit(case_name, estimator):
    """Return all that a user can see of a further fit."""
    case = CASES[case_name]
    # The first sequence is too short, so that skip_short matters.
    is_grouped = getattr(estimator, "pairs", None) == "future"
    groups = {"groups": [0] + [1] * (len(case.X) - 1)} if is_grouped else {}
    estimator.fit(case.X, case.y, **groups)
    seen = [case.output(estimator), estimator.score(case.X, case.y)]
    names = ("loss_curve_", "validation_scores_", "offset_")
    return joblib.hash(seen + [getattr(estimator, name, None) for name in names])


@cache
def start(case_name, given):
    """Return a fitted estimator, and what a further fit gives if nothing changes."""
    estimator = CASES[case_name].make(max_iter=1, warm_start=True)
    if "skip_short" in estimator.get_params():
        estimator.set_params(skip_short=True)
    refit(case_name, estimator.set_params(**dict(given)))
    return estimator, refit(case_name, copy.deepcopy(estimator))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("case_name", "name"),
    [
        (case_name, name)
        for case_name, case in CASES.items()
        for name in case.prototype.get_params(deep=False)
        if name not in INERT | UNUSED.get(case_name, set())
    ],
)
def test_a_change_takes_effect_or_is_reported(case_name, name):
    changes = (SHARED | OWN[case_name]).get(name)
    assert changes, f"Say in {__file__} what a warm start does with a new {name}."
    for change in changes if isinstance(changes, list) else [changes]:
        fitted, unchanged = start(case_name, change.given)
        assert fitted.get_params()[name] != change.value
        estimator = copy.deepcopy(fitted).set_params(**{name: change.value})
        try:
            result, report = refit(case_name, estimator), ""
        except ValueError as error:
            result, report = unchanged, str(error)
        fix = "skip_short=True" if name == "skip_short" else "warm_start"
        is_reported = re.search(rf"\b{name}\b", report) and fix in report
        assert is_reported or (result != unchanged and not change.must_report), report
