"""NCEDensityEstimator against known answers. The data is simulated.

python benchmarks/density_theory.py --data DIR [ica intervals normalizers]
"""

from pathlib import Path

import numpy as np
from _common import report, run
from scipy import stats
from scipy.optimize import linear_sum_assignment
from sklearn.datasets import make_moons
from sklearn.preprocessing import FunctionTransformer, PolynomialFeatures

from sknce import NCEDensityEstimator
from sknce.datasets import make_ica, make_ising
from sknce.energy import ExponentialFamily
from sknce.noise import BernoulliNoise, SphereNoise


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
            energy, noise=stats.norm(0, 2**0.5), k=k, max_partition_samples=1
        )
        values, errors = [], []
        for seed in range(500):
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
    model = NCEDensityEstimator(random_state=0).fit(X)
    axis, step = np.linspace(-3, 4, 250, retstep=True)
    points = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    for label, learned in {"independent": False, "learned": True}.items():
        density = np.exp(model.score_samples(points, self_normalized=learned))
        report(f"two moons: integral with the {label} log Z", density.sum() * step**2)


if __name__ == "__main__":
    run(__doc__, {part.__name__: part for part in (ica, intervals, normalizers)})
