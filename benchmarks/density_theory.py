"""NCEDensityEstimator against known answers. Most of the data is simulated.

python benchmarks/density_theory.py --data DIR [part ...]

The parts are wide, gaussian, lattices, coverage, coverage_sampled, grid, ica, intervals
and normalizers. Run wide first or alone, since it reports the most memory that the
process has held.
"""

import warnings
from pathlib import Path

import _lattices
import numpy as np
import pandas as pd
from _common import cpu_timed, peak_megabytes, report, run
from scipy import stats
from scipy.optimize import linear_sum_assignment
from sklearn.datasets import load_iris, make_moons
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import FunctionTransformer, PolynomialFeatures

from sknce import NCEDensityEstimator
from sknce.datasets import make_ica, make_ising
from sknce.energy import ExponentialFamily
from sknce.noise import BernoulliNoise, SphereNoise


def report_closed_form(label: str, X: np.ndarray, n_seeds: int) -> None:
    """Report the worst distance of a default fit from the maximum-likelihood one."""
    closed = stats.multivariate_normal(X.mean(axis=0), np.cov(X.T, bias=True))
    distances, losses, seconds = [], [], []
    for seed in range(n_seeds):
        model = NCEDensityEstimator("gaussian", random_state=seed)
        seconds.append(cpu_timed(model.fit, X)[1])
        distances.append(abs((model.energy_.mean_ - closed.mean) / X.std(axis=0)).max())
        losses.append(closed.logpdf(X).mean() - model.score(X))
    report(f"{label}: mean, in standard deviations off", max(distances), "target 0.1")
    report(f"{label}: score, in nats under", max(losses), "target 0.05")
    report(f"{label}: CPU seconds", np.mean(seconds))


def wide(_: Path) -> None:
    warnings.filterwarnings("ignore", "standard_errors_ and covariance_ are left out")
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 200)) @ (np.eye(200) + rng.normal(0, 0.05, (200, 200)))
    report_closed_form("200 columns", X, 1)
    report("peak megabytes of the process", peak_megabytes(), "target 500")


def gaussian(data: Path) -> None:
    penguins = pd.read_csv(data / "mixed" / "penguins.csv").filter(regex="_(mm|g)$")
    report_closed_form("iris", load_iris().data, 3)
    report_closed_form("penguins", penguins.dropna().to_numpy(), 3)


def lattice_case(name: str, n_rows: int, n_sites: int, rng: np.random.Generator):
    """Return an estimator, its data, and the true coefficients followed by log Z."""
    params = {"column_types": "categorical"}
    if name == "counts":
        coef, function = np.array([np.log(3), 1.5]), _lattices.count_statistics
        X, log_partition = _lattices.counts(n_rows, coef, rng)
        params = {"column_types": "integer", "bounds": (0, np.inf)}
    elif name == "Potts chain":
        coef, function = np.full(n_sites - 1, 1.0), lambda X: X[:, 1:] == X[:, :-1]
        X, log_partition = _lattices.potts_chain(n_rows, n_sites, 3, 1.0, rng)
    else:
        coef, function = np.full(n_sites - 1, 0.8), lambda X: X[:, 1:] * X[:, :-1]
        X, log_partition = _lattices.ising_chain(n_rows, n_sites, 0.8, rng)
    energy = ExponentialFamily(FunctionTransformer(function))
    model = NCEDensityEstimator(energy, random_state=rng.integers(2**31), **params)
    return model, X, np.append(coef, log_partition)


def exact_log_partition(name: str, coef: np.ndarray) -> float:
    if name == "counts":
        return _lattices.counts(1, coef, np.random.default_rng(0))[1]
    if name == "Potts chain":
        return np.log(3) + np.log(np.exp(coef) + 2).sum()
    return np.log(2) + np.log(2 * np.cosh(coef)).sum()


