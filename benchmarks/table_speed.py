"""How quick the table model is, beside an earlier checkout of sknce in the same run.

RELEASED=other/checkout python benchmarks/table_speed.py --data DIR \
    [fits queries width arithmetic seeds]

Without RELEASED, only this checkout is measured. Times are wall times, so run it on an
idle machine. That of a fit or a query is the shortest of three.
"""

import os
import sys
import warnings
from pathlib import Path

import numpy as np
from _common import in_new_process, report, run, timed
from threadpoolctl import threadpool_limits

CHECKOUTS = {"sknce": None}
if "RELEASED" in os.environ:
    CHECKOUTS["released"] = os.environ["RELEASED"]


def call_in(checkout: str | None, function, *args):
    sys.path[:0] = [checkout] if checkout else []
    warnings.simplefilter("ignore")
    return function(*args)


def both(function, *args) -> dict:
    """Return the function's result in a new process for each checkout."""
    return {
        name: in_new_process(call_in, path, function, *args)
        for name, path in CHECKOUTS.items()
    }


def compare(label: str, results: dict, note: str = "") -> None:
    ours, theirs = results["sknce"], results.get("released")
    if theirs:
        note = f"released {theirs:.4g}, ours over that {ours / theirs:.3g}; {note}"
    report(label, ours, note)


def time_fit(data: Path, name: str, n_jobs: int) -> tuple[float, float]:
    from tables import NCEDensityEstimator, load

    train, test = load(data, name)
    NCEDensityEstimator(max_iter=1).fit(train[:100])
    seeds = range(3)
    models = [NCEDensityEstimator(random_state=i, n_jobs=n_jobs) for i in seeds]
    seconds = min(timed(model.fit, train)[1] for model in models)
    return seconds, np.mean([model.score(test) for model in models])


def fits(data: Path) -> None:
    for name in ("penguins", "abalone", "california", "adult"):
        results = both(time_fit, data, name, 2)
        scores = ", ".join(f"{x[1]:.2f}" for x in results.values())
        seconds = {key: x[0] for key, x in results.items()}
        compare(f"{name}: fit on two threads, seconds", seconds, f"scores {scores}")
        if name in ("abalone", "california"):
            alone = in_new_process(call_in, None, time_fit, data, name, 1)[0]
            report(f"{name}: one thread's time over two's", alone / seconds["sknce"])


def time_queries(data: Path, name: str) -> dict[str, float]:
    from tables import NCEDensityEstimator, load

    train, test = load(data, name)
    model = NCEDensityEstimator(random_state=0, n_jobs=2).fit(train)
    model.set_params(n_jobs=1)
    rows = test.dropna()[:2000]
    gaps = rows.mask(np.random.default_rng(0).random(rows.shape) < 0.2)

    def fastest(verb, *args) -> float:
        with threadpool_limits(1):
            return min(timed(verb, *args)[1] for _ in range(3))

    return {
        "sample": 20_000 / fastest(model.sample, 20_000, 0),
        "impute": len(gaps) / fastest(model.impute, gaps),
        "cell_pvalues": 500 / fastest(model.cell_pvalues, rows[:500]),
    }


def queries(data: Path) -> None:
    for name in ("abalone", "california", "adult"):
        results = both(time_queries, data, name)
        for verb in results["sknce"]:
            rates = {key: x[verb] for key, x in results.items()}
            compare(f"{name}: {verb}, rows a second", rates)


def width(data: Path) -> None:
    from sknce import NCEDensityEstimator

    rng, seconds = np.random.default_rng(0), {}
    for d in (50, 500):
        X = 0.8 * rng.normal(size=(1000, 1)) + 0.6 * rng.normal(size=(1000, d))
        model, seconds[d] = timed(NCEDensityEstimator(random_state=0, n_jobs=2).fit, X)
        report(
            f"1,000 rows of {d} columns: seconds", seconds[d], f"{model.n_iter_} epochs"
        )
    report("ratio of the times", seconds[500] / seconds[50])


def arithmetic(data: Path) -> None:
    """Compare the step's useful multiplications with what BLAS reaches on one core."""
    from tables import NCEDensityEstimator, load

    model = NCEDensityEstimator(random_state=0, max_iter=1)
    table = load(data, "california")[0]
    network = model.fit(table).energy_._model.networks[0]
    rows = network.parts.encode(network.parts.expand(model._read(table)[:16_384]))
    arrays = np.ones(16_384, np.float32), 256 * np.arange(1, 65), np.full(64, 1e-3)
    settings = {"objective": "binary", "k": 4, "dropout": 0.1, "seed": 0}
    settings |= {"alpha": 0.05, "sparsity": 0.03}
    step = min(
        timed(network.kernel.train, rows.cells, rows.flags, *arrays, **settings)[1]
        for _ in range(5)
    )
    A = np.ones((2048, 2048), np.float32)
    with threadpool_limits(1):
        peak = 2 * 2048**3 / min(timed(np.matmul, A, A)[1] for _ in range(5))
    # Each weight is used forward, backward, and for its own gradient.
    rate = 6 * network.wiring.counts.sum() * 16_384 / step
    note = f"{rate / 1e9:.0f} of {peak / 1e9:.0f} GFLOP/s"
    report("a step's share of a large product's rate", rate / peak, note)


def seeds(data: Path) -> None:
    from tables import NCEDensityEstimator, load

    for name in ("adult", "california", "default"):
        train, test = load(data, name)

        def score(train=train, test=test, **params) -> float:
            model = NCEDensityEstimator(n_jobs=2, **params).fit(train[:1500])
            return model.score(test[:4000])

        scores = [score(random_state=seed) for seed in range(5)]
        note = f"k = 1 less k = 4: {score(random_state=0, k=1) - scores[0]:.3f}"
        report(
            f"{name}, 1,500 rows: deviation over seeds", np.std(scores, ddof=1), note
        )


if __name__ == "__main__":
    parts = [fits, queries, width, arithmetic, seeds]
    run(__doc__, {part.__name__: part for part in parts})
