"""How real the table model's samples are, beside SDV's Gaussian copula.

python benchmarks/synthetic.py --data DIR [detection peer dates rules finding]

The detector needs xgboost. The part "peer" runs the Python named by the variable
SDV_PYTHON, in which sdv 2 is installed.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from _common import report, run, timed
from sklearn.metrics import pairwise_distances_argmin_min
from sklearn.model_selection import StratifiedKFold, cross_val_score
from tables import categories, load, twenty_columns
from xgboost import XGBClassifier

from sknce import NCEDensityEstimator
from sknce._tables.inference import Reading, infer_space
from sknce._tables.reading import RawTable

sys.path.append(str(Path(__file__).parents[1]))
from tests.tables.common import orders
from tests.tables.test_rules import correlated, rules_of

TABLES = ("adult", "default", "shoppers")
COPULA = """
import sys, pandas as pd
from sdv.metadata import Metadata
from sdv.single_table import GaussianCopulaSynthesizer
table = pd.read_csv(sys.argv[1])
model = GaussianCopulaSynthesizer(Metadata.detect_from_dataframes({"table": table}))
model.fit({"table": table})
model.sample(len(table))["table"].to_csv(sys.argv[1], index=False)
"""


def strict_detection(real: pd.DataFrame, samples: pd.DataFrame) -> float:
    """Return the ROC AUC of deep boosting that tells all training rows from samples."""
    both = categories(pd.concat([real, samples], ignore_index=True).convert_dtypes())
    both = both.astype(dict.fromkeys(both.select_dtypes("number"), float))
    for name in both.select_dtypes("category"):
        both[name] = both[name].astype(str).astype("category")
    judge = XGBClassifier(n_estimators=300, max_depth=6, enable_categorical=True)
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    is_sample = np.arange(len(both)) >= len(real)
    return cross_val_score(judge, both, is_sample, cv=folds, scoring="roc_auc").mean()


def nearer_to_training(
    train: pd.DataFrame, test: pd.DataFrame, samples: pd.DataFrame
) -> float:
    """Return the share of samples nearer to training rows than to as many test rows."""
    shares = []
    for seed in range(3):
        some = [train.sample(len(test), random_state=seed), test, samples[seed::3]]
        cells = pd.get_dummies(pd.concat(some), dtype=float).astype(float)
        numbers = list(train.select_dtypes("number"))
        cells[numbers] /= train[numbers].std()
        a, b, drawn = np.split(cells.to_numpy(), [len(test), 2 * len(test)])
        near, far = (pairwise_distances_argmin_min(drawn, x)[1] for x in (a, b))
        shares.append(np.mean(np.where(np.isclose(near, far), 0.5, near < far)))
    return float(np.mean(shares))


def detection(data: Path) -> None:
    for name in TABLES:
        train, test = load(data, name)
        model, seconds = timed(NCEDensityEstimator(random_state=0, n_jobs=2).fit, train)
        samples = model.sample(len(train), 0)
        note = f"{seconds:.0f} s, {len(model.rules_)} rules"
        report(f"{name}: strict detection", strict_detection(train, samples), note)
        share = nearer_to_training(train, test, samples)
        report(f"{name}: samples nearer to a training row", share)


def peer(data: Path) -> None:
    for name in TABLES:
        train = load(data, name)[0]
        with tempfile.TemporaryDirectory() as folder:
            train.to_csv(path := Path(folder, "table.csv"), index=False)
            command = [os.environ["SDV_PYTHON"], "-W", "ignore", "-c", COPULA, path]
            subprocess.run(command, check=True)
            found = strict_detection(train, pd.read_csv(path))
        report(f"{name}: strict detection of the Gaussian copula", found)


def dates(data: Path) -> None:
    train, digits = load(data, "beijing")[0], ["year", "month", "day", "hour"]
    table = train.drop(columns=[*digits, "No"]).assign(
        time=pd.to_datetime(train[digits])
    )
    model = NCEDensityEstimator(random_state=0, n_jobs=2).fit(table)
    both = table, model.sample(len(table), 0)
    spelled = [
        x.drop(columns="time").assign(**{k: getattr(x.time.dt, k) for k in digits})
        for x in both
    ]
    report("beijing: strict detection", strict_detection(*spelled), str(model.rules_))
    for digit in ("hour", "month"):
        real, drawn = (x.groupby(digit)["TEMP"].mean() for x in spelled)
        note = f"the real means span {np.ptp(real):.1f}"
        report(
            f"largest error of the mean temperature by {digit}",
            abs(real - drawn).max(),
            note,
        )


def rules(data: Path) -> None:
    rows = NCEDensityEstimator(random_state=0).fit(orders(3000)).sample(100_000, 0)
    is_broken = (
        ((rows.total - rows.net - rows.shipping).abs() > 1e-6)
        | (rows.shipped < rows.placed)
        | (rows[["net", "shipping", "refund"]] < 0).any(axis=1)
        | (rows.placed.dt.day_of_week > 4)
        | (rows.shipped.dt.day_of_week > 4)
        | (rows.refund.isna() == rows.returned)
        | (rows.city.str[5:].astype(int) % 5 != rows.country.str[5:].astype(int))
    )
    report("orders: share of samples that break a rule or a wall", is_broken.mean())
    found = [rule for seed in range(100, 200) for rule in rules_of(correlated(seed))]
    report("rules reported on 100 tables that have none", len(found), str(found))


def finding(data: Path) -> None:
    rng = np.random.default_rng(0)
    wide = 0.8 * rng.normal(size=(1000, 1)) + 0.6 * rng.normal(size=(1000, 500))
    tables = {"500 columns": wide.round(2), "a million rows": twenty_columns(10**6)}
    for label, table in tables.items():
        own = timed(infer_space, RawTable.of(table), Reading())[1]
        whole = timed(NCEDensityEstimator(random_state=0, n_jobs=2).fit, table)[1]
        report(
            f"{label}: share of a fit that finds types and rules",
            own / whole,
            f"of {whole:.0f} s",
        )


if __name__ == "__main__":
    parts = [detection, peer, dates, rules, finding]
    run(__doc__, {part.__name__: part for part in parts})