def lattices(_: Path) -> None:
    rng = np.random.default_rng(0)
    cases = [("counts", 5000, 1), ("Potts chain", 3000, 20), ("Ising chain", 3000, 40)]
    for name, n_rows, n_sites in cases:
        model, X, truth = lattice_case(name, n_rows, n_sites, rng)
        report(f"{name}: CPU seconds", cpu_timed(model.fit, X)[1])
        coef, note = model.energy_.coef_, "target 0.05"
        report(
            f"{name}: RMS error of coef_", np.sqrt(np.mean((coef - truth[:-1]) ** 2))
        )
        exact = exact_log_partition(name, coef)
        report(
            f"{name}: estimate less exact log Z",
            model.log_partition_estimate_ - exact,
            note,
        )
        report(f"{name}: learned less exact log Z", model.log_partition_ - exact, note)
        note = f"standard error {model.standard_errors_['log_partition']:.3f}"
        report(
            f"{name}: learned less the true model's",
            model.log_partition_ - truth[-1],
            note,
        )


def report_coverage(name: str, n_sites: int, n_fits: int = 300) -> None:
    rng, covered = np.random.default_rng(0), []
    for _ in range(n_fits):
        model, X, truth = lattice_case(name, 500, n_sites, rng)
        summary = model.set_params(partition_tol=0.1).fit(X).summary()
        covered.append((summary.lower < truth) & (truth < summary.upper))
    report(f"{name}: coverage of 95% intervals", np.mean(covered), "target 0.94-0.96")
    report(f"{name}: of those for log Z alone", np.mean(covered, axis=0)[-1])


def coverage(_: Path) -> None:
    # The three intervals of a fit of counts nearly always cover or miss together.
    report_coverage("counts", 1, n_fits=3000)
    report_coverage("Potts chain", 6)
    report_coverage("Ising chain", 10)


def coverage_sampled(_: Path) -> None:
    # This chain has too many states to be enumerated, so its draws are resampled.
    report_coverage("Ising chain", 19, n_fits=60)


