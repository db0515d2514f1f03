"""The regressor and the imputer beside their peers, one of which is NGBoost.

The part "speed" also runs the earlier checkout of sknce that RELEASED names, if it is
set. So that a new process can choose its checkout, each part imports sknce itself.
"""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from _common import cpu_timed, in_new_process, peak_megabytes, report, run
from scipy import stats
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer
from sklearn.linear_model import BayesianRidge
from sklearn.metrics import mean_pinball_loss, root_mean_squared_error
from table_speed import both as in_each_checkout
from table_speed import compare
from threadpoolctl import threadpool_limits

SPLITS = {"concrete": 20, "energy": 20, "yacht": 20, "kin8nm": 5, "power": 5}
SPLITS["protein"] = 1
LEVELS = [0.05, 0.5, 0.95]


def split(data: Path, name: str, number: int) -> list[np.ndarray]:
    """Return the training X and y of a standard split, and its test X and y."""
    table = np.load(data / "regression" / f"{name}.npz")
    X, y, test = table["X"], table["y"].ravel(), table["test"][number]
    return [np.delete(X, test, axis=0), np.delete(y, test), X[test], y[test]]


def likelihood(data: Path) -> None:
    from sknce import NCERegressor

    for name, n_splits in SPLITS.items():
        results = []
        for number in range(n_splits):
            X, y, X_test, y_test = split(data, name, number)
            model = NCERegressor(point_masses=False, random_state=number)
            _, seconds = cpu_timed(model.fit, X, y)
            low, high = model.predict_interval(X_test).T
            boosting = HistGradientBoostingRegressor(random_state=0).fit(X, y)
            results.append(
                {
                    "negative log-likelihood": -model.log_density(
                        X_test, y_test
                    ).mean(),
                    "RMSE": root_mean_squared_error(y_test, model.predict(X_test)),
                    "boosting's RMSE": root_mean_squared_error(
                        y_test, boosting.predict(X_test)
                    ),
                    "coverage of 90% intervals": np.mean(
                        (low <= y_test) & (y_test <= high)
                    ),
                    "fit, CPU seconds": seconds,
                }
            )
        for label, values in pd.DataFrame(results).items():
            report(f"{name}: {label}", values.mean(), f"+- {values.sem():.2g}")


def ngboost(data: Path) -> None:
    from ngboost import NGBRegressor

    from sknce import NCERegressor

    for name in ("concrete", "power"):
        X, y, X_test, y_test = split(data, name, 0)
        ours, seconds = cpu_timed(
            NCERegressor(point_masses=False, random_state=0).fit, X, y
        )
        loss = -ours.log_density(X_test, y_test).mean()
        report(f"{name}: sknce's fit, CPU seconds", seconds, f"loss {loss:.2f}")
        peer, seconds = cpu_timed(NGBRegressor(verbose=False, random_state=0).fit, X, y)
        loss = -peer.pred_dist(X_test).logpdf(y_test).mean()
        report(f"{name}: NGBoost's fit, CPU seconds", seconds, f"loss {loss:.2f}")


def quantiles(data: Path) -> None:
    from tables import IMPUTED, categories, load

    from sknce import NCERegressor

    for name in ("california", "abalone"):
        train, test = load(data, name)
        both = categories(pd.concat([train, test]))
        y, y_test = np.split(both.pop(IMPUTED[name]).to_numpy(), [len(train)])
        X, X_test = both[: len(train)], both[len(train) :]
        ours = NCERegressor(random_state=0).fit(X, y).predict_quantiles(X_test, LEVELS)
        for level, own in zip(LEVELS, ours.T, strict=True):
            peer = HistGradientBoostingRegressor(
                loss="quantile", quantile=level, random_state=0
            )
            guesses = {"sknce": own, "boosting": peer.fit(X, y).predict(X_test)}
            for label, guess in guesses.items():
                loss = mean_pinball_loss(y_test, guess, alpha=level)
                report(f"{name}: pinball loss at {level}, {label}", loss)


def linear(data: Path) -> None:
    """Fit 300 rows of 10 columns, which explain about a third of the variance."""
    from sknce import NCERegressor

    excess = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(3300, 10))
        y = X @ rng.normal(size=10) + 4.5 * rng.normal(size=len(X))
        ours = NCERegressor(random_state=seed).fit(X[:300], y[:300])
        ridge = BayesianRidge().fit(X[:300], y[:300]).predict(X[300:], return_std=True)
        theirs = stats.norm.logpdf(y[300:], *ridge)
        excess.append(np.mean(theirs - ours.log_density(X[300:], y[300:])))
    report("nats below BayesianRidge", np.mean(excess), f"at most {max(excess):.3f}")


