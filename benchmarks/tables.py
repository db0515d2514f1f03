"""NCEDensityEstimator on tables of mixed columns and of bits, beside its peers.

python benchmarks/tables.py --data DIR [mixed peer bits long shapes]

The part "peer" runs the Python named by the variable ARGN_PYTHON, in which
mostlyai-engine is installed.
"""

import os
import subprocess
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from _common import cpu_timed, peak_megabytes, report, run, timed
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_score
from threadpoolctl import threadpool_limits

from sknce import NCEDensityEstimator

IMPUTED = {"adult": "age", "california": "median_house_value", "abalone": "rings"}


def load(data: Path, name: str) -> list[pd.DataFrame]:
    folder = data / "mixed"
    if name in ("adult", "default", "shoppers"):
        return [pd.read_csv(folder / f"{name}.{x}.csv.gz") for x in ("train", "test")]
    table = pd.read_csv(next(folder.glob(f"{name}.csv*")))
    table = table.iloc[np.random.default_rng(0).permutation(len(table))]
    return [table[: len(table) * 4 // 5], table[len(table) * 4 // 5 :]]


def categories(table: pd.DataFrame) -> pd.DataFrame:
    text = table.select_dtypes(exclude="number")
    return table.astype(dict.fromkeys(text, "category"))


def detection(real: pd.DataFrame, samples: pd.DataFrame) -> float:
    """Return the ROC AUC of boosting that tells real rows from as many samples."""
    both = categories(pd.concat([real, samples], ignore_index=True))
    is_sample = np.arange(len(both)) >= len(real)
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    judge = HistGradientBoostingClassifier(random_state=0)
    return cross_val_score(judge, both, is_sample, cv=folds, scoring="roc_auc").mean()


def one_column(name: str, model, train: pd.DataFrame, test: pd.DataFrame) -> None:
    column, test = IMPUTED[name], test[:1500]
    filled = model.impute(test.assign(**{column: np.nan}))[column]
    both = categories(pd.concat([train, test]).drop(columns=column))
    boosting = HistGradientBoostingRegressor(random_state=0)
    guesses = boosting.fit(both[: len(train)], train[column]).predict(
        both[len(train) :]
    )
    ours, theirs = (np.linalg.norm(x - test[column]) for x in (filled, guesses))
    report(f"{name}: RMSE of imputed {column} over boosting's", ours / theirs)


def a_fifth(name: str, model, train: pd.DataFrame, test: pd.DataFrame) -> None:
    """Blank a fifth of all cells, and compare the errors in standardized numbers."""
    test = test.dropna()[:500]
    blanked = test.mask(np.random.default_rng(0).random(test.shape) < 0.2)
    numbers = list(train.select_dtypes("number"))
    mean, scale = train[numbers].mean(), train[numbers].std()

    def error(filled: np.ndarray) -> float:
        errors = filled - ((test[numbers] - mean) / scale).to_numpy()
        return np.sqrt(np.mean(errors[blanked[numbers].isna()] ** 2))

    ours = (model.impute(blanked)[numbers] - mean) / scale
    report(f"{name}: RMSE with a fifth blanked, sknce", error(ours.to_numpy()))
    both = pd.concat([train, blanked])
    parts = [(both[numbers] - mean) / scale] + [
        pd.get_dummies(both[x], dtype=float).mask(both[x].isna(), axis=0)
        for x in both.columns.drop(numbers)
    ]
    fitted, gaps = np.split(np.hstack(parts), [len(train)])
    # The one-hot columns make IterativeImputer slow, so it gets fewer rows.
    with warnings.catch_warnings(action="ignore"):
        iterative = IterativeImputer(max_iter=5, skip_complete=True).fit_transform(
            np.vstack([gaps, fitted[:5000]])
        )
    nearest = KNNImputer().fit(fitted).transform(gaps)
    for label, filled in {"IterativeImputer": iterative, "KNNImputer": nearest}.items():
        result = error(filled[: len(gaps), : len(numbers)])
        report(f"{name}: RMSE with a fifth blanked, {label}", result)


def odd_cell(model, train: pd.DataFrame, test: pd.DataFrame) -> None:
    """Give one number of each row another row's value, and see who names that cell."""
    rng, test = np.random.default_rng(0), test.dropna()
    numbers = list(train.select_dtypes("number"))
    rows, donors = test[:300].copy(), test[300:600]
    chosen = rng.integers(len(numbers), size=len(rows))
    is_chosen = chosen[:, None] == np.arange(len(numbers))
    rows[numbers] = np.where(is_chosen, donors[numbers], rows[numbers])
    pvalues = pd.DataFrame(model.cell_pvalues(rows), columns=rows.columns)[numbers]
    scores = ((rows[numbers] - train[numbers].mean()) / train[numbers].std()).abs()
    for label, oddness in {"cell_pvalues": -pvalues, "the z-score": scores}.items():
        share = np.mean(oddness.to_numpy().argmax(axis=1) == chosen)
        report(f"california: swapped cell named by {label}", share)


def mixed(data: Path) -> None:
    for name in IMPUTED:
        train, test = load(data, name)
        model, seconds = cpu_timed(NCEDensityEstimator(random_state=0).fit, train)
        report(f"{name}: fit, CPU seconds", seconds, f"score {model.score(test):.2f}")
        real = test.dropna()[:5000]
        report(f"{name}: detection AUC", detection(real, model.sample(len(real), 0)))
        one_column(name, model, train, test)
        a_fifth(name, model, train, test)
        if name == "california":
            odd_cell(model, train, test)


def peer(data: Path) -> None:
    script = Path(__file__).with_name("_tabular_argn.py")
    for name in IMPUTED:
        train, test = load(data, name)
        real = test.dropna()[:5000]
        with tempfile.TemporaryDirectory() as folder:
            paths = [Path(folder, x) for x in ("train.csv", "samples.csv")]
            train.to_csv(paths[0], index=False)
            command = [os.environ["ARGN_PYTHON"], script, *paths, str(3 * len(real))]
            seconds = subprocess.check_output(command, text=True).split()[-1]
            samples = pd.read_csv(paths[1]).dropna()[: len(real)]
        report(f"{name}: TabularARGN's fit, CPU seconds", float(seconds))
        report(f"{name}: its detection AUC", detection(real, samples))


def logistic_chain(train: np.ndarray, *others: np.ndarray, C: float) -> list[float]:
    """Return mean log-likelihoods under a regression of each bit on those before."""
    totals = np.zeros(len(others))
    for j, y in enumerate(train.T):
        ones = [np.full(len(X), (y.sum() + 1) / (len(y) + 2)) for X in others]
        if j and 0 < y.mean() < 1:
            model = LogisticRegression(C=C, max_iter=300).fit(train[:, :j], y)
            ones = [model.predict_proba(X[:, :j])[:, 1] for X in others]
        for i, (p, X) in enumerate(zip(ones, others, strict=True)):
            totals[i] += np.log(np.where(X[:, j], p, 1 - p)).mean()
    return totals.tolist()


def bits(data: Path) -> None:
    for name in ("nltcs", "plants", "jester", "baudio", "dna"):
        arrays = np.load(data / "binary" / f"{name}.npz")
        train, valid, test = (
            arrays[x].astype(float) for x in ("train", "valid", "test")
        )
        model, seconds = cpu_timed(NCEDensityEstimator(random_state=0).fit, train)
        report(f"{name}: sknce", model.score(test), f"{seconds:.0f} CPU seconds")
        _, chain = max(logistic_chain(train, valid, test, C=C) for C in (0.03, 0.3, 3))
        report(f"{name}: logistic chain", chain)


def twenty_columns(n_rows: int) -> pd.DataFrame:
    """Return related columns: 8 continuous, 4 of counts, 2 often zero and 6 of text."""
    rng = np.random.default_rng(0)
    loadings = rng.normal(size=(4, 20)) / 2
    Z = rng.normal(size=(n_rows, 4)) @ loadings + rng.normal(size=(n_rows, 20)) / 2
    columns = [*Z.T[:4], *np.exp(Z.T[4:8]), *rng.poisson(np.exp(Z.T[8:12]))]
    columns += list(np.maximum(Z.T[12:14], 0))
    for z, n_levels in zip(Z.T[14:], (2, 3, 5, 8, 12, 30), strict=True):
        codes = np.digitize(z, np.linspace(-2, 2, n_levels + 1)[1:-1])
        columns.append(
            pd.Categorical.from_codes(codes, [f"v{i}" for i in range(n_levels)])
        )
    table = pd.DataFrame({f"x{j}": column for j, column in enumerate(columns)})
    table.loc[rng.random(n_rows) < 0.05, "x0"] = np.nan
    return table


def long(data: Path) -> None:
    table = twenty_columns(1_100_000)
    test, model = table[-100_000:], NCEDensityEstimator(random_state=0, n_jobs=2)
    for n_rows in (100_000, 1_000_000):
        (_, wall), cpu = cpu_timed(timed, model.fit, table[:n_rows])
        (score, scoring), scoring_cpu = cpu_timed(timed, model.score, test)
        report(
            f"{n_rows:,} rows: fit, seconds", wall, f"CPU {cpu:.0f}, score {score:.3f}"
        )
        note = f"{len(test) / scoring_cpu:.0f} a CPU second"
        report(f"{n_rows:,} rows: rows scored a second", len(test) / scoring, note)
    report("peak memory of the process, MB", peak_megabytes())


def shapes(data: Path) -> None:
    """Compare with the exact score of independent columns with the true margins."""
    rng = np.random.default_rng(0)
    for label, n, d in [
        ("50 rows", 50, 5),
        ("one column", 1000, 1),
        ("500 columns", 1000, 500),
    ]:
        X = 0.8 * rng.normal(size=(n + 1000, 1)) + 0.6 * rng.normal(size=(n + 1000, d))
        model, seconds = cpu_timed(NCEDensityEstimator(random_state=0).fit, X[:n])
        independent = -d / 2 * (np.log(2 * np.pi) + np.mean(X[n:] ** 2))
        gain = model.score(X[n:]) - independent
        report(f"{label}: gain over independent columns", gain, f"{seconds:.0f} CPU s")
    level = rng.integers(10_000, size=105_000)
    x = 0.8 * rng.normal(size=10_000)[level] + 0.6 * rng.normal(size=len(level))
    table = pd.DataFrame({"x": x, "level": level.astype(str)}).astype(
        {"level": "category"}
    )
    model, seconds = cpu_timed(NCEDensityEstimator(random_state=0).fit, table[5000:])
    independent = -np.log(10_000) - (np.log(2 * np.pi) + np.mean(x[:5000] ** 2)) / 2
    gain = model.score(table[:5000]) - independent
    report("10,000 levels: gain over independent columns", gain, f"{seconds:.0f} CPU s")


if __name__ == "__main__":
    with threadpool_limits(1):
        run(
            __doc__, {part.__name__: part for part in (mixed, peer, bits, long, shapes)}
        )