def pseudo_likelihood(X: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Regress each spin on its neighbours, and average each edge's two estimates."""
    couplings = np.zeros(edges.shape[1])
    for site, spins in enumerate(X.T):
        ends, own = np.nonzero(edges == site)
        regression = LogisticRegression(C=1e9, fit_intercept=False, tol=1e-7)
        couplings[own] += regression.fit(X[:, edges[1 - ends, own]], spins).coef_[0] / 4
    return couplings


def grid(_: Path) -> None:
    edges = _lattices.grid_edges(8)
    truth = _lattices.IsingGrid(8, np.full(edges.shape[1], 0.44))
    products = FunctionTransformer(lambda X: X[:, edges[0]] * X[:, edges[1]])
    model = NCEDensityEstimator(ExponentialFamily(products), column_types="categorical")
    ours, peers, gaps, seconds = [], [], [], []
    for seed in range(3):
        X = truth.sample(5000, np.random.default_rng(seed))
        seconds.append(cpu_timed(model.set_params(random_state=seed).fit, X)[1])
        ours.append(model.energy_.coef_ - 0.44)
        peers.append(pseudo_likelihood(X, edges) - 0.44)
        exact = _lattices.IsingGrid(8, model.energy_.coef_).log_partition
        gaps.append(
            [model.log_partition_estimate_ - exact, model.log_partition_ - exact]
        )
    report("RMS error of the couplings", np.sqrt(np.mean(np.square(ours))))
    report("the same by pseudo-likelihood", np.sqrt(np.mean(np.square(peers))))
    for label, gap in zip(["estimated", "learned"], np.transpose(gaps), strict=True):
        report(f"largest error of the {label} log Z", abs(gap).max(), "target 0.1")
    report("CPU seconds", np.mean(seconds))


def ica_error(n_rows: int, seed: int) -> float:
    truth = make_ica(n_rows, random_state=seed)
    model = NCEDensityEstimator("ica", noise="gaussian", k=1, random_state=seed + 1000)
    found = model.fit(truth.data).energy_.components_
    match = found @ truth.components.T
    rows, columns = linear_sum_assignment(-abs(match))
    signs = np.sign(match[rows, columns])[:, None]
    return ((signs * found - truth.components[columns]) ** 2).sum()


def ica(_: Path) -> None:
    sizes = [1000, 2000, 4000, 8000, 16_000]
    errors = [np.mean([ica_error(n, seed) for seed in range(12)]) for n in sizes]
    report("log10 squared error at n = 16,000", np.log10(errors[-1]), "paper: -2.6")
    report("slope against n", np.polyfit(np.log(sizes), np.log(errors), 1)[0])


def intervals(_: Path) -> None:
    n_rows, rng = 2000, np.random.default_rng(0)
    truth = {"P": 1.0, "log Z": np.log(2 * np.pi) / 2}
    energy = ExponentialFamily(FunctionTransformer(lambda X: -(X**2) / 2))
    for k, variances in {1: (3.004, 1.261), 5: (2.222, 0.662)}.items():
        model = NCEDensityEstimator(
            energy, noise=stats.norm(0, 2**0.5), k=k, partition_tol=0.1
        )
        values, errors = [], []
        for seed in range(300):
            model.set_params(random_state=seed).fit(rng.normal(size=(n_rows, 1)))
            values.append([model.energy_.coef_[0], model.log_partition_])
            reported = model.standard_errors_
            errors.append([reported["coef"][0], reported["log_partition"]])
        columns = zip(truth, np.transpose(values), np.transpose(errors), strict=True)
        for (name, value, error), theory in zip(columns, variances, strict=True):
            label, note = f"k = {k}, {name}", f"theory {theory}"
            report(f"{label}: n times the variance", n_rows * value.var(ddof=1), note)
            report(f"{label}: as reported", n_rows * np.mean(error**2), note)
            covered = abs(value - truth[name]) < 1.96 * error
            report(f"{label}: coverage of 95% intervals", covered.mean())


def report_distance(label: str, model: NCEDensityEstimator, truth: float) -> None:
    distance = (model.log_partition_ - truth) / model.standard_errors_["log_partition"]
    report(f"{label}: standard errors from the true log Z", distance)


def normalizers(_: Path) -> None:
    truth = make_ising(20_000, 10, random_state=0)
    pairs = PolynomialFeatures(2, interaction_only=True, include_bias=False)
    model = NCEDensityEstimator(
        ExponentialFamily(pairs), noise=BernoulliNoise(), random_state=0
    )
    report_distance("Ising", model.fit(truth.data), truth.log_partition)

    X = stats.vonmises_fisher([0, 0, 1], 5).rvs(20_000, random_state=0)
    model.set_params(
        energy=ExponentialFamily(FunctionTransformer()), noise=SphereNoise()
    )
    report_distance(
        "von Mises-Fisher", model.fit(X), np.log(4 * np.pi * np.sinh(5) / 5)
    )

    normal = stats.multivariate_normal([10, -300], [[4, 60], [60, 2500]])
    model = NCEDensityEstimator("gaussian", random_state=0)
    gap = model.fit(normal.rvs(20_000, 0)).log_partition_ + normal.logpdf(normal.mean)
    report("Gaussian: learned less true log Z", gap)

    X, _ = make_moons(2000, noise=0.1, random_state=0)
    model = NCEDensityEstimator("mlp", random_state=0).fit(X)
    axis, step = np.linspace(-3, 4, 250, retstep=True)
    points = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    for label, learned in {"independent": False, "learned": True}.items():
        density = np.exp(model.score_samples(points, self_normalized=learned))
        report(f"two moons: integral with the {label} log Z", density.sum() * step**2)


if __name__ == "__main__":
    parts = wide, gaussian, lattices, coverage, coverage_sampled, grid
    parts += ica, intervals, normalizers
    run(__doc__, {part.__name__: part for part in parts})