def tiny_table(kind: str, n_rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng([seed, n_rows])
    X = rng.normal(size=(n_rows, 80 if kind == "wide" else 3))
    errors = rng.normal(size=n_rows)
    targets = {
        "line": X.sum(axis=1) + 1.5 * errors,
        "wide": X[:, :5].sum(axis=1) + errors,
        "curve": np.sin(2 * X[:, 0]) + 0.15 * errors,
        "skewed": np.exp(0.7 * X[:, 0] + 0.6 * errors),
        "heavy tails": 2 * X[:, 0] + rng.standard_t(3, n_rows),
    }
    return X, targets[kind]


def tiny(data: Path) -> None:
    """Count how many of 300 new rows the 90% intervals hold."""
    from sknce import NCERegressor

    for n, n_seeds in {10: 4, 20: 3, 40: 3, 100: 2, 300: 1}.items():
        held = []
        for kind in ("line", "wide", "curve", "skewed", "heavy tails"):
            for seed in range(n_seeds):
                X, y = tiny_table(kind, n + 300, seed)
                model = NCERegressor(random_state=seed).fit(X[:n], y[:n])
                low, high = model.predict_interval(X[n:]).T
                held.append(np.mean((low <= y[n:]) & (y[n:] <= high)))
        note = f"+- {stats.sem(held):.3f}; from {min(held):.2f} to {max(held):.2f}"
        report(f"{n} rows, {len(held)} tables: share held", np.mean(held), note)


def noise(data: Path) -> None:
    from sknce import NCERegressor

    for k in (1, 4, 16):
        scores = []
        for number in range(3):
            X, y, *test = split(data, "yacht", number)
            model = NCERegressor(noise="gaussian", k=k, point_masses=False)
            model.set_params(random_state=number).fit(X, y)
            scores.append(model.log_density(*test).mean())
        report(f"yacht: log-likelihood with Gaussian noise, k={k}", np.mean(scores))


def compare_imputers(name: str, train: pd.DataFrame, test: pd.DataFrame) -> None:
    """Blank a fifth of all cells, and compare the errors in standardized numbers."""
    from sknce import NCEDensityEstimator, NCEImputer

    rng, numbers = np.random.default_rng(0), list(train.select_dtypes("number"))
    mean, scale = train[numbers].mean(), train[numbers].std()
    train, blanked = (x.mask(rng.random(x.shape) < 0.2) for x in (train, test))

    def error(standardized: np.ndarray) -> float:
        errors = standardized - ((test[numbers] - mean) / scale).to_numpy()
        return np.sqrt(np.nanmean(errors[blanked[numbers].isna()] ** 2))

    for model in (NCEImputer(random_state=0), NCEDensityEstimator(random_state=0)):
        _, fit_seconds = cpu_timed(model.fit, train)
        filled = (getattr(model, "transform", None) or model.impute)(blanked)
        note = f"fit {fit_seconds:.1f} s"
        result = error(((filled[numbers] - mean) / scale).to_numpy())
        report(f"{name}: RMSE, {type(model).__name__}", result, note)
    both = pd.concat([train, blanked])
    levels = pd.get_dummies(both.drop(columns=numbers), dtype=float)
    fitted, gaps = np.split(np.c_[(both[numbers] - mean) / scale, levels], [len(train)])
    for peer in (IterativeImputer(max_iter=5, skip_complete=True), KNNImputer()):
        with warnings.catch_warnings(action="ignore"):
            filled = peer.fit(fitted).transform(gaps)
        report(f"{name}: RMSE, {type(peer).__name__}", error(filled[:, : len(numbers)]))


def imputation(data: Path) -> None:
    from tables import IMPUTED, load

    for name in IMPUTED:
        train, test = load(data, name)
        compare_imputers(name, train, test[:2000])


def time_filling(data: Path, name: str) -> list[float]:
    """Return the rows a second of up to 2,000 test rows, and of 20,000."""
    from tables import load

    import sknce

    train, test = load(data, name)
    is_new = hasattr(sknce, "NCEImputer")
    kind = sknce.NCEImputer if is_new else sknce.NCEDensityEstimator
    model = kind(random_state=0, n_jobs=2).fit(train).set_params(n_jobs=1)
    fill, rates = model.transform if is_new else model.impute, []
    for rows in (test[:2000], test.sample(20_000, replace=True, random_state=0)):
        gaps = rows.mask(np.random.default_rng(0).random(rows.shape) < 0.2)
        with threadpool_limits(1):
            fill(gaps[:50])
            times = [cpu_timed(fill, gaps)[1] for _ in range(15 if is_new else 1)]
        rates.append(len(gaps) / np.median(times))
        if not is_new:  # Its time is in proportion to the rows.
            return rates * 2
    return rates


def speed(data: Path) -> None:
    """Compare the imputer with the `impute` of a checkout that lacks it."""
    for name in ("adult", "california", "abalone"):
        results = in_each_checkout(time_filling, data, name)
        for i, size in enumerate(("up to 2,000", "20,000")):
            rates = {key: x[i] for key, x in results.items()}
            compare(f"{name}: filling {size} rows, rows a second", rates)


def fit_long_table(kind: type, n_rows: int) -> tuple[float, float]:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 20))
    X[:, 1::2] += np.sin(2 * X[:, ::2])
    y = X[:, 0] * X[:, 1] + rng.normal(size=n_rows)
    if hasattr(kind, "transform"):
        X[rng.random(X.shape, dtype=np.float32) < 0.1] = np.nan
    with threadpool_limits(1):
        return cpu_timed(kind(random_state=0).fit, X, y)[1], peak_megabytes()


def scale(data: Path) -> None:
    from sknce import NCEImputer, NCERegressor

    for kind in (NCERegressor, NCEImputer):
        for n_rows in (100_000, 1_000_000):
            seconds, megabytes = in_new_process(fit_long_table, kind, n_rows)
            label = f"{kind.__name__}, {n_rows:,} rows: fit, CPU seconds"
            report(label, seconds, f"peak {megabytes:,.0f} MB")


if __name__ == "__main__":
    parts = [likelihood, ngboost, quantiles, linear, tiny, noise]
    parts += [imputation, speed, scale]
    with threadpool_limits(1):
        run(__doc__, {part.__name__: part for part in parts})
