"""The densities in saved/v2/densities, which release 0.2.0 wrote.

``records.json`` names each file's training table, and gives the release's results on
that table's `probes`. None of these files is ever written again.
"""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

FOLDER = Path(__file__).with_name("saved") / "v2" / "densities"


def tables():
    """Return the training tables by name. They come from no random generator."""
    i = np.arange(400)
    a, b, c = (np.sin(i * i * x) + np.sin(i * y) for x, y in [(1, 3), (2, 5), (3, 7)])
    numbers = pd.DataFrame(
        {
            "count": np.round(3 + 1.5 * a).astype(int),
            "amount": np.maximum(a + b, 0).round(2),
            "length": (b + 0.5 * c).round(9) + i * 1e-12,
            "flag": 10 * (c > 0),
        }
    )
    mixed = numbers.assign(
        kind=pd.Categorical(np.array(["a", "b", "c"])[np.digitize(a, [-0.5, 0.5])]),
        member=b > 0,
        postcode=[f"0{x}" for x in 2100 + i % 7],
        shop=[f"s{x}" for x in i * i % 347],
        grade=pd.Categorical(3 + 5 * (a > b)),
        constant=2.5,
    )
    return {
        "numbers": numbers,
        "array": numbers.to_numpy(dtype=float),
        "mixed": mixed.assign(length=mixed.length.mask(i % 9 == 0)),
        "polars": pl.DataFrame(mixed.drop(columns="shop").to_dict("list")),
        "levels": mixed[["kind", "count"]],
        "bits": np.column_stack([a, b, a + c]) > 0,
        "reals": np.column_stack([a, a + b]),
    }


def probes(table, takes_gaps):
    """Return some training rows and, for a pandas frame, changed copies of them."""
    rows = table[1:9]
    if not (takes_gaps and isinstance(table, pd.DataFrame)):
        return rows
    changed = rows.assign(
        count=rows["count"] + 0.3, amount=rows.amount + 0.004, flag=4 + rows.flag
    )
    if "kind" in rows:
        changed = changed.assign(kind=["new", "a"] * 4, constant=[2.5, 2.5, 2.5, 3] * 2)
    gaps = rows.assign(count=np.nan, length=rows.length.mask(rows.flag > 0))
    return pd.concat([rows, changed, gaps, rows.assign(length=30 * rows.length)])


def results(model, table):
    """Return what the model says about the table's probes."""
    rows = probes(table, model.__sklearn_tags__().input_tags.allow_nan)
    with warnings.catch_warnings(action="ignore"):
        return {
            "score_samples": model.score_samples(rows),
            "self_normalized": model.score_samples(rows, self_normalized=True),
            "log_density_ratio": model.log_density_ratio(rows),
            "energy": model.energy_.energy(rows),
            # With gaps, this follows what the model draws, which has been corrected.
            "decision_function": model.decision_function(rows[:8]),
        }
